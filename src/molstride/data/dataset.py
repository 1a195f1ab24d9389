"""A table with its features: which rows can be used, and why the others cannot."""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from molstride.data import qm9, splits
from molstride.data.cache import cached_features, structures_digest
from molstride.data.featurisers import FEATURISERS
from molstride.data.loader import Loader
from molstride.data.records import Problem, Record, Table
from molstride.errors import MolstrideError, suggest
from molstride.io.parallel import available_cores
from molstride.ragged import Features, Ragged
from molstride.targets import Target

logger = logging.getLogger(__name__)
_LONGEST_QUOTE = 300
_PROBLEMS_LOGGED = 3


@dataclass(frozen=True, repr=False, eq=False)
class Dataset:
    """`rows` are the usable rows, as positions in `table.records` and in `features`."""

    table: Table
    features: Features
    rows: np.ndarray
    rejected: list[Problem]

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        names = [target.name for target in self.targets]
        return f"Dataset({self.table.source.name!r}, rows={len(self)}, targets={names})"

    @property
    def targets(self) -> tuple[Target, ...]:
        return self.table.targets

    @property
    def values(self) -> np.ndarray:
        """float64 [rows, targets]: labels in the users' units, bounds too; NaN where missing."""
        return self.table.values[self.rows]

    @property
    def relations(self) -> np.ndarray:
        return self.table.relations[self.rows]

    @property
    def exact(self) -> np.ndarray:
        """`values`, with NaN for bounds as well."""
        return np.where(self.relations == 0, self.values, np.nan)

    @property
    def extras(self) -> np.ndarray:
        return self.table.extras[self.rows]

    @property
    def keys(self) -> np.ndarray:
        return self.features["key.key"].take(self.rows).values

    @property
    def formulae(self) -> Ragged:
        return self.features["elements.counts"].take(self.rows)

    def problems(self) -> list[Problem]:
        """The rejected rows, and the labels lost from rows that are used, by line."""
        rejected = {problem.line for problem in self.rejected}
        labels = [problem for problem in self.table.label_problems if problem.line not in rejected]
        return sorted(self.rejected + labels, key=lambda problem: problem.line)

    def counts(self) -> dict[str, int]:
        rejected = len(self.rejected)
        return {"read": len(self) + rejected, "used": len(self), "rejected": rejected}

    def subset(self, which: np.ndarray) -> "Dataset":
        return replace(self, rows=self.rows[which], rejected=[])

    def with_features(self, names: Iterable[str], workers: int) -> "Dataset":
        present = {name.split(".")[0] for name in self.features}
        if not (missing := set(names) - present):
            return self
        structures = [record.structure for record in self.table.records]
        added = cached_features(structures, missing, workers)
        rows, rejected = _usable(self.table, self.rows.tolist(), added.failures)
        log_left_out(rejected, "rows")
        if rejected and not len(rows):
            raise MolstrideError(
                f"No row of {self.table.source.name} can be used (the first: "
                f"{rejected[0].reason}). In Python, --embed is load_dataset(..., embed=True)."
            )
        features = {**self.features, **added.features}
        return Dataset(self.table, features, rows, self.rejected + rejected)

    def parts(
        self, method: str, column: str | None, train_ratio: float, val_ratio: float, seed: int
    ) -> np.ndarray:
        """For each row, its index in `splits.PARTS`."""
        is_qm9 = self.table.source.detected.get("format") == qm9.NAME
        if is_qm9 and method == "random" and column is None:
            used = [self.table.records[row].line for row in self.rows.tolist()]
            rejected = [problem.line for problem in self.rejected]
            return splits.qm9_split(used, rejected, train_ratio, val_ratio, seed)
        ratios = {"train_ratio": train_ratio, "val_ratio": val_ratio}
        return splits.make_split(
            self.table, self.rows, self.keys, method=method, column=column, seed=seed, **ratios
        )

    def split(
        self,
        train_ratio: float = 0.8,
        val_ratio: float = 0.1,
        seed: int = 42,
        *,
        method: str = "random",
        column: str | None = None,
    ) -> tuple["Dataset", ...]:
        """The training, validation and test sets, as `molstride train` would make them."""
        parts = self.parts(method, column, train_ratio, val_ratio, seed)
        return tuple(self.subset(parts == part) for part in range(len(splits.PARTS)))

    def loader(
        self,
        batch_size: int = 32,
        shuffle: bool = False,
        *,
        seed: int = 42,
        featuriser: str = "reference",
    ) -> Loader:
        """Batches of tensors. By default `x` has the 11 features of `GraphNeuralNetwork`."""
        if batch_size < 1:
            raise MolstrideError(f"batch_size is {batch_size}. Give 1 or more.")
        graphs = [name for name, entry in FEATURISERS.items() if entry.atom_features]
        if featuriser not in graphs:
            raise MolstrideError(
                f"Unknown featuriser {featuriser!r}. {suggest(featuriser, graphs)}"
            )
        dataset = self.with_features([featuriser], available_cores())
        generator = np.random.default_rng(seed) if shuffle else None
        return Loader(dataset, featuriser, batch_size, generator)


def build_dataset(table: Table, featurisers: Iterable[str], workers: int) -> Dataset:
    """Featurise, and list each row that cannot be used with its reason."""
    if not table.records:
        raise MolstrideError(f"{table.source.name} has no rows. Check the file.")
    structures = [record.structure for record in table.records]
    featurised = cached_features(structures, {"elements", "key", *featurisers}, workers)
    rows, rejected = _usable(table, range(len(structures)), featurised.failures)
    return Dataset(table, featurised.features, rows, rejected)


def _usable(
    table: Table, candidates: Iterable[int], failures: dict[int, str]
) -> tuple[np.ndarray, list[Problem]]:
    rows, rejected = [], []
    for row in candidates:
        record = table.records[row]
        if reason := record.problem or failures.get(row):
            rejected.append(Problem(record.line, quote(record)[:_LONGEST_QUOTE], reason))
        else:
            rows.append(row)
    return np.array(rows, np.int64), rejected


def log_left_out(problems: Sequence[Problem], what: str) -> None:
    if problems:
        first = "; ".join(f"line {p.line}: {p.reason}" for p in problems[:_PROBLEMS_LOGGED])
        more = "; ..." if len(problems) > _PROBLEMS_LOGGED else ""
        logger.warning("Left out %s of the %s (%s%s)", f"{len(problems):,}", what, first, more)


def quote(record: Record) -> str:
    """What a user knows a row by: its SMILES, or else its first cell, such as an SDF's title."""
    smiles = record.structure.text.strip() if record.structure.notation == "smiles" else ""
    return smiles or next(filter(None, record.cells), "")


def digest(table: Table) -> str:
    """Changes if any structure, label or extra input does, or their order."""
    summary = hashlib.sha256(structures_digest(record.structure for record in table.records))
    # float32, so that a unit conversion's last bit does not depend on the machine.
    for array in (table.values, table.relations, table.extras):
        summary.update(np.nan_to_num(array.astype(np.float32), nan=-np.pi).tobytes())
    return summary.hexdigest()[:32]
