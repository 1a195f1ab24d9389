"""Fit a model's members to the training rows, and weigh them on the validation rows."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from molstride.config.schema import Config
from molstride.data.dataset import Dataset
from molstride.data.featurisers import FEATURISERS
from molstride.errors import MolstrideError
from molstride.evaluation.metrics import target_metrics
from molstride.models.network_member import NetworkMember
from molstride.models.networks import find_network
from molstride.models.predictor import Predictor, RunsRaw
from molstride.models.readouts import choose_readouts
from molstride.models.scaling import Scaling, fit_scaling
from molstride.store.manifest import Member, Readout, Shape
from molstride.training.context import Context, Hook
from molstride.training.job import Examples, Job
from molstride.training.loop import Score, fit
from molstride.training.losses import Loss, label_intervals
from molstride.training.ranks import Ranks
from molstride.training.weighting import kernel_share

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Part:
    """A part of the split, in the terms that members learn in."""

    data: Dataset
    scaling: Scaling
    extras: np.ndarray
    intervals: np.ndarray

    @classmethod
    def of(cls, data: Dataset, scaling: Scaling) -> "Part":
        raw = scaling.to_raw(data.targets, data.values, data.formulae)
        return cls(
            data, scaling, scaling.scale_extras(data.extras), label_intervals(raw, data.relations)
        )

    @property
    def is_class(self) -> np.ndarray:
        return np.array([target.task == "classification" for target in self.data.targets])

    def raw(self, member: RunsRaw) -> np.ndarray:
        return member.raw(self.data.features, self.data.rows, self.extras)

    def metrics(self, raw: np.ndarray) -> dict[str, Any]:
        data = self.data
        predicted = self.scaling.to_values(data.targets, raw, data.formulae)
        return target_metrics(data.targets, data.values, data.relations, predicted)

    def squared_loss(self) -> Loss:
        """MSE for regression and log loss for classification: what models are chosen by."""
        return Loss("mse", self.is_class, self.scaling.mean)

    def loss(self, raw: np.ndarray) -> float:
        """One target's MSE is in its own unit; several are only comparable when standardised."""
        scale = self.scaling.scale
        loss = self.squared_loss()(torch.as_tensor(raw), torch.from_numpy(self.intervals)).item()
        return loss * float(scale[0]) ** 2 if len(scale) == 1 else loss


def scaling_for(train: Dataset, config: Config) -> Scaling:
    for target, column in zip(train.targets, train.exact.T, strict=True):
        labels = column[~np.isnan(column)]
        if not len(labels):
            raise MolstrideError(
                f"No training row has an exact label for {target.name!r}. Leave that target out."
            )
        if target.task == "classification" and labels.min() == labels.max():
            raise MolstrideError(
                f"The training rows have only one class of {target.name!r}. Add rows of the other, "
                "or leave that target out."
            )
    enabled = config.training.scale_targets
    scaling = fit_scaling(train.targets, train.exact, train.formulae, train.extras, enabled)
    # A mistake in these must show before the run takes its folder.
    _readouts(config.model.name, config.model.settings, train, scaling)
    return scaling


def _readouts(
    network: str, settings: dict[str, Any], train: Dataset, scaling: Scaling
) -> tuple[Readout, ...]:
    asked = find_network(network).readouts(settings)
    return choose_readouts(train.targets, train.values, scaling.per_atom, asked)


def new_network(config: Config, train: Part, parent: Predictor | None) -> tuple[Member, nn.Module]:
    network, settings = find_network(config.model.name), config.model.settings
    featuriser = network.featuriser
    data, scaling = train.data, train.scaling
    theirs = (
        network.readouts(parent.manifest.members[parent.first_network()].config) if parent else {}
    )
    if kept := {t.name: theirs[t.name] for t in data.targets if t.name in theirs}:
        settings = settings | {"readouts": kept | network.readouts(settings)}
    shape = Shape(
        atom_features=FEATURISERS[featuriser].atom_features,
        extras=train.extras.shape[1],
        per_atom=scaling.per_atom,
        readouts=_readouts(network.name, settings, data, scaling),
        mean=tuple(scaling.mean),
        scale=tuple(scaling.scale),
    )
    member = Member(
        kind="network",
        name=network.name,
        config=network.complete(settings),
        featuriser=featuriser,
        weights=(1.0,) * shape.outputs,
        shape=shape,
    )
    torch.manual_seed(config.seed)
    module = network.build(settings, shape)
    if parent:
        _inherit(module, member, parent, train.data)
    return member, module


def _inherit(module: nn.Module, member: Member, parent: Predictor, data: Dataset) -> None:
    """Copy the parent's weights, but for those tied to targets or extra inputs that differ."""
    assert member.shape is not None
    changed: dict[str, Any] = {}
    if parent.targets != data.targets:
        each = ("per_atom", "readouts", "mean", "scale")
        changed |= {name: getattr(member.shape, name) * 2 for name in each}
    if parent.manifest.extras != data.table.extra_names:
        changed["extras"] = member.shape.extras and member.shape.extras + 1
    # Whatever changes shape along with the targets or inputs belongs to them.
    probe = find_network(member.name).build(member.config, member.shape.model_copy(update=changed))
    own, other = module.state_dict(), probe.state_dict()
    weights = parent.file.member_arrays(parent.first_network())
    shared = {
        name: torch.tensor(array)
        for name, array in weights.items()
        if name in own and own[name].shape == other[name].shape == array.shape
    }
    module.load_state_dict(shared, strict=False)


def job_for(network: NetworkMember, train: Part, val: Part, config: Config) -> Job:
    assert config.training.loss is not None
    loss = Loss(config.training.loss, train.is_class, train.scaling.mean)
    own = f"{network.featuriser}."
    features = {name: array for name, array in train.data.features.items() if name.startswith(own)}
    rows, checks = (
        Examples(features, network.featuriser, part.data.rows, part.extras, part.intervals)
        for part in (train, val)
    )
    return Job(network.network, rows, checks, loss, config.training, config.seed)


def scorer(val: Part) -> Score:
    def score(raw: np.ndarray) -> dict[str, Any]:
        figures = {"val_loss": val.loss(raw)}
        for name, metrics in val.metrics(raw).items() if np.isfinite(figures["val_loss"]) else ():
            prefix = "val_" if len(val.data.targets) == 1 else f"val_{name}_"
            figures |= {prefix + key: value for key, value in metrics.items() if key != "n"}
        return figures

    return score


def fit_network(
    network: NetworkMember, train: Part, val: Part, config: Config, hooks: Iterable[Hook] = ()
) -> Context:
    """Train in this process alone, and save no state."""
    ranks = Ranks(torch.device(network.device))
    return fit(job_for(network, train, val, config), ranks, scorer(val), hooks)


def fit_kernel_member(train: Part, config: Config) -> tuple[Member, Any]:
    # SciPy is a third of a second that large data sets need not spend.
    from molstride.models.kernel import FEATURISER
    from molstride.training.kernel_fit import fit_kernel

    data = train.data
    at = np.random.default_rng(config.seed).permutation(len(data))[: config.kernel.max_rows]
    logger.info("Fitting the fingerprint kernel to %s rows", f"{len(at):,}")
    kernel = fit_kernel(
        *(data.features, data.rows[at], train.extras[at], train.intervals[at]),
        is_class=train.is_class,
        prior=train.scaling.mean,
    )
    member = Member(kind="kernel", name="kernel", config={}, featuriser=FEATURISER, weights=())
    return member, kernel


def weigh(raws: Sequence[np.ndarray], val: Part) -> np.ndarray:
    """[members, targets], from the raw outputs of a network, or of a network and a kernel."""
    if len(raws) == 1:
        return np.ones((1, len(val.data.targets)))
    network, kernel = raws
    share = kernel_share(network, kernel, val.intervals, val.squared_loss())
    return np.stack([(1 - share).round(3), share])
