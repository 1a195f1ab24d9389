"""`promote`: add a version, and move production to it on evidence."""

import difflib
import hashlib
import logging
import os
import shutil
import tempfile
from dataclasses import asdict
from importlib.metadata import version as installed
from pathlib import Path
from typing import Any

import numpy as np

from molstride.config.compose import as_config
from molstride.data.featurisers import featurise
from molstride.data.records import Structure
from molstride.data.splits import TEST
from molstride.errors import MolstrideError, listing
from molstride.evaluation.policies import Policy
from molstride.evaluation.units import same_unit
from molstride.io.redact import without_secrets
from molstride.models.predictor import Predictor
from molstride.registry import Decision, Registry, Version, names
from molstride.workflows import scoring
from molstride.workflows.compare import Contender, Trial, compare
from molstride.workflows.evaluate import other_data, run_data, seen_rows
from molstride.workflows.models import model_path
from molstride.workflows.versions import mirror, outcome

logger = logging.getLogger(__name__)
# Methanol, with coordinates so that every featuriser can take it.
_PROBE = Structure(
    "6\n\nC -0.047 0.663 0\nO -0.047 -0.757 0\nH -1.092 0.974 0\nH 0.438 1.080 0.893\n"
    "H 0.438 1.080 -0.893\nH 0.873 -1.052 0\n",
    "xyz",
)


def promote_model(
    model: str | os.PathLike,
    name: str,
    data: Any = None,
    cfg: Any = None,
    *,
    champion: str | os.PathLike | None = None,
    margin: float | None = None,
    tolerance: float | None = None,
    part: str | None = None,
    metric: str = "rmse",
    confidence: float = 0.95,
    dry_run: bool = False,
) -> dict[str, Any]:
    """What `molstride promote --json` prints. `cfg` names the registry, as `registry.url`.

    champion: the model to beat as long as `name` has no production version.
    """
    policy = Policy(margin, tolerance)
    trial = Trial(as_config(cfg), data, part, metric, confidence)
    location = trial.config.registry.url
    registry = Registry(location, name)
    original = model_path(model, location)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # What is stored must be what was judged, even if a new run replaces the file meanwhile.
        file = Path(folder, original.name)
        try:
            shutil.copyfile(original, file)
            challenger = Contender.at(file, model)
            sha256 = hashlib.sha256(file.read_bytes()).hexdigest()
        except OSError as error:
            raise MolstrideError(f"Cannot copy {original}: {error}. Check the disk.") from None
        except MolstrideError as error:
            raise MolstrideError(str(error).replace(str(file), str(original))) from None

        def judge(current: Version | None) -> Decision:
            evidence: dict[str, Any] = {
                "molstride": installed("molstride"),
                "policy": asdict(policy),
            }
            if current is not None and current.sha256 == sha256:
                registry.model_path(current)
                return Decision(False, "this very file is in production already", evidence)
            if current is not None:
                if champion:
                    logger.warning("%s has a production version: --champion is not used.", name)
                rival = Contender.at(registry.model_path(current), f"{name}@{current.number}")
            elif champion:
                rival = Contender.at(model_path(champion, location), champion)
            else:
                evidence["scores"] = _try_out(challenger, trial)
                _warn_of_a_namesake(registry)
                return Decision(True, "it is the first model, and it loads and predicts", evidence)
            comparison = compare(challenger, rival, trial)
            better, reason = policy.decide(comparison)
            if unjudged := [
                t for t in comparison["challenger"]["units"] if t not in comparison["targets"]
            ]:
                reason += f"; --target left {listing(unjudged)} unjudged"
            if better:
                _warn_of_changes(challenger.predictor, rival.predictor, comparison)
            return Decision(better, reason, evidence | {"comparison": comparison})

        entry = registry.submit(file, without_secrets(model), judge, dry_run)

    promoted = entry.action == "promote"
    if promoted and not dry_run:
        mirror(registry, entry, trial.config)
    return {"promoted": promoted, "dry_run": dry_run, **outcome(registry, entry)}


def _try_out(model: Contender, trial: Trial) -> dict[str, Any] | None:
    """Require finite predictions. The scores are on the trial's rows, if those are at hand."""
    predictor = model.predictor
    features = featurise([_PROBE], predictor.featurisers).features
    values = predictor.predict(features, np.arange(1), predictor.scaling.extras_mean[None])
    if not np.isfinite(values).all():
        raise MolstrideError(f"{model.name} predicts no finite number. Train it again.")
    if not trial.own_rows:
        rows = other_data(predictor, trial.data, trial.config)
    else:
        try:
            whole, parts = run_data(predictor, trial.data, trial.config)
        except MolstrideError:
            if trial.data is not None:
                raise
            logger.warning("The model's test rows are not at hand, so no scores are recorded.")
            return None
        rows = whole.subset(parts == TEST)
    rows = rows.subset(~np.logical_or(*seen_rows(predictor, rows).values()))
    return scoring.score(rows, scoring.predictions(predictor, rows))


def _warn_of_a_namesake(registry: Registry) -> None:
    """A slip in the name or the place finds no champion, and so lets any model through."""
    try:
        known = [name for name in names(registry.storage.root) if name != registry.name]
    except MolstrideError:
        # There is no registry yet, or the credentials cover only this name.
        known = []
    by_lower = {name.lower(): name for name in known}
    if near := difflib.get_close_matches(registry.name.lower(), by_lower, n=1, cutoff=0.8):
        logger.warning(
            "%r is a new name, with no champion to beat. Did you mean %r?",
            *(registry.name, by_lower[near[0]]),
        )
    elif not known:
        logger.info("Found no champion in %s.", registry.storage.root)


def _warn_of_changes(new: Predictor, old: Predictor, comparison: dict[str, Any]) -> None:
    """Whatever calls production has to follow these."""
    for name, unit in comparison["challenger"]["units"].items():
        if not same_unit(unit, before := comparison["champion"]["units"][name]):
            logger.warning("Production's unit for %r changes from %s to %s.", name, before, unit)
    outputs = [[target.name for target in model.targets] for model in (old, new)]
    inputs = [model.manifest.extras for model in (old, new)]
    for what, (was, now) in (("targets", outputs), ("extra inputs", inputs)):
        if was != now:
            logger.warning(
                "Production's %s change from %s to %s.",
                *(what, listing(was) or "none", listing(now) or "none"),
            )
