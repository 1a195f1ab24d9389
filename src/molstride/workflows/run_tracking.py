"""What a training run tells its trackers, and under which keys."""

import json
import logging
import math
import re
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from molstride.config.schema import Config
from molstride.data import qm9
from molstride.data.dataset import Dataset
from molstride.evaluation.figures import CLASSES, REGRESSION
from molstride.profiling import TrainingStage
from molstride.store import run_folder
from molstride.tracking.trackers import Trackers
from molstride.training.context import Context, Hook
from molstride.workflows import datasets
from molstride.workflows.fitting import Part
from molstride.workflows.models import open_model

logger = logging.getLogger(__name__)
_METRICS = (*REGRESSION, *CLASSES)


def epoch_hook(trackers: Trackers, data: Dataset) -> Hook:
    names = [target.name for target in data.targets]
    prefixes = {name: "val_" if len(names) == 1 else f"val_{name}_" for name in names}

    def hook(ctx: Context, stage: TrainingStage) -> None:
        if stage is not TrainingStage.AFTER_EPOCH or not trackers:
            return
        row = ctx.history[-1]
        by_target = {
            name: {key: row[prefix + key] for key in _METRICS if prefix + key in row}
            for name, prefix in prefixes.items()
        }
        figures = {
            "epoch": ctx.epoch,
            "loss/train": row["train_loss"],
            "loss/val": row["val_loss"],
            **keyed("val", by_target),
            "early_stopping/patience_counter": ctx.epoch - ctx.best_epoch,
            "early_stopping/best_val_loss": ctx.best_loss,
        }
        trackers.log(figures, step=ctx.epoch)

    return hook


def report(trackers: Trackers, config: Config, folder: Path, ctx: Context, test: Dataset) -> None:
    """The figures and the model of a run that is complete in `folder`."""
    try:
        if trackers:
            _report(trackers, config, folder, ctx, test)
    except Exception as error:
        logger.warning("The run is complete, but its results are not tracked: %r", error)


def _report(trackers: Trackers, config: Config, folder: Path, ctx: Context, test: Dataset) -> None:
    metrics = run_folder.Run(folder).metrics
    figures = keyed("test", metrics["test"])
    # Offline, a resumed run's own count of steps starts again from zero.
    trackers.log({"loss/test": _loss(folder, test), **figures}, step=ctx.epoch + 1)
    trackers.describe(config, {"profile": json.loads((folder / run_folder.PROFILE).read_bytes())})

    source = test.table.source.name
    is_qm9 = datasets.is_qm9(source)
    metadata = {
        "targets": [target.name for target in test.targets],
        "target_indices": [qm9.TARGETS.index(target) for target in test.targets]
        if is_qm9
        else config.training.target_indices,
        "best_val_loss": ctx.best_loss,
    }
    metadata |= {
        f"test_{key}": figures[f"test/{key}"] for key in _METRICS if f"test/{key}" in figures
    }
    stem = re.split(r"[/\\]", source.partition("?")[0].rstrip("/\\"))[-1].partition(".")[0]
    name = f"{qm9.NAME if is_qm9 else stem or 'model'}-gnn"
    trackers.log_model(folder / run_folder.MODEL, name, metadata)


def keyed(part: str, by_target: Mapping[str, Mapping[str, Any]]) -> dict[str, float]:
    """`PART/KEY` is the mean over the targets that have the metric; several add `PART/NAME/KEY`.

    An undefined figure is left out, and so is any mean that it would be a part of.
    """
    figures = {}
    for key in _METRICS:
        values = {name: metrics[key] for name, metrics in by_target.items() if key in metrics}
        if values and None not in values.values():
            figures[f"{part}/{key}"] = fmean(values.values())
        if len(by_target) > 1:
            figures |= {f"{part}/{name}/{key}": v for name, v in values.items() if v is not None}
    if f"{part}/mse" in figures:
        figures[f"{part}/rmse"] = math.sqrt(figures[f"{part}/mse"])
    return figures


def _loss(folder: Path, data: Dataset) -> float:
    """The saved model's loss, in the terms of `val_loss`."""
    predictor = open_model(folder)
    raws = predictor.raws(data.features, data.rows, data.extras)
    return Part.of(data, predictor.scaling).loss(predictor.combined(raws))
