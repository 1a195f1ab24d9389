"""The oldest compounds train and the newest test."""

import numpy as np

from molstride.data.splits.dates import DateError, order_of
from molstride.data.splits.parts import PARTS, require_enough
from molstride.data.splits.rows import Rows
from molstride.errors import MolstrideError


def time_split(rows: Rows, column: str, cuts: np.ndarray) -> np.ndarray:
    """No cut falls inside a date."""
    cells = rows.cells(column)
    try:
        times = order_of(cells)
    except DateError as error:
        raise MolstrideError(
            f"Cannot split by {column!r}: on line {rows.records[cells.index(error.cell)].line}, "
            f"{error}. Write every date as YYYY-MM-DD."
        ) from None
    _, compound = np.unique(rows.keys, return_inverse=True)
    first_seen = np.full(compound.max() + 1, np.inf)
    np.minimum.at(first_seen, compound, times)
    _, date, counts = np.unique(first_seen[compound], return_inverse=True, return_counts=True)
    require_enough(len(counts), len(PARTS), "date", "A compound counts at its earliest date. ")
    share = np.cumsum(counts) / len(cells)
    last_train = int(np.argmin(np.abs(share[:-2] - cuts[0])))
    last_val = last_train + 1 + int(np.argmin(np.abs(share[last_train + 1 : -1] - cuts[1])))
    return np.searchsorted([last_train, last_val], date).astype(np.int8)
