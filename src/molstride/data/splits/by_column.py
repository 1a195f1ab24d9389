"""The user's own split, from a column that names each row's part."""

import numpy as np

from molstride.data.splits.by_hash import positions_of
from molstride.data.splits.parts import PARTS, TEST, TRAIN, VAL, cut
from molstride.data.splits.rows import Rows
from molstride.errors import MolstrideError

_PART_WORDS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation"), VAL),
    **dict.fromkeys(("test", "testing"), TEST),
}
_ROWS_LOOKED_AT = 200


def column_split(rows: Rows, column: str, cuts: np.ndarray, seed: int) -> np.ndarray:
    """If the column marks no validation rows, the hash draws them from its training rows."""
    parts = _read_parts(rows, column)
    if VAL not in parts:
        train = parts == TRAIN
        positions = positions_of(rows.keys[train], seed)
        parts[train] = cut(positions, cuts[:1] / cuts[1], "train compound")
    return parts


def find_split_column(rows: Rows) -> str | None:
    """The first column that names a part in every row."""
    sample = rows.records[:: len(rows.records) // _ROWS_LOOKED_AT + 1]
    for index, name in enumerate(rows.columns):
        if all(record.cells[index].strip().lower() in _PART_WORDS for record in sample):
            return name
    return None


def _read_parts(rows: Rows, column: str) -> np.ndarray:
    cells = rows.cells(column)
    parts = np.array([_PART_WORDS.get(cell.lower(), -1) for cell in cells], np.int8)
    if len(unknown := np.flatnonzero(parts < 0)):
        cell, line = cells[unknown[0]], rows.records[unknown[0]].line
        raise MolstrideError(
            f"Split column {column!r} {f'has {cell[:40]!r}' if cell else 'is empty'} on line {line}"
            f" ({len(unknown)} of {len(cells)} rows name no part). Write train, val or test in "
            f"every row, or keep equal values together with --split group:{column}."
        )
    for part in (TRAIN, TEST):
        if part not in parts:
            raise MolstrideError(
                f"The {PARTS[part]} part would be empty: no usable row has {PARTS[part]!r} in "
                f"column {column!r}. Mark some, or leave --split-column out."
            )
    return parts
