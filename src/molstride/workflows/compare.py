"""`compare`: two models evaluated afresh on the same unseen rows."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from molstride.config.compose import as_config
from molstride.config.schema import Config
from molstride.data.dataset import Dataset, digest
from molstride.errors import MolstrideError, listing
from molstride.evaluation.comparison import FEWEST_COMPOUNDS, check_settings, compare_errors
from molstride.evaluation.speed import measure_speeds
from molstride.evaluation.units import same_unit
from molstride.io.redact import without_secrets
from molstride.models.predictor import Predictor
from molstride.workflows import pairing, unit_checks
from molstride.workflows.models import model_path, open_model
from molstride.workflows.pairing import Entrant

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Contender:
    name: str
    predictor: Predictor

    @classmethod
    def at(cls, path: Path, name: str | os.PathLike) -> "Contender":
        return cls(without_secrets(name), open_model(path))


@dataclass(frozen=True)
class Trial:
    """How models are to be compared. `data` and `part` are as for `evaluate_model`."""

    config: Config
    data: Any
    part: str | None
    metric: str
    confidence: float

    def __post_init__(self) -> None:
        check_settings(self.metric, self.confidence)
        if self.part not in (None, "test"):
            raise MolstrideError(
                f"--part is {self.part!r}, but only test rows are unseen. Give --part test."
            )

    @property
    def own_rows(self) -> bool:
        return self.data is None or bool(self.part)


def compare_models(
    challenger: str | os.PathLike,
    champion: str | os.PathLike,
    data: Any = None,
    cfg: Any = None,
    *,
    part: str | None = None,
    metric: str = "rmse",
    confidence: float = 0.95,
) -> dict[str, Any]:
    """What `molstride compare --json` prints. Without `data`, on the challenger's test rows."""
    trial = Trial(as_config(cfg), data, part, metric, confidence)
    registry = trial.config.registry.url
    ours, theirs = (Contender.at(model_path(m, registry), m) for m in (challenger, champion))
    return compare(ours, theirs, trial)


def compare(challenger: Contender, champion: Contender, trial: Trial) -> dict[str, Any]:
    pair = pairing.entrants(challenger.predictor, champion.predictor)
    chosen = pairing.chosen_targets(challenger.predictor, trial.config, trial.own_rows)
    rows, counts = pairing.fair_rows(pair, trial.data, trial.config, trial.own_rows)
    extras = pairing.extra_names(pair)
    ours, theirs = (entrant.predict(rows, extras) for entrant in pair)
    _check_units(pair, rows, np.stack([ours, theirs]), chosen, trial)

    # A model that never learnt the logarithm may predict a value that has none.
    targets = [
        replace(target, transform=new.transform if new.transform == old.transform else "none")
        for target, new, old in zip(rows.targets, pair[0].targets, pair[1].targets, strict=True)
    ]
    errors = compare_errors(
        [targets[index] for index in chosen],
        rows.exact[:, chosen],
        ours[:, chosen],
        theirs[:, chosen],
        rows.keys,
        metric=trial.metric,
        confidence=trial.confidence,
        seed=trial.config.seed,
    )
    shortages = [f"{n!r} has {t['too_few']}" for n, t in errors["targets"].items() if t["too_few"]]
    if errors["overall"] is None:
        raise MolstrideError(
            f"Too few rows remain to compare the models: {'; '.join(shortages[:3])}. "
            "Give more labelled data that neither has seen."
        )
    for shortage in shortages:
        logger.warning("Too few rows remain for an interval: %s.", shortage)
    _warn_of_a_lost_champion(errors["targets"])

    timed = [(entrant.predictor, entrant.extras(rows, extras)) for entrant in pair]
    speeds = measure_speeds(timed, rows.features, rows.rows)
    described = [
        {
            "model": model.name,
            "file_bytes": model.predictor.file.file_bytes,
            "weight_bytes": model.predictor.file.weight_bytes,
            **speed.figures(),
            "units": {t.name: entrant.stated_unit(index) for index, t in enumerate(targets)},
        }
        for model, entrant, speed in zip((challenger, champion), pair, speeds, strict=True)
    ]
    return {
        "challenger": described[0],
        "champion": described[1],
        "faster": speeds[0].faster_than(speeds[1]),
        "data": {
            "name": without_secrets(rows.table.source.name),
            "digest": digest(rows.table),
            "part": "test" if trial.own_rows else None,
        },
        "rows": counts,
        "seed": trial.config.seed,
        **errors,
    }


def _check_units(
    pair: Sequence[Entrant], rows: Dataset, both: np.ndarray, chosen: Sequence[int], trial: Trial
) -> None:
    """`both` [2, rows, targets] are the predictions, in the labels' units."""
    declared = unit_checks.declared_units(pair[0].targets, trial.config)
    if trial.own_rows:
        unit_checks.check_own_rows(pair[0].targets, declared)
    for index in chosen:
        target, known = rows.targets[index], ~np.isnan(rows.exact[:, index])
        if target.task != "regression" or known.sum() < FEWEST_COMPOUNDS:
            continue
        labels, predicted = rows.exact[known, index], both[:, known, index]
        units = [entrant.targets[index].unit for entrant in pair]
        unit = declared.get(pair[0].targets[index].name)
        if not (trial.own_rows or unit):
            unit_checks.check_labels(target, units, labels, predicted)
        vouched_for = unit and same_unit(unit, units[0])
        if not (vouched_for or all(entrant.stated_unit(index) for entrant in pair)):
            means = [entrant.label_mean(index, target.unit) for entrant in pair]
            unit_checks.check_models(replace(target, unit=units[0]), means, labels, predicted)
        if not all(same_unit(own, target.unit) for own in units):
            logger.info(
                "%r is compared in %s: predictions are converted.", target.name, target.unit
            )


def _warn_of_a_lost_champion(targets: Mapping[str, Any]) -> None:
    """Almost any model beats one that is asked about the wrong thing."""
    judged = {name: t["scores"]["champion"] for name, t in targets.items() if t["interval"]}
    if lost := [name for name, s in judged.items() if (s.get("log10_r2", s.get("r2")) or 0) < 0]:
        logger.warning(
            "For %s, the champion does worse than these labels' mean would. If they measure "
            "something else than it learnt, or in another unit, this comparison is void.",
            listing(lost),
        )
