"""What the figures in a result are called, and which of them a target is judged by."""

from collections.abc import Mapping
from typing import Any

REGRESSION = {"mse": "MSE", "rmse": "RMSE", "mae": "MAE", "r2": "R²"}
LOGARITHMS = {f"log10_{key}": f"log10 {REGRESSION[key]}" for key in ("rmse", "mae", "r2")}
CLASSES = {"roc_auc": "ROC AUC", "pr_auc": "PR AUC", "accuracy": "Accuracy", "mcc": "MCC"}
NAMES = (
    REGRESSION | LOGARITHMS | CLASSES | {"brier": "Brier score", "one_minus_roc_auc": "1 - ROC AUC"}
)


def judged_by(metrics: Mapping[str, Any]) -> str:
    """The key of the one that counts, among one target's `metrics`."""
    return next(key for key in ("roc_auc", "log10_rmse", "rmse") if key in metrics)


def no_better_than_the_mean(result: Mapping[str, Any]) -> list[str]:
    """The targets whose figure under `test` does not beat that under `mean_predictor`."""
    names = []
    for name, metrics in result["test"].items():
        key = judged_by(metrics)
        ours, means = metrics[key], result["mean_predictor"][name][key]
        if ours is not None and (ours <= means if key == "roc_auc" else ours >= means):
            names.append(name)
    return names


def with_unit(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit else name


def member_name(member: Mapping[str, Any]) -> str:
    return f"{member['count']} × {member['name']}" if member["count"] > 1 else member["name"]
