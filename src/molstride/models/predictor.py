"""A model file, ready to predict: its members, weighted, in the users' units."""

import pkgutil
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from molstride.errors import MolstrideError
from molstride.models import calibration, domain
from molstride.models.calibration import Calibration
from molstride.models.domain import Domain
from molstride.models.networks import NETWORKS, Network
from molstride.models.onnx_member import OnnxMember
from molstride.models.scaling import Scaling
from molstride.prefixes import without_prefix
from molstride.ragged import Features, Ragged
from molstride.store.manifest import Member
from molstride.store.model_file import ModelFile

# Named rather than imported, so that a model loads only the libraries that its members need.
_LOADERS = {
    "network": "molstride.models.network_member:NetworkMember.load",
    "kernel": "molstride.models.kernel:Kernel.load",
}


class RunsRaw(Protocol):
    def raw(self, features: Features, rows: np.ndarray, extras: np.ndarray) -> np.ndarray: ...


def load_member(member: Member, arrays: Mapping[str, np.ndarray]) -> RunsRaw:
    return pkgutil.resolve_name(_LOADERS[member.kind])(member, arrays)


class Predictor:
    def __init__(self, file: ModelFile) -> None:
        self.file = file
        self.manifest = file.manifest
        self.targets = file.manifest.targets
        self.scaling = Scaling.from_arrays(without_prefix("scaling.", file.arrays))
        stored = without_prefix(calibration.PREFIX, file.arrays)
        self.calibration = Calibration.from_arrays(stored) if stored else None
        stored = without_prefix(domain.PREFIX, file.arrays)
        self.domain = Domain.from_arrays(stored) if stored else None

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker process has not run the script that registered a user's own network.
        own = [NETWORKS[m.name] for m in self.manifest.members if m.name in NETWORKS]
        return _in_worker, (self.file, own)

    @property
    def featurisers(self) -> list[str]:
        names = {"elements", *(member.featuriser for member in self.manifest.members)}
        return sorted(names.union(domain.FEATURISERS) if self.domain else names)

    @cached_property
    def members(self) -> list[RunsRaw]:
        return [
            OnnxMember.load(self.file, index)
            if member.runtime == "onnx"
            else load_member(member, self.file.member_arrays(index))
            for index, member in enumerate(self.manifest.members)
        ]

    def predict(self, features: Features, rows: np.ndarray, extras: np.ndarray) -> np.ndarray:
        """float64 [rows, targets]. `extras` [rows, extra inputs] are in the users' units too."""
        raw = self.combined(self.raws(features, rows, extras))
        return self.scaling.to_values(self.targets, raw, features["elements.counts"].take(rows))

    def predict_with_bounds(
        self, features: Features, rows: np.ndarray, extras: np.ndarray, level: float
    ) -> np.ndarray:
        """[3, rows, targets]: `predict`, then the lower and upper bounds. A class has no width."""
        quantiles, raws = self.quantiles(level), self.raws(features, rows, extras)
        assert self.calibration
        half = quantiles * (self.calibration.floor + calibration.spread(raws, self._weights))
        raw, formulae = self.combined(raws), features["elements.counts"].take(rows)
        ends = raw, raw - half, raw + half
        return np.stack([self.scaling.to_values(self.targets, end, formulae) for end in ends])

    def quantiles(self, level: float) -> np.ndarray:
        """[targets], or an error that says why there can be no interval at this level."""
        if not 0 < level < 1:
            raise MolstrideError(f"The interval is {level:g}. Give a share, such as 0.9 for 90%.")
        if all(target.task == "classification" for target in self.targets):
            raise MolstrideError(
                "Intervals are for regression, and this model gives probabilities. "
                "Leave --interval out."
            )
        if not self.calibration or not self.calibration.counts.any():
            raise MolstrideError(
                "This model has no calibration for intervals. If it was compressed or exported "
                "without its run's data, do that again with --data. Otherwise train it again, "
                "with exact labels among the validation rows."
            )
        quantile = self.calibration.quantile
        return np.array(
            [
                quantile(index, target.name, level) if target.task == "regression" else 0.0
                for index, target in enumerate(self.targets)
            ]
        )

    def raws(self, features: Features, rows: np.ndarray, extras: np.ndarray) -> np.ndarray:
        """float64 [members, rows, targets], in the terms that the members learn in."""
        if not len(rows):
            return np.zeros((len(self.manifest.members), 0, len(self.targets)))
        scaled = self.scaling.scale_extras(extras)
        return np.array([member.raw(features, rows, scaled) for member in self.members], np.float64)

    def combined(self, raws: np.ndarray) -> np.ndarray:
        """[rows, targets]: weighted, and with classes calibrated."""
        raw = calibration.blend(raws, self._weights)
        return raw * self.calibration.slope + self.calibration.shift if self.calibration else raw

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.array([member.weights for member in self.manifest.members])

    def unseen_elements(self, formulae: Ragged) -> dict[int, list[int]]:
        """For each molecule that has any, the atomic numbers that no training row had."""
        elements = formulae.values[:, 0]
        unseen = ~np.isin(elements, self.manifest.elements)
        found: dict[int, list[int]] = {}
        for row, element in zip(formulae.owners[unseen], elements[unseen], strict=True):
            found.setdefault(int(row), []).append(int(element))
        return found

    def first_network(self) -> int:
        """The index of the first member that is a network."""
        for index, member in enumerate(self.manifest.members):
            if member.kind == "network":
                return index
        raise MolstrideError(
            "This model has no network, only its fingerprint kernel. "
            "Train it with kernel.enable=false to get one."
        )


def _in_worker(file: ModelFile, networks: list[Network]) -> Predictor:
    for network in networks:
        NETWORKS.setdefault(network.name, network)
    return Predictor(file)
