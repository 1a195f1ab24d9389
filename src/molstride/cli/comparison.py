"""The options and the tables that `compare`, `promote` and `registry show` share."""

from typing import Annotated, Any

import typer

from molstride.cli.console import number, print_table, printable
from molstride.evaluation.figures import NAMES, with_unit

Metric = Annotated[str, typer.Option(metavar="NAME", help="rmse or mae, for regression.")]
Confidence = Annotated[float, typer.Option(metavar="SHARE", help="The level of the intervals.")]
Part = Annotated[
    str | None,
    typer.Option(metavar="test", help="DATA is the challenger's own, moved: use its test rows."),
]
_SIDES = ("challenger", "champion")


def print_comparison(result: dict[str, Any]) -> None:
    rows, level = result["rows"], f"{result['confidence'] * 100:g}% interval"
    where = f"{'test ' * bool(result['data']['part'])}rows of {printable(result['data']['name'])}"
    print(
        f"Compared on {rows['used']:,} of {rows['read']:,} {where}. "
        f"Left out: {rows['seen']:,} that a model has seen, {rows['rejected']:,} unusable.\n"
    )
    header = ["Target", "Error", "n", "Challenger", "Champion", "Difference", level, "Change"]
    print_table([*header, "Verdict"], [_line(*target) for target in result["targets"].items()])
    if len(result["targets"]) > 1:
        change, (low, high) = result["overall"]["change"], result["overall"]["change_interval"]
        print(f"Mean change {change:+z.1%}, {level} {low:+z.1%} to {high:+z.1%}")
    areas = [
        (name, *(target["scores"][side]["roc_auc"] for side in _SIDES))
        for name, target in result["targets"].items()
        if target["metric"] == "brier"
    ]
    if areas:
        print()
        print_table(["ROC AUC", "Challenger", "Champion"], areas)
    print()
    costs = [
        (
            side.capitalize(),
            *(result[side][key] for key in ("model", "file_bytes", "weight_bytes", "ms_per_batch")),
            round(result[side]["molecules_per_s"]),
        )
        for side in _SIDES
    ]
    latency = f"Latency of {result['champion']['batch_size']} (ms)"
    print_table(
        ["", "Model", "File (bytes)", "Weights (bytes)", latency, "Molecules a second"], costs
    )


def _line(name: str, target: dict[str, Any]) -> tuple[Any, ...]:
    interval, verdict = "-", "too few compounds"
    if target["interval"]:
        low, high = target["interval"]
        interval = f"{number(low)} to {number(high)}"
        verdict = "better" if high < 0 else "worse" if low > 0 else "no clear difference"
    return (
        with_unit(name, target["unit"]),
        NAMES[target["metric"]],
        *(target[key] for key in ("n", *_SIDES, "difference")),
        interval,
        "-" if target["change"] is None else f"{target['change']:+z.1%}",
        verdict,
    )
