"""Splits for cross-validation."""

import heapq

import numpy as np

from molstride.data.records import Table
from molstride.data.splits.by_hash import KEPT_TOGETHER, row_positions
from molstride.data.splits.methods import parse_method
from molstride.data.splits.parts import TEST, cut
from molstride.data.splits.rows import Rows
from molstride.errors import MolstrideError


def make_folds(
    table: Table,
    rows: np.ndarray,
    keys: np.ndarray,
    method: str,
    count: int,
    val_share: float,
    seed: int,
) -> np.ndarray:
    """int8 [count, rows]: a split for each fold. Each row is in the test part of exactly one.

    The largest groups are placed first, each in the fold that is smallest so far.
    """
    kind, by = parse_method(method)
    if kind == "time":
        raise MolstrideError(
            "Folds would train on later rows than they test on. "
            "Leave --folds out, or use --split random, scaffold or group:COLUMN."
        )
    what, advice = KEPT_TOGETHER[kind]
    positions = row_positions(Rows.of(table, rows, keys), kind, by, seed)
    _, group, sizes = np.unique(positions, return_inverse=True, return_counts=True)
    if len(sizes) < max(count, 4):
        raise MolstrideError(
            f"{len(sizes)} distinct {what}s are too few for {count} folds. "
            f"{advice}Lower --folds, or add data."
        )
    fold, filled = np.empty(len(sizes), np.int64), [(0, number) for number in range(count)]
    for at in np.argsort(-sizes, kind="stable").tolist():
        size, fold[at] = smallest = filled[0]
        heapq.heapreplace(filled, (size + int(sizes[at]), smallest[1]))
    parts = np.full((count, len(rows)), TEST, np.int8)
    for number in range(count):
        rest = fold[group] != number
        parts[number, rest] = cut(positions[rest], np.array([1 - val_share]), what, advice)
    return parts
