"""What a split knows of the rows that it deals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from molstride.data.readers import find_column
from molstride.data.records import Record, Table


@dataclass(frozen=True)
class Rows:
    """`keys` are the structure keys of `records`, whose cells line up with `columns`."""

    columns: tuple[str, ...]
    records: list[Record]
    keys: np.ndarray

    @classmethod
    def of(cls, table: Table, rows: Sequence[int] | np.ndarray, keys: np.ndarray) -> "Rows":
        if len(rows) != len(keys):
            raise ValueError(f"{len(rows)} rows, but {len(keys)} keys")
        records = [table.records[row] for row in np.asarray(rows).tolist()]
        return cls(table.source.columns, records, np.asarray(keys, np.uint64))

    def cells(self, column: str) -> list[str]:
        index = find_column(column, self.columns)
        return [record.cells[index].strip() for record in self.records]
