"""The profile of a script in a screenful of text."""

import textwrap
from pathlib import Path
from typing import Any

from molstride.profiling.stored import BUSY, PAGE, PROFILE
from molstride.profiling.text_report import format_table

NO_STEPS = (
    "No step was seen, so no profile was written. A step is a call of a torch.nn.Module, a "
    "backward pass or an optimiser's step, on the main thread."
)
_MODULES_SHOWN = 5


def format_summary(report: dict[str, Any], folder: Path) -> str:
    parts = [[headline(report), *notes(report)]]
    if steps := report["steps"]:
        phases = [
            (n, f"{p['avg_ms']:.3f}", f"{p['pct']:.1f}%") for n, p in report["phases"].items()
        ]
        parts.append(format_table([("phase", "ms a step", "share"), *phases]))
        slowest = sorted(report["per_layer"], key=lambda row: -row["fwd_ms"] - row["bwd_ms"])
        modules = [
            (row["layer"], row["class"], *(f"{row[k] / steps:.3f}" for k in ("fwd_ms", "bwd_ms")))
            for row in slowest[:_MODULES_SHOWN]
        ]
        if modules:
            parts.append(format_table([("slowest modules", "class", "fwd ms", "bwd ms"), *modules]))
        parts += [_finding(n, finding) for n, finding in enumerate(report["findings"], 1)]
        parts += [["No findings."]] * (not report["findings"])
    parts.append([f"Wrote {folder / PROFILE} and {folder / PAGE}"])
    return "".join("\n" + "".join(_printable(line) + "\n" for line in part) for part in parts)[:-1]


def headline(report: dict[str, Any]) -> str:
    if not report["steps"]:
        return "The loop ended within its warm-up, so no step was timed. Profile a longer run."
    rate = report["throughput"]["samples_per_s"]
    return (
        f"{report['steps']:,} {report['kind']} steps of {report['avg_step_ms']:,.2f} ms"
        + (f", {rate:,.0f} samples a second" if rate else "")
        + f", peak memory {memory(report)}"
    )


def memory(report: dict[str, Any]) -> str:
    peaks = report["peak_memory"]
    device = f" and {peaks['device_mb']:,.0f} MB on the device" if "device_mb" in peaks else ""
    return f"{peaks['host_mb']:,.0f} MB{device}"


def notes(report: dict[str, Any]) -> list[str]:
    """What a reader must know so as not to misread the figures."""
    run, validation = report["run"], report["validation"]
    lines = []
    if not run["complete"]:
        lines.append("The process was killed. These are the steps up to the last save.")
    elif run["exit_status"]:
        lines.append(f"The script ended with status {run['exit_status']}.")
    elif run["stopped_early"]:
        lines.append("The script was stopped by --steps.")
    if report["steps"] and (queued := report["threads"]["queued"]) >= BUSY:
        lines.append(f"The cores were busy: the loop waited for one {queued:.0%} of the time.")
    if (report["passes_per_step"] or 0) >= 1.5:
        lines.append(f"A step is {report['passes_per_step']:.3g} passes through a model.")
    if validation:
        lines.append(
            f"Not in the steps: {validation['steps']:,} validation passes of "
            f"{validation['avg_step_ms']:,.2f} ms."
        )
    if (between := report["between_epochs_ms"]) > 0.1 * report["total_ms"] > 0:
        lines.append(
            f"Not in the steps: {between / 1e3:,.2f} s between epochs, against "
            f"{report['total_ms'] / 1e3:,.2f} s in the steps."
        )
    if run["world_size"] > 1:
        seen = len(report["ranks"])
        lines.append(
            f"These are the first rank's figures. {seen} of {run['world_size']} ranks reported."
        )
    return lines


def gain(finding: dict[str, Any]) -> str:
    if finding["gain"] is None:
        return "it may end in a crash"
    return f"at most {finding['gain']:.0%} of the time to gain"


def _finding(number: int, finding: dict[str, Any]) -> list[str]:
    lines = [f"{number}. {finding['title']} ({gain(finding)})"]
    for text in (finding["evidence"], f"Change: {finding['advice']}"):
        lines += textwrap.wrap(text, 96, initial_indent="   ", subsequent_indent="   ")
    return lines


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
