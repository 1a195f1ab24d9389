"""Featurisers: each turns a chunk of molecules into named ragged arrays."""

import importlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from molstride.data.records import Structure
from molstride.ragged import Features, Ragged


@dataclass(frozen=True)
class Featuriser:
    """`function` is "module:name" in this package, so that listing featurisers loads no RDKit.

    Caches and model files name it and its `version`, so its output must never change.
    """

    function: str
    version: int
    atom_features: int = 0
    reads_molecules: bool = False
    reads_coordinates: bool = False


FEATURISERS = {
    "elements": Featuriser("identity:elements", 1),
    "key": Featuriser("identity:key", 1),
    "environments": Featuriser("environments:featurise", 1),
    "makeup": Featuriser("makeup:featurise", 1),
    "bonds": Featuriser("bonds:featurise", 1, atom_features=88),
    "reference": Featuriser("reference:featurise", 1, atom_features=11, reads_molecules=True),
    "positions": Featuriser(
        "positions:featurise", 1, atom_features=40, reads_molecules=True, reads_coordinates=True
    ),
    "fingerprint": Featuriser("fingerprint:featurise", 1, reads_molecules=True),
}


@dataclass(frozen=True)
class Featurised:
    """`features` has an entry for each structure; those in `failures` are empty."""

    features: dict[str, Ragged]
    failures: dict[int, str]


def in_3d(names: Iterable[str]) -> bool:
    return any(FEATURISERS[name].reads_coordinates for name in names)


def embedded(features: Features, rows: np.ndarray) -> np.ndarray:
    """bool [rows]: those whose coordinates we made."""
    made = features.get("positions.embedded")
    return made.take(rows).values if made else np.zeros(len(rows), bool)


def featurise(structures: Sequence[Structure], names: Sequence[str]) -> Featurised:
    """Parse each structure once, and run the featurisers. Arrays are named FEATURISER.ARRAY."""
    from molstride.data.geometry import locate
    from molstride.data.graph import Graph
    from molstride.data.structures import parse_each

    failures: dict[int, str] = {}
    keep = any(FEATURISERS[name].reads_molecules for name in names)
    graph = Graph(parse_each(structures, failures, locate if in_3d(names) else None), keep)
    parsed = np.ones(len(structures), bool)
    parsed[list(failures)] = False

    features = {}
    for name in names:
        module, function = FEATURISERS[name].function.split(":")
        arrays = getattr(importlib.import_module(f"{__name__}.{module}"), function)(graph)
        for array, ragged in arrays.items():
            counts = np.zeros(len(structures), np.int64)
            counts[parsed] = ragged.counts
            features[f"{name}.{array}"] = Ragged.from_counts(ragged.values, counts)
    return Featurised(features, failures)
