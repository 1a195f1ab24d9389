"""The three parts, and how the line from 0 to 1 is cut into them."""

import numpy as np

from molstride.errors import MolstrideError

TRAIN, VAL, TEST = 0, 1, 2
PARTS = ("train", "val", "test")
_ROUNDING = 1e-9


def cuts_at(train_ratio: float, val_ratio: float) -> np.ndarray:
    """Where the training part ends, and where the validation part does."""
    given = f"training.train_ratio={train_ratio:g} and training.val_ratio={val_ratio:g}"
    total = train_ratio + val_ratio
    if total > 1 + _ROUNDING:
        raise MolstrideError(f"{given} sum to {total:g}, above 1. The rest is the test part.")
    for part, share in zip(PARTS, (train_ratio, val_ratio, 1 - total), strict=True):
        if not share > _ROUNDING:
            raise MolstrideError(
                f"{given} leave the {part} part empty. Each must be above 0, and their sum below 1."
            )
    return np.array([train_ratio, total])


def cut(positions: np.ndarray, cuts: np.ndarray, what: str, advice: str = "") -> np.ndarray:
    """Parts by position. One left empty takes the nearest name that another part can spare."""
    places, place = np.unique(positions, return_inverse=True)
    require_enough(len(places), len(cuts) + 1, what, advice)
    parts = np.searchsorted(cuts, places, side="right").astype(np.int8)
    edges = np.r_[0, cuts, 1]
    for part in range(len(cuts) + 1):
        if part not in parts:
            spare = np.flatnonzero(np.bincount(parts)[parts] > 1)
            middle = (edges[part] + edges[part + 1]) / 2
            parts[spare[np.argmin(np.abs(places[spare] - middle))]] = part
    return parts[place]


def require_enough(found: int, parts: int, what: str, advice: str = "") -> None:
    if found < parts:
        other = "" if "compound" in what else ", or use --split random"
        raise MolstrideError(
            f"A part of the split would be empty: {found} distinct {what}{'s' * (found != 1)} "
            f"cannot fill {parts} parts. {advice}Add data{other}."
        )
