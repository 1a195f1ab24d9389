"""From fitted members to one model: their weights, and its calibration."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from molstride.data.dataset import Dataset
from molstride.data.featurisers import FEATURISERS
from molstride.models import calibration
from molstride.models.predictor import Predictor
from molstride.prefixes import with_prefix
from molstride.store.manifest import Manifest, Member
from molstride.store.model_file import ModelFile
from molstride.training.calibration_fit import fit_calibration
from molstride.workflows import fitting
from molstride.workflows.fitting import Part

logger = logging.getLogger(__name__)

Fitted = Sequence[tuple[Member, Any]]


def combine(members: Fitted, train: Part, val: Part) -> tuple[ModelFile, list[dict[str, Any]]]:
    """The model, as yet without its origin, and the validation figures of each kind of member.

    An ensemble's networks count alike: a few hundred rows cannot tell which of them is better.
    """
    kinds = [[pair for pair in members if pair[0].kind == kind] for kind in ("network", "kernel")]
    kinds = [alike for alike in kinds if alike]
    raws = [[val.raw(fitted) for _, fitted in alike] for alike in kinds]
    means = [np.mean(each, axis=0) for each in raws]
    shares = fitting.weigh(means, val)

    data, arrays = train.data, with_prefix("scaling.", train.scaling.arrays())
    kept: list[Member] = []
    outputs = []
    for alike, each, share in zip(kinds, raws, shares, strict=True):
        for (member, fitted), raw in zip(alike, each, strict=True) if share.any() else ():
            arrays |= with_prefix(f"members.{len(kept)}.", fitted.arrays())
            kept.append(member.model_copy(update={"weights": tuple((share / len(alike)).tolist())}))
            outputs.append(raw)
    arrays |= _calibration(np.array(outputs), kept, val)
    used = {"elements", "key", *(member.featuriser for member in kept)}
    manifest = Manifest(
        targets=data.targets,
        label_means=tuple(
            float(target.inverse(np.nanmean(target.forward(column))))
            for target, column in zip(data.targets, data.exact.T, strict=True)
        ),
        extras=data.table.extra_names,
        members=tuple(kept),
        featurisers={name: FEATURISERS[name].version for name in sorted(used)},
        elements=tuple(np.unique(data.formulae.values[:, 0]).tolist()),
        origin={},
    )
    names = [target.name for target in data.targets]
    figures = [
        {
            "name": alike[0][0].name,
            "count": len(alike),
            "weight": dict(zip(names, share.tolist(), strict=True)),
            "val": val.metrics(mean),
        }
        for alike, share, mean in zip(kinds, shares, means, strict=True)
    ]
    return ModelFile(manifest, arrays), figures


def recalibrated(file: ModelFile, val: Dataset | None) -> ModelFile:
    """For a model whose members have changed. `val` are its run's rows, if they can be had."""
    predictor = Predictor(file)
    if val is not None:
        raws = predictor.raws(val.features, val.rows, val.extras)
        arrays = _calibration(raws, file.manifest.members, Part.of(val, predictor.scaling))
    elif old := predictor.calibration:
        remedy = "Say where the run's data is with --data to calibrate again."
        if old.counts.any():
            logger.warning("The new model has no intervals (predict --interval). %s", remedy)
        if any(target.task == "classification" for target in predictor.targets):
            logger.warning("Probabilities keep the original model's calibration. %s", remedy)
        arrays = replace(old, counts=0 * old.counts, scores=old.scores[:0]).arrays()
    else:
        return file
    others = {n: a for n, a in file.arrays.items() if not n.startswith(calibration.PREFIX)}
    return ModelFile(file.manifest, others | arrays)


def _calibration(raws: np.ndarray, members: Sequence[Member], val: Part) -> dict[str, np.ndarray]:
    weights = np.array([member.weights for member in members])
    return fit_calibration(raws, weights, val.intervals, val.is_class, val.scaling.mean).arrays()
