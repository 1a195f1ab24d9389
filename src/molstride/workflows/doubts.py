"""Why a prediction should be doubted, in words."""

from collections import defaultdict

import numpy as np

from molstride.data.featurisers import embedded
from molstride.data.structures import element_symbols
from molstride.models.domain import heavy_atoms, parts_and_charges
from molstride.models.predictor import Predictor
from molstride.ragged import Features


def doubts(
    predictor: Predictor, features: Features, rows: np.ndarray, extras: np.ndarray
) -> dict[int, list[str]]:
    """The reasons, by position in `rows`, for those that have any. `extras` are those rows'."""
    found: dict[int, list[str]] = defaultdict(list)
    for at in np.flatnonzero(embedded(features, rows)).tolist():
        found[at].append("its conformer was made by --embed")
    formulae = features["elements.counts"].take(rows)
    for at, elements in predictor.unseen_elements(formulae).items():
        found[at].append(f"training never saw {element_symbols(elements)}")

    scaling = predictor.scaling
    for at, column in np.argwhere(scaling.extrapolates(extras)).tolist():
        low, high = scaling.extras_range[:, column]
        found[at].append(
            f"{predictor.manifest.extras[column]} is {extras[at, column]:g}, "
            f"and training had {low:g} to {high:g}"
        )

    if domain := predictor.domain:
        sizes, (fewest, most) = heavy_atoms(formulae), domain.sizes.tolist()
        for at in np.flatnonzero(domain.odd_size(sizes)).tolist():
            found[at].append(f"{sizes[at]} heavy atom(s), and training had {fewest} to {most}")
        parts, charges = parts_and_charges(features, rows)
        most, low, high = domain.makeup.tolist()
        for at in np.flatnonzero(parts > most).tolist():
            found[at].append(
                f"a salt or mixture of {parts[at]} parts, and training had at most {most}"
            )
        for at in np.flatnonzero((charges < low) | (charges > high)).tolist():
            had = f"only {low}" if low == high else f"{low} to {high}"
            found[at].append(f"its net charge is {charges[at]}, and training had {had}")
        foreign, new, every = domain.novelty(features, rows)
        for at in np.flatnonzero(foreign).tolist():
            found[at].append(
                f"unlike the training molecules ({new[at]} of {every[at]} substructures are new)"
            )
    return found
