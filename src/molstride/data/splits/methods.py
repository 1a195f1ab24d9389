"""The split that `--split` or `--split-column` asks for."""

import logging
from collections.abc import Sequence

import numpy as np

from molstride.data.records import Table
from molstride.data.splits.by_column import column_split, find_split_column
from molstride.data.splits.by_hash import KEPT_TOGETHER, row_positions
from molstride.data.splits.by_time import time_split
from molstride.data.splits.parts import PARTS, cut, cuts_at, require_enough
from molstride.data.splits.rows import Rows
from molstride.errors import MolstrideError

logger = logging.getLogger(__name__)
_FEWEST_TO_JUDGE_BY = 10


def make_split(
    table: Table,
    rows: Sequence[int] | np.ndarray,
    keys: np.ndarray,
    *,
    method: str = "random",
    column: str | None = None,
    train_ratio: float = 0.8,
    val_ratio: float = 0.1,
    seed: int = 42,
) -> np.ndarray:
    """int8 [rows]: the part of each of `rows`, whose structure keys are `keys`. None is empty."""
    cuts = cuts_at(train_ratio, val_ratio)
    kind, by = parse_method(method)
    if column is not None and kind != "random":
        raise MolstrideError(f"--split {method} and --split-column both set the split. Give one.")
    dealt = Rows.of(table, rows, keys)
    if column is not None:
        parts = column_split(dealt, column, cuts, seed)
    else:
        require_enough(len(np.unique(dealt.keys)), len(PARTS), "usable compound")
        if kind == "time":
            parts = time_split(dealt, by, cuts)
        else:
            parts = cut(row_positions(dealt, kind, by, seed), cuts, *KEPT_TOGETHER[kind])
    if column is None and kind == "random" and (own := find_split_column(dealt)):
        logger.warning(
            'The split is random. To use the one in the file, pass --split-column "%s".', own
        )
    _, val, test = np.bincount(parts).tolist()
    if min(val, test) < _FEWEST_TO_JUDGE_BY:
        logger.warning(
            "With %d row(s) to validate on and %d to test on, the errors reported are largely "
            "chance. Add data, or lower training.train_ratio and raise training.val_ratio.",
            val,
            test,
        )
    return parts


def parse_method(method: str) -> tuple[str, str]:
    """The kind of split and the column that it reads, which is "" for random and scaffold."""
    kind, _, column = (piece.strip() for piece in method.partition(":"))
    if kind.lower() not in (("time", "group") if column else ("random", "scaffold")):
        raise MolstrideError(
            f"There is no split {method!r}. Use --split random, scaffold, time:COLUMN or "
            "group:COLUMN, or --split-column COLUMN for a split of your own."
        )
    return kind.lower(), column
