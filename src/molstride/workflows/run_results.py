"""The end of a run: the model file, and the figures that come from it as saved."""

import logging
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from molstride.config.schema import Config
from molstride.data import splits
from molstride.data.featurisers import FEATURISERS
from molstride.errors import listing
from molstride.evaluation.figures import no_better_than_the_mean
from molstride.io import remote
from molstride.models import domain
from molstride.store import run_folder
from molstride.store.model_file import SEEN, SPLIT, ModelFile, save_model
from molstride.workflows import datasets, run_files, scoring
from molstride.workflows.combining import Fitted, combine
from molstride.workflows.lineage import shares_a_target, warn_of_leak
from molstride.workflows.models import open_model
from molstride.workflows.preparation import Prepared
from molstride.workflows.run_profile import RunProfile

logger = logging.getLogger(__name__)


def save_and_test(
    folder: Path, config: Config, run: Prepared, members: Fitted, profile: RunProfile
) -> dict[str, Any]:
    """Write the model and its test predictions, and return most of `metrics.json`."""
    file, alone = combine(members, run.train, run.val)
    save_model(folder / run_folder.MODEL, _described(file, config, run))
    run_files.write_state_dicts(folder, members[0][1].arrays(), run.train.scaling)

    predictor, test, val = open_model(folder), run.test, run.val.data
    with profile.timed("test", "epoch"):
        predicted = scoring.predictions(predictor, test, lambda: profile.timed("test", "batch"))
    run_files.write_test_predictions(folder, test, predicted)
    metrics: dict[str, Any] = {
        "format_version": run_folder.FORMAT_VERSION,
        "run": config.training.model_dir,
        "rows": run.data.counts(),
        "units": {target.name: target.unit for target in test.targets},
        "val": scoring.score(val, scoring.predictions(predictor, val)),
        "test": scoring.score(test, predicted),
        "mean_predictor": scoring.score_of_the_mean(predictor, test),
        # Each kind of member alone. One with no weight is not in the file.
        "members": alone,
        "split": run.sizes,
    }
    warn_of_leak(run.parent, test, "this run's test rows", "the test flatters the model")
    warn_of_leak(run.parent, val, "the validation rows", "the calibration is too confident")
    if weak := no_better_than_the_mean(metrics):
        logger.warning("For %s, the model is no better than predicting the mean.", listing(weak))
    return metrics


def _described(file: ModelFile, config: Config, run: Prepared) -> ModelFile:
    """`file` with what it records of its data, and of where it came from."""
    train = run.train.data
    known = domain.Domain.of(train.features, train.rows, train.keys)
    versions = {name: FEATURISERS[name].version for name in domain.FEATURISERS}
    fields = {"featurisers": file.manifest.featurisers | versions, "origin": _origin(config, run)}
    return ModelFile(
        file.manifest.model_copy(update=fields), {**file.arrays, **known.arrays(), **_rows(run)}
    )


def _rows(run: Prepared) -> dict[str, np.ndarray]:
    """The split, and the compounds seen. What a parent learnt of the same targets counts too."""
    data, parent = run.data, run.parent
    arrays = {SPLIT: np.full(len(data.table.records), -1, np.int8)}
    arrays[SPLIT][data.rows] = run.parts
    inherited = parent.file.arrays if parent and shares_a_target(parent, data) else {}
    for part, name in zip((splits.TRAIN, splits.VAL), SEEN, strict=True):
        own = data.keys[run.parts == part]
        arrays[name] = np.union1d(own, inherited.get(name, own[:0]))
    return arrays


def _origin(config: Config, run: Prepared) -> dict[str, Any]:
    """Enough to find the run's rows again, and to notice that they have changed."""
    path = config.training.data_path
    location = path if run.from_file and path != "-" else None
    if location and not datasets.is_qm9(location):
        location = remote.absolute(location)
    settings = config.model_dump(mode="json")
    if config.data.labels:
        settings["data"]["labels"] = remote.absolute(config.data.labels)
    return {
        "molstride": version("molstride"),
        "created": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "data": location,
        "data_digest": run.digest,
        "config": settings,
    }
