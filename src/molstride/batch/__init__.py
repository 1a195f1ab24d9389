"""The border between chemistry and tensors. A featuriser's arrays decide the kind of batch."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from molstride.batch import clouds, graphs
from molstride.batch.arrays import Arrays
from molstride.batch.clouds import Cloud
from molstride.batch.graphs import BOND_CODES, Batch
from molstride.prefixes import without_prefix
from molstride.ragged import Features

__all__ = ["BOND_CODES", "Arrays", "Batch", "Cloud", "cut", "in_batches", "make_batch"]

# Enough to hide the cost of each call, and few enough for the activations to stay in cache.
ATOMS_PER_BATCH = 1800


def make_batch(
    features: Features,
    featuriser: str,
    rows: np.ndarray,
    extras: np.ndarray,
    y: np.ndarray | None = None,
    *,
    portable: bool = False,
) -> Any:
    """Slice the molecules `rows` out of the packed arrays; `extras` and `y` are theirs already.

    `portable` gives the form that an exported network takes.
    """
    kind, own = _kind(features, featuriser)
    labels = None if y is None else y.astype(np.float32)
    return kind.make(own, rows, portable, extras=extras.astype(np.float32), y=labels)


def cut(features: Features, featuriser: str, rows: np.ndarray, atoms: int) -> list[np.ndarray]:
    """Positions in `rows`, in pieces that suit one batch: at most `atoms`, or one molecule."""
    kind, own = _kind(features, featuriser)
    return kind.cut(own, rows, atoms)


def in_batches(
    run: Callable[[Any], np.ndarray],
    features: Features,
    featuriser: str,
    rows: np.ndarray,
    extras: np.ndarray,
    atoms: int = ATOMS_PER_BATCH,
    *,
    portable: bool = False,
) -> np.ndarray:
    """What `run` gives for each of `rows`, in their order: the one inference loop."""
    pieces = cut(features, featuriser, rows, atoms)
    outputs = [
        run(make_batch(features, featuriser, rows[at], extras[at], portable=portable))
        for at in pieces
    ]
    return np.concatenate(outputs)[np.argsort(np.concatenate(pieces))]


def _kind(features: Features, featuriser: str) -> tuple[ModuleType, Features]:
    own = without_prefix(f"{featuriser}.", features)
    return graphs if "edges" in own else clouds, own
