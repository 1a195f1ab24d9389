"""QM9's random split, which follows the papers on it and not the hash."""

import numpy as np

from molstride.data.splits.parts import PARTS, TEST, TRAIN, VAL, cuts_at
from molstride.errors import MolstrideError


def qm9_split(
    used: list[int], rejected: list[int], train_ratio: float, val_ratio: float, seed: int
) -> np.ndarray:
    """int8 [used]: the parts of the molecules with these QM9 indices."""
    parts = permutation_split(len(used) + len(rejected), train_ratio, val_ratio, seed)
    if rejected:
        # A rejected row keeps its place, or one failed conformer would deal all rows anew.
        ranks = np.argsort(used + rejected).argsort()
        parts = parts[ranks[: len(used)]]
    if len(np.unique(parts)) < len(PARTS):
        raise MolstrideError("A part of the split has no usable row. Use more rows.")
    return parts


def permutation_split(n: int, train_ratio: float, val_ratio: float, seed: int) -> np.ndarray:
    """int8 [n]: the parts that torch's `random_split` gives."""
    cuts_at(train_ratio, val_ratio)  # Refuses ratios that make no split.
    train, val = int(train_ratio * n), int(val_ratio * n)
    sizes = (train, val, n - train - val)
    if min(sizes) < 1:
        raise MolstrideError(
            f"The {PARTS[sizes.index(min(sizes))]} part of {n} rows would be empty. "
            "Use more rows, or change training.train_ratio and training.val_ratio."
        )
    import torch

    parts = np.empty(n, np.int8)
    order = torch.randperm(n, generator=torch.Generator().manual_seed(seed)).numpy()
    parts[order] = np.repeat([TRAIN, VAL, TEST], sizes)
    return parts
