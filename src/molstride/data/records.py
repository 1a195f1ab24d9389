"""What every reader yields, before any chemistry is done."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from molstride.targets import Target

MAX_ATOMS = 2_000
MAX_RECORD_CHARS = 1_000_000

Notation = Literal["smiles", "molblock", "xyz"]


def too_many_atoms(count: int) -> str:
    return f"{count:,} atoms, above the limit of {MAX_ATOMS:,}"


class Structure(NamedTuple):
    """A molecule as text. `xyz` is a plain XYZ block, the one notation that needs `charge`.

    Only a 3D network heeds the rest. `embed` allows a conformer to be made if the text has no
    usable one. `in_qm9` is the index and folder under which QM9 has its coordinates.
    """

    text: str
    notation: Notation = "smiles"
    charge: int = 0
    embed: bool = False
    in_qm9: tuple[int, str | None] | None = None


class Record(NamedTuple):
    """One row of a source. `problem` says why the reader already knows that it is unusable."""

    line: int
    cells: tuple[str, ...]
    structure: Structure
    problem: str | None = None


class Problem(NamedTuple):
    """A row, or one label of a row, that was left out."""

    line: int
    text: str
    reason: str


@dataclass(frozen=True)
class Source:
    """An opened input. `records()` streams it; each record's cells line up with `columns`."""

    name: str
    columns: tuple[str, ...]
    records: Callable[[], Iterator[Record]]
    structure_column: str | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    detected: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Table:
    """A source read whole, with its labels as numbers.

    values: float64 [rows, targets] in the users' units, NaN where missing.
    relations: int8 [rows, targets]: 0 exact, -1 "less than the value", +1 "greater than".
    extras: float64 [rows, extra inputs], finite in every record that has no `problem`.
    """

    source: Source
    records: list[Record]
    targets: tuple[Target, ...]
    values: np.ndarray
    relations: np.ndarray
    extra_names: tuple[str, ...]
    extras: np.ndarray
    label_problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
