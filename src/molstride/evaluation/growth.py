"""How much a changed model's errors have grown."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from molstride.evaluation.metrics import target_metrics
from molstride.targets import Target

Errors = dict[str, dict[str, float]]


def errors(
    targets: tuple[Target, ...], values: np.ndarray, relations: np.ndarray, predicted: np.ndarray
) -> Errors:
    """For each target, those of its errors that are defined; lower is better in all of them.

    Regression: `mae` and `rmse`, or `log10_mae` and `log10_rmse` for a target that is learnt as
    its logarithm. Classification: `one_minus_roc_auc`, and `brier` for the probabilities.
    """
    metrics = target_metrics(targets, values, relations, predicted)
    found: Errors = {}
    for index, target in enumerate(targets):
        own: dict[str, Any] = metrics[target.name]
        keys = ("log10_mae", "log10_rmse") if "log10_mae" in own else ("mae", "rmse")
        found[target.name] = {key: own[key] for key in keys if own.get(key) is not None}
        if own.get("roc_auc") is not None:
            found[target.name]["one_minus_roc_auc"] = 1 - own["roc_auc"]
        if target.task == "classification" and own["n"]:
            squares = (predicted[:, index] - values[:, index]) ** 2
            found[target.name]["brier"] = float(np.nanmean(squares))
    return found


def largest_growth(before: Mapping[str, Any], after: Mapping[str, Any]) -> float:
    """The worst relative change of any error of any target: 0.02 is 2% more."""
    return max(
        (after[target][key] - old) / max(old, 1e-12)
        for target, figures in before.items()
        for key, old in figures.items()
    )
