"""What `prune`, `quantize`, `export` and `optimize` share: their options, and before and after."""

from typing import Annotated, Any

import typer

from molstride.cli.console import print_json, print_table, printable
from molstride.cli.options import REGISTRY, Flag
from molstride.evaluation.figures import NAMES, with_unit

Output = Annotated[str, typer.Option("-o", "--out", metavar="FILE", help="The file to write.")]
Data = Annotated[
    str | None,
    typer.Option("--data", metavar="DATA", help="Where the run's data is now, if it has moved."),
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Overrides of the configuration."),
]
FLAGS = (*REGISTRY, Flag("--labels", "data.labels", str, "FILE", "Where the run's labels are now."))

_SIZES = {
    "file_bytes": "File (bytes)",
    "weight_bytes": "Weights (bytes)",
    "linear_weights": "Weights in linear layers",
    "zero_weights": "  of which zero",
}


def show(result: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(result)
        return
    if "variants" in result:
        _print_variants(result)
    before, after = result["before"], result["after"]
    rows = [(label, before[key], after[key]) for key, label in _SIZES.items()]
    for part in ("val", "test"):
        for target, errors in (before[part] or {}).items():
            for key, old in errors.items():
                unit = result["units"][target] if key in ("mae", "rmse") else None
                label = with_unit(f"{target}, {part} {NAMES[key]}", unit)
                rows.append((label, old, after[part][target][key]))
    latency = f"Latency of {before['batch_size']} (ms)"
    rows.append((latency, before["ms_per_batch"], after["ms_per_batch"]))
    rates = round(before["molecules_per_s"]), round(after["molecules_per_s"])
    rows.append(("Molecules a second", *rates))
    print_table(["", "Before", "After", "Change"], [(*row, _change(*row[1:])) for row in rows])

    print(f"\n{_verdict(result)} (on one thread, in bulk, without featurising).")
    if result["kernel"]:
        print("The fingerprint kernel is unchanged and counts in all of these figures.", end=" ")
        if result["output"].lower().endswith(".onnx"):
            print("It is outside the ONNX graph, where only molstride runs it.", end=" ")
        print("Train with kernel.enable=false for a network alone.")
    print(f"Saved in {printable(result['output'])}")


def _print_variants(result: dict[str, Any]) -> None:
    def outcome(variant: dict[str, Any]) -> str:
        if variant["name"] == result["chosen"]:
            return "chosen"
        return "" if variant["within_tolerance"] else f"above {100 * result['tolerance']:g}%"

    rows = [
        (v["name"], round(v["molecules_per_s"]), f"{v['change']:+z.1%}", outcome(v))
        for v in result["variants"]
    ]
    print_table(["Variant", "Molecules a second", "Validation error", "Verdict"], rows)
    print()


def _change(old: float, new: float) -> str:
    return f"{new / old - 1:+z.1%}" if new < 100 * old else ""


def _verdict(result: dict[str, Any]) -> str:
    if result["faster"]:
        return f"It is {result['speedup']:.2f} times as fast"
    return "It is not faster, or not by more than the noise"
