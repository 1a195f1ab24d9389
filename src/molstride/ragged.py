"""Arrays with a different number of rows for each molecule, packed end to end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Ragged:
    """Molecule `i` owns `values[offsets[i]:offsets[i + 1]]`."""

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_counts(cls, values: np.ndarray, counts: np.ndarray | Sequence[int]) -> "Ragged":
        return cls(values, offsets_of(counts))

    @classmethod
    def one_each(cls, values: np.ndarray) -> "Ragged":
        return cls(values, np.arange(len(values) + 1))

    def __reduce__(self) -> tuple:
        """Another process maps the same file, rather than getting a copy."""
        mapped = self.values.base
        if isinstance(mapped, np.memmap) and mapped.shape == self.values.shape:
            return _mapped, (mapped.filename, mapped.dtype, mapped.shape, self.offsets)
        return Ragged, (self.values, self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def counts(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def owners(self) -> np.ndarray:
        """For each row of `values`, the molecule that it belongs to."""
        return np.repeat(np.arange(len(self)), self.counts)

    def counts_of(self, molecules: np.ndarray) -> np.ndarray:
        return self.offsets[molecules + 1] - self.offsets[molecules]

    def take(self, molecules: np.ndarray) -> "Ragged":
        starts, counts = self.offsets[molecules], self.counts_of(molecules)
        offsets = offsets_of(counts)
        index = np.repeat(starts - offsets[:-1], counts) + np.arange(offsets[-1])
        return Ragged(self.values.take(index, axis=0), offsets)


Features = Mapping[str, Ragged]
"""All that the featurisers made of some molecules, by name."""


def _mapped(path: str, dtype: np.dtype, shape: tuple[int, ...], offsets: np.ndarray) -> Ragged:
    return Ragged(np.asarray(np.memmap(path, dtype, "r", shape=shape)), offsets)


def offsets_of(counts: np.ndarray | Sequence[int]) -> np.ndarray:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def concatenate(parts: Sequence[Features]) -> dict[str, Ragged]:
    return {
        name: Ragged.from_counts(
            np.concatenate([part[name].values for part in parts]),
            np.concatenate([part[name].counts for part in parts]),
        )
        for name in parts[0]
    }
