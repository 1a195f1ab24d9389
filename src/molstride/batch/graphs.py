"""Batches of bond graphs."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from molstride.batch.arrays import Arrays, capped, slots
from molstride.ragged import Features

BOND_CODES = 56


@dataclass(frozen=True)
class Batch(Arrays):
    """Several molecules as one graph, under PyG's names.

    x: float32 [atoms, features]
    edge_index: int64 [2, edges], source then destination, sorted by destination; both directions
    edge_type: int64 [edges], below BOND_CODES
    batch: int64 [atoms], each atom's molecule, sorted
    extras: float32 [molecules, extra inputs]
    y: float32 [molecules, targets], NaN where there is no exact label; None when predicting
    edge_slots: int64 [most neighbours, atoms], each atom's edges, padded with the number of edges
    atom_slots: int64 [most atoms, molecules], likewise; only exported networks get these two
    """

    FREE_AXES: ClassVar = {"edge_index": (1,), "edge_slots": (0, 1), "atom_slots": (0, 1)}

    x: Any
    edge_index: Any
    edge_type: Any
    batch: Any
    extras: Any
    y: Any = None
    edge_slots: Any = None
    atom_slots: Any = None


def make(own: Features, rows: np.ndarray, portable: bool, **given: Any) -> Batch:
    columns = []
    if bits := own.get("atom_bits"):
        atoms = bits.take(rows)
        columns.append(np.unpackbits(atoms.values, axis=1))
    if values := own.get("atom_values"):
        atoms = values.take(rows)
        columns.append(atoms.values)
    edges = own["edges"].take(rows)
    atom, neighbour, code = edges.values.T.astype(np.int64, order="C")
    first = np.repeat(atoms.offsets[:-1], edges.counts)
    edge_index, owner = np.stack([neighbour + first, atom + first]), atoms.owners
    if portable:
        given["edge_slots"] = slots(edge_index[1], len(owner))
        given["atom_slots"] = slots(owner, len(rows))
    x = np.concatenate(columns, axis=1, dtype=np.float32)
    return Batch(x, edge_index, code, owner, **given)


def cut(own: Features, rows: np.ndarray, atoms: int) -> list[np.ndarray]:
    return capped(sizes(own, rows)[0], atoms)


def sizes(own: Features, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many atoms, and how many edges, each of `rows` has."""
    atoms = own.get("atom_bits") or own["atom_values"]
    return atoms.counts_of(rows), own["edges"].counts_of(rows)
