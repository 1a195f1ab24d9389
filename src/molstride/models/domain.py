"""What the training molecules were like, in a few kilobytes and without any network."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from molstride.ragged import Features, Ragged

PREFIX = "domain."
FEATURISERS = ("environments", "makeup")
# A new environment passes for a known one if they share a bit. Large sets get fewer bits for each.
_BITS_EACH, _FEWEST_BITS_EACH, _AMPLE_BITS = 16, 4, 1 << 20
# Each of the two limits lets this share of the training compounds through.
_USUAL = 0.97
# In a close series nothing is new, and yet one changed atom does not make a molecule foreign.
_LEAST_LIMITS = (8, 0.1)
_SIZE_MARGIN = 1.25


@dataclass(frozen=True)
class Domain:
    """known: packed bits, one set for each atom environment in training.

    limits: how many of a molecule's environments may be new, and what share of them. The number
        finds large strangers, which have familiar parts too; the share finds small ones.
    sizes: the fewest and most heavy atoms.
    makeup: the most unconnected parts, and the lowest and highest net charge.
    """

    known: np.ndarray
    limits: np.ndarray
    sizes: np.ndarray
    makeup: np.ndarray

    @classmethod
    def of(cls, features: Features, rows: np.ndarray, keys: np.ndarray) -> "Domain":
        """The limits come from how new each training compound is to all the others."""
        hashes = _hashes(features, rows)
        distinct = int(np.count_nonzero(np.diff(np.sort(hashes.values)))) + 1
        bits = max(min(_BITS_EACH * distinct, _AMPLE_BITS), _FEWEST_BITS_EACH * distinct)
        known = np.zeros(-(-bits // 8) * 8, bool)
        known[hashes.values % len(known)] = True

        compounds = hashes.take(np.unique(keys, return_index=True)[1])
        slots = compounds.values % len(known)
        alone = np.bincount(compounds.owners, np.bincount(slots)[slots] == 1)
        limits = np.quantile([alone, alone / compounds.counts], _USUAL, axis=1)
        sizes = heavy_atoms(features["elements.counts"].take(rows))
        extent = np.array([sizes.min(), sizes.max()])
        parts, charges = parts_and_charges(features, rows)
        makeup = np.array([parts.max(), charges.min(), charges.max()])
        return cls(np.packbits(known), np.maximum(limits, _LEAST_LIMITS), extent, makeup)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Domain":
        return cls(**arrays)

    def arrays(self) -> dict[str, np.ndarray]:
        return {PREFIX + name: array for name, array in vars(self).items()}

    def novelty(self, features: Features, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each row: whether it is foreign, its new environments, and all that it has."""
        hashes = _hashes(features, rows)
        slots = hashes.values % (8 * len(self.known))
        unknown = self.known[slots >> 3] >> (7 - slots % 8) & 1 == 0
        new = np.bincount(hashes.owners[unknown], minlength=len(rows))
        most, share = self.limits
        return (new > most) | (new > share * hashes.counts), new, hashes.counts

    def odd_size(self, sizes: np.ndarray) -> np.ndarray:
        low, high = self.sizes
        return (sizes < np.floor(low / _SIZE_MARGIN)) | (sizes > np.ceil(high * _SIZE_MARGIN))


def heavy_atoms(formulae: Ragged) -> np.ndarray:
    element, count = formulae.values.T
    return np.bincount(formulae.owners, count * (element > 1), len(formulae)).astype(np.int64)


def parts_and_charges(features: Features, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return features["makeup.parts"].take(rows).values, features["makeup.charge"].take(rows).values


def _hashes(features: Features, rows: np.ndarray) -> Ragged:
    return features["environments.hashes"].take(rows)
