"""Two profiles side by side, with the differences that noise could explain told apart."""

import math
import statistics
from typing import Any

from molstride.profiling.stored import BUSY

Report = dict[str, Any]
# Milliseconds a step, and their standard error, which is None with nothing to tell it from.
Estimate = tuple[float, float | None]

# Two runs of one program differ by this much for reasons that neither run can see.
_BETWEEN_RUNS = 0.03
_LEAST_SHARE_OF_STEP = 0.005
_BLOCKS = 10
# Student's t for 95% at the nine degrees of freedom of those blocks.
_ERRORS = 2.26
# And for 2, 3, ... 10 values, since a short run has fewer blocks, and fewer samples of modules.
_ERRORS_OF_FEW = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, _ERRORS)


def diff_profiles(before: Report, after: Report, fail_above: float | None = None) -> Report:
    """The step, each phase and each module. `failed`: slower beyond both noise and `fail_above`."""
    least = _LEAST_SHARE_OF_STEP * before["avg_step_ms"]
    step = _row(_step(before), _step(after), 0.0)
    result: Report = {"step": step}
    for key, estimates in (("phases", _phases), ("modules", _modules)):
        old, new = estimates(before), estimates(after)
        names = old | new if old and new else {}
        result[key] = {name: _row(old.get(name), new.get(name), least) for name in names}
    above = fail_above is not None and step["change"] > fail_above
    return result | {
        "fail_above": fail_above,
        "failed": above and step["verdict"] != "noise",
        "notes": _notes(before, after, unsure=above and step["verdict"] == "noise"),
    }


def _row(before: Estimate | None, after: Estimate | None, least: float) -> dict[str, Any]:
    row: dict[str, Any] = {"before_ms": before and before[0], "after_ms": after and after[0]}
    if before is None or after is None:
        return row | {"change": None, "noise_ms": None, "verdict": "new" if after else "gone"}
    (old, old_error), (new, new_error) = before, after
    row["change"] = new / old - 1 if old else None
    if old_error is None or new_error is None:
        return row | {"noise_ms": None, "verdict": "unknown"}
    noise = max(_ERRORS * math.hypot(old_error, new_error), _BETWEEN_RUNS * old, least)
    verdict = "noise" if abs(new - old) <= noise else "slower" if new > old else "faster"
    return row | {"noise_ms": noise, "verdict": verdict}


def _step(report: Report) -> Estimate:
    if series := report.get("series"):
        totals = list(map(math.fsum, zip(*series["ms"].values(), strict=True)))
        return report["avg_step_ms"], _error(totals)
    std = report["step_ms"]["std"]
    return report["avg_step_ms"], None if std is None else std / math.sqrt(
        min(report["steps"], 100)
    )


def _phases(report: Report) -> dict[str, Estimate]:
    columns = (report.get("series") or {}).get("ms", {})
    return {
        name: (ms, _error(columns[name]) if name in columns else _part_of_step(report, ms))
        for name, ms in ((name, phase["avg_ms"]) for name, phase in report["phases"].items())
    }


def _modules(report: Report) -> dict[str, Estimate]:
    samples = (report.get("sampling") or report)["steps"]
    estimates = {}
    for row in report["per_layer"]:
        ms, std = (row["fwd_ms"] + row["bwd_ms"]) / report["steps"], row.get("std_ms")
        error = _part_of_step(report, ms, samples) if std is None else _of_mean(std, samples)
        estimates[str(row["layer"])] = ms, error
    return estimates


def _error(times: list[float]) -> float | None:
    """From the means of a few long blocks, because neighbouring steps share their disturbances."""
    blocks = min(len(times), _BLOCKS)
    if blocks < 2:
        return None
    cuts = [len(times) * block // blocks for block in range(blocks + 1)]
    means = [statistics.fmean(times[cuts[i] : cuts[i + 1]]) for i in range(blocks)]
    return _of_mean(statistics.stdev(means), blocks)


def _of_mean(std: float, values: int) -> float | None:
    """The standard error of a mean, widened where the values are few."""
    if values < 2:
        return None
    return std / math.sqrt(values) * _ERRORS_OF_FEW[min(values, _BLOCKS) - 2] / _ERRORS


def _part_of_step(report: Report, ms: float, samples: int = 100) -> float | None:
    """The error of a part with no spread of its own: it takes its share of the step's variance."""
    std = report["step_ms"]["std"]
    if std is None:
        return None
    return std * math.sqrt(max(ms, 0) / report["avg_step_ms"] / min(samples, report["steps"]))


def _notes(before: Report, after: Report, unsure: bool) -> list[str]:
    notes = []
    if unsure:
        notes.append("The step is above the limit, but within the noise. Profile more steps.")
    if min(before["steps"], after["steps"]) < 2:
        notes.append("One step cannot tell a change from noise. Profile more steps.")
    kinds = [report.get("kind", "training") for report in (before, after)]
    if kinds[0] != kinds[1]:
        notes.append(f"The first profile is of {kinds[0]}, and the second of {kinds[1]}.")
    rates = [(report.get("throughput") or {}).get("samples_per_s") for report in (before, after)]
    if rates[0] and rates[1]:
        rows = rates[0] * before["avg_step_ms"] / 1e3, rates[1] * after["avg_step_ms"] / 1e3
        if abs(rows[1] / rows[0] - 1) > 0.05:
            notes.append(
                f"A step went from {rows[0]:,.0f} to {rows[1]:,.0f} samples, and throughput from "
                f"{rates[0]:,.0f} to {rates[1]:,.0f} a second."
            )
    queued = [(report.get("threads") or {}).get("queued") or 0 for report in (before, after)]
    if max(queued) >= BUSY:
        notes.append(
            f"The cores were busy: the loops waited for one {queued[0]:.0%} and {queued[1]:.0%} "
            "of the time, which counts in their steps."
        )
    if bool(before["per_layer"]) != bool(after["per_layer"]):
        notes.append("Only one of the profiles has times for modules.")
    return notes
