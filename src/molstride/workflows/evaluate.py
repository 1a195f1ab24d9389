"""`evaluate`: a saved model's errors, on its own test rows or on other data."""

import logging
import os
from typing import Any

import numpy as np

from molstride.config.compose import as_config
from molstride.config.schema import Config
from molstride.data.dataset import Dataset, digest
from molstride.data.splits import PARTS
from molstride.data.structures import element_symbols
from molstride.errors import MolstrideError, suggest
from molstride.io.redact import without_secrets
from molstride.models.predictor import Predictor
from molstride.store.model_file import SEEN, SPLIT
from molstride.workflows import datasets, scoring
from molstride.workflows.models import open_model

logger = logging.getLogger(__name__)
_MOVED = "Name the data's new place and add --part test, or name other data to evaluate on."


def evaluate_model(
    model: str | os.PathLike, data: Any = None, cfg: Any = None, *, part: str | None = None
) -> dict[str, Any]:
    """The figures, under `test`, for all of `data`; without it, for the run's own test rows.

    part: train, val or test of the saved split. `data` then says where the run's data is now.
    """
    config = as_config(cfg)
    predictor = open_model(model, config.registry.url)
    if data is None or part:
        whole, parts = run_data(predictor, data, config)
        rows = whole.subset(parts == _part_number(part or "test"))
    else:
        whole = rows = other_data(predictor, data, config)

    seen = {name: int(found.sum()) for name, found in seen_rows(predictor, rows).items()}
    is_other = data is not None and not part
    if is_other or any(seen.values()):
        logger.log(
            logging.WARNING if is_other and any(seen.values()) else logging.INFO,
            "Of these %s rows, the model was trained on %s and validated on %s (by structure).",
            *(f"{count:,}" for count in (len(rows), seen["train"], seen["val"])),
        )
    if unseen := predictor.unseen_elements(rows.formulae):
        symbols = element_symbols(sorted(set().union(*unseen.values())))
        logger.warning(
            "%d row(s) have an element that training never saw: %s", len(unseen), symbols
        )
    if np.isnan(rows.exact).all():
        logger.warning("These rows have only bounds, which the metrics leave out.")
    return {
        "data": {
            "name": without_secrets(whole.table.source.name),
            "part": None if is_other else part or "test",
        },
        "rows": whole.counts(),
        "units": {target.name: target.unit for target in predictor.targets},
        "test": scoring.score(rows, scoring.predictions(predictor, rows)),
        "mean_predictor": scoring.score_of_the_mean(predictor, rows),
        "seen": seen,
    }


def run_data(
    predictor: Predictor, location: Any, config: Config, remedy: str = _MOVED
) -> tuple[Dataset, np.ndarray]:
    """The data that the model was made from, and the saved part of each of its rows."""
    origin = predictor.manifest.origin
    location = origin["data"] if location is None else location
    if location is None:
        raise MolstrideError(
            f"The model was not trained from a file, so its rows are unknown. {remedy}"
        )
    recorded = as_config(origin["config"])
    if config.data.labels:
        recorded.data.labels = config.data.labels
    recorded.data.embed |= config.data.embed
    if datasets.is_qm9(location):
        recorded.data.targets = [target.name for target in predictor.targets]
    try:
        table = datasets.read(location, recorded)
    except MolstrideError as error:
        raise MolstrideError(f"Cannot read the run's data again. {error} {remedy}") from None
    if digest(table) != origin["data_digest"]:
        raise MolstrideError(f"{table.source.name} differs from what the run was given. {remedy}")
    whole = datasets.featurised(table, predictor.featurisers, config)
    saved = predictor.file.arrays[SPLIT]
    if lost := (saved >= 0).sum() - (saved[whole.rows] >= 0).sum():
        logger.warning("%d rows of the run can no longer be read, and are left out.", lost)
    return whole, saved[whole.rows]


def other_data(predictor: Predictor, data: Any, config: Config) -> Dataset:
    """Any labelled data, read as this model's targets and extra inputs."""
    extras = config.data.extras or list(predictor.manifest.extras)
    if len(extras) != len(predictor.manifest.extras):
        raise MolstrideError(
            f"The model takes {len(predictor.manifest.extras)} extra input(s), "
            f"but --extra names {len(extras)}."
        )
    config = config.model_copy(update={"data": config.data.model_copy(update={"extras": extras})})
    return datasets.featurised(
        datasets.read(data, config, predictor.targets), predictor.featurisers, config
    )


def seen_rows(predictor: Predictor, data: Dataset) -> dict[str, np.ndarray]:
    """Which rows are compounds that the model was trained on, and which only validated on."""
    trained, validated = (np.isin(data.keys, predictor.file.arrays[name]) for name in SEEN)
    return {"train": trained, "val": validated & ~trained}


def _part_number(name: str) -> int:
    if name not in PARTS:
        raise MolstrideError(f"There is no part {name!r}. {suggest(name, PARTS)}")
    return PARTS.index(name)
