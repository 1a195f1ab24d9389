"""`check`: what training would read, use and reject."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from molstride.config.compose import as_config
from molstride.data.dataset import Dataset, build_dataset
from molstride.data.featurisers import in_3d
from molstride.data.readers import find_column
from molstride.data.repeats import find_repeats
from molstride.data.splits import PARTS, TRAIN, parse_method
from molstride.data.structures import why_no_compound
from molstride.errors import MolstrideError
from molstride.io.redact import without_secrets
from molstride.models.networks import find_network
from molstride.workflows import datasets
from molstride.workflows.settings import parent_of, settle_model


def check_data(data: Any, cfg: Any = None) -> dict[str, Any]:
    """Describe `data` as `train` would see it with the same configuration."""
    config = as_config(cfg)
    _, split_by = parse_method(config.data.split)
    model = settle_model(config.model, 1, parent_of(config))
    table = datasets.read(data, config)
    # A mistyped flag is an error here too; only data that is too little to split is a note.
    for name in filter(None, [split_by, config.data.split_column]):
        find_column(name, table.source.columns)
    # Only a featuriser that needs coordinates refuses rows that the others take.
    own = [find_network(model.name).featuriser]
    dataset = build_dataset(table, own if in_3d(own) else (), datasets.workers(config))
    repeats = find_repeats(table, dataset.rows, dataset.keys)
    notes = list(table.notes)
    try:
        ratios = config.training.train_ratio, config.training.val_ratio
        parts = dataset.parts(config.data.split, config.data.split_column, *ratios, config.seed)
        split = dict(zip(PARTS, np.bincount(parts).tolist(), strict=True))
        notes += _unlearnable(dataset.subset(parts == TRAIN))
    except MolstrideError as error:
        split = None
        notes.append(f"Training would stop at the split. {error}")
    compounds = np.array([not (r.problem and why_no_compound(r.structure)) for r in table.records])
    gaps = np.isnan(table.values[compounds]).sum(axis=0).tolist()
    return {
        "data": {"name": without_secrets(table.source.name)},
        "detected": dict(table.source.detected),
        "rows": dataset.counts(),
        "targets": {t.name: _describe(dataset, i, gaps[i]) for i, t in enumerate(table.targets)},
        "extras": list(table.extra_names),
        "split": split,
        "rejected": [problem._asdict() for problem in dataset.problems()],
        "repeats": [list(lines) for lines in repeats.lines],
        "conflicts": [asdict(conflict) for conflict in repeats.conflicts],
        "notes": notes,
    }


def _unlearnable(train: Dataset) -> Iterator[str]:
    for target, values in zip(train.targets, train.exact.T, strict=True):
        levels = len(np.unique(values[~np.isnan(values)]))
        if levels < (2 if target.task == "classification" else 1):
            have = "only one class" if levels else "no exact label"
            yield f"Training would stop: the training rows have {have} of {target.name!r}."


def _describe(data: Dataset, index: int, missing: int) -> dict[str, Any]:
    """`n` counts exact labels; `missing` the compounds read with neither that nor a bound."""
    target, values = data.targets[index], data.exact[:, index]
    exact = values[~np.isnan(values)]
    bounds = int((~np.isnan(data.values[:, index])).sum()) - len(exact)
    return {
        "task": target.task,
        "unit": target.unit,
        "transform": target.transform,
        "n": len(exact),
        "bounds": bounds,
        "missing": missing,
        "min": float(exact.min()) if len(exact) else None,
        "max": float(exact.max()) if len(exact) else None,
        "mean": float(exact.mean()) if len(exact) else None,
    }
