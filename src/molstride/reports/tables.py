"""The figures of `metrics.json`, as tables: each a header and its rows."""

from collections.abc import Sequence
from typing import Any

from molstride.evaluation.figures import CLASSES, LOGARITHMS, REGRESSION, member_name, with_unit
from molstride.html.page import figure
from molstride.targets import Target

Table = tuple[list[str], list[list[Any]]]

_PLAIN = {key: name for key, name in REGRESSION.items() if key != "mse"}
# The mean predictor's are about 0 or undefined, whatever the data.
_NO_BASELINE = ("r2", "log10_r2", "mcc")


def shown(target: Target) -> dict[str, str]:
    """The keys and names of its metrics. The first is the one that it is judged by."""
    if target.task == "classification":
        return CLASSES
    return LOGARITHMS if target.transform == "log10" else _PLAIN


def judged_by(target: Target) -> tuple[str, str]:
    """A metric's key and name."""
    return next(iter(shown(target).items()))


def test_tables(metrics: dict[str, Any], targets: Sequence[Target]) -> list[Table]:
    """A logarithm's errors come first, and then those in its own unit."""
    tables = []
    for kind in (LOGARITHMS, _PLAIN, CLASSES):
        columns = [("test", "n", "Labels")]
        for key, name in kind.items():
            columns += [("test", key, name)]
            columns += [("mean_predictor", key, "Baseline")] * (key not in _NO_BASELINE)
        rows = [
            [
                with_unit(target.name, target.unit),
                *(metrics[part][target.name][key] for part, key, _ in columns),
            ]
            for target in targets
            if kind.keys() <= metrics["test"][target.name].keys()
        ]
        if rows:
            tables.append((["Target", *(name for _, _, name in columns)], rows))
    return tables


def members_table(metrics: dict[str, Any], targets: Sequence[Target]) -> Table:
    members, rows = metrics["members"], []
    for target in targets:
        key, name = judged_by(target)
        each = [(m["val"][target.name][key], m["weight"][target.name]) for m in members]
        together = metrics["val"][target.name][key]
        rows.append(
            [
                with_unit(target.name, target.unit),
                name,
                *(cell for pair in each for cell in pair),
                together,
            ]
        )
    names = [cell for member in members for cell in (member_name(member), "Weight")]
    return ["Target", "Metric", *names, "Together"], rows


def folds_table(folds: dict[str, Any], targets: Sequence[Target]) -> Table:
    rows = []
    for target in targets:
        for key, name in shown(target).items():
            summary = [folds[part][target.name][key] for part in ("mean", "std", "pooled")]
            each = ", ".join(figure(fold[target.name][key]) for fold in folds["each"])
            rows.append([with_unit(target.name, target.unit), name, *summary, each])
    return ["Target", "Metric", "Mean", "SD", "All rows pooled", "Each fold"], rows
