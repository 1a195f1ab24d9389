"""The tables of errors that `train` and `evaluate` end with."""

from typing import Any

from molstride.cli.console import number, print_table
from molstride.evaluation.figures import (
    CLASSES,
    LOGARITHMS,
    NAMES,
    REGRESSION,
    judged_by,
    member_name,
    with_unit,
)


def print_metrics(result: dict[str, Any], heading: str) -> None:
    """The figures under `test`, beside those of always predicting the training mean."""
    tables = (REGRESSION, "rmse"), (LOGARITHMS, "log10_rmse"), (CLASSES, "accuracy")
    gap = ""
    for shown, compared in tables:
        rows = [
            (
                with_unit(name, result["units"][name]),
                *(figures[key] for key in ("n", *shown)),
                result["mean_predictor"][name][compared],
            )
            for name, figures in result["test"].items()
            if compared in figures
        ]
        if rows:
            print(end=gap)
            gap = "\n"
            print_table([heading, "n", *shown.values(), f"Baseline {shown[compared]}"], rows)


def print_members(result: dict[str, Any]) -> None:
    """Each member's validation figure and weight, where there was a choice to make."""
    members = result["members"]
    if len(members) < 2:
        return
    rows = []
    for name, combined in result["val"].items():
        key = judged_by(combined)
        each = [cell for m in members for cell in (m["val"][name][key], m["weight"][name])]
        rows.append((with_unit(name, result["units"][name]), NAMES[key], *each))
    names = [cell for member in members for cell in (member_name(member), "Weight")]
    print_table(["Validation", "Metric", *names], rows)
    print()


def print_folds(result: dict[str, Any]) -> None:
    """Each figure's mean and standard deviation over the folds, if there were any."""
    folds = result.get("folds", {})
    for shown in (REGRESSION, LOGARITHMS, CLASSES) if folds else ():
        rows = [
            (
                with_unit(name, result["units"][name]),
                *(_plus_minus(mean[key], folds["std"][name][key]) for key in shown),
            )
            for name, mean in folds["mean"].items()
            if shown.keys() <= mean.keys()
        ]
        if rows:
            print_table([f"{len(folds['each'])} folds, mean ± SD", *shown.values()], rows)
            print()


def _plus_minus(mean: float | None, deviation: float | None) -> str:
    return "-" if mean is None else f"{number(mean)} ± {deviation:.2g}"
