"""What a profile says is wrong, with the evidence, the most to gain, and the change to make.

Each rule reads the stored report alone. Where it can, it goes by low quantiles, least times and
counts, which other programs on the machine do not sway.
"""

import itertools
from collections.abc import Callable
from typing import Any

Report = dict[str, Any]
# The title, the share of time to gain at most, the evidence and the advice.
Finding = tuple[str, float | None, str, str] | None

_LEAST_STEPS = 3
_MODEL = ("forward", "backward")
# A finding is left out when one of its possible causes was found.
_CAUSES = {
    "starved_loader": {"slow_rank"},
    "dominant_layer": {
        "small_operations",
        "host_syncs",
        "recompiles",
        "slow_rank",
        "too_many_threads",
    },
    "small_operations": {"host_syncs"},
    "growing_memory": {"recompiles"},
    "outside_the_model": {"host_syncs", "recompiles", "slow_rank", "too_many_threads"},
}


def findings_for(report: Report) -> list[dict[str, Any]]:
    """The findings, with the greatest gain first. Growing memory, which has none, leads."""
    if report["steps"] < _LEAST_STEPS:
        return []
    found = {rule.__name__: finding for rule in RULES if (finding := rule(report))}
    kept = [
        {"kind": kind, "title": title, "gain": gain and round(min(gain, 1.0), 4)}
        | {"evidence": evidence, "advice": advice}
        for kind, (title, gain, evidence, advice) in found.items()
        if not _CAUSES.get(kind, set()) & found.keys()
    ]
    return sorted(kept, key=lambda finding: -(finding["gain"] or 2))


def starved_loader(report: Report) -> Finding:
    share, ms, loader = _share(report, "data"), report["phases"]["data"]["avg_ms"], report["loader"]
    if not loader or ms < 0.5:
        return None
    collating = loader["collate_ms"] / report["phases"]["data"]["total_ms"]
    least = 0.07 if collating > 0.75 else 0.15  # Collating is the easiest cost to be rid of.
    # A few interrupted steps are not the loader's fault. Workers, though, deliver in bursts.
    steady = loader["workers"] or share > 0.5 or _quick(report, "data") >= 0.15 * ms
    if share < least or not steady:
        return None
    evidence = (
        f"Each step waits {ms:.2f} ms of its {report['avg_step_ms']:.2f} ms for the DataLoader"
    )
    if loader["workers"]:
        evidence += f", which has num_workers={loader['workers']}."
        advice = (
            "Raise num_workers if cores are free, and set persistent_workers=True. Do the work of "
            "__getitem__ and collate_fn once, before the loop, wherever it is not random."
        )
    elif collating > 0.5:
        evidence += f". {collating:.0%} of that is collate_fn, which joins samples into a batch."
        advice = (
            "Collate the batches once and reuse them, or keep the data in a few large tensors and "
            "cut batches from those. If cores are free, num_workers=2 does it beside the step."
        )
    else:
        evidence += f". {1 - collating:.0%} of that is fetching samples, with no workers."
        advice = (
            "Pass num_workers=2 or more and persistent_workers=True to the DataLoader, or do the "
            "work of __getitem__ once, before the loop."
        )
    return "The model waits for its data", share, evidence, advice


def dominant_layer(report: Report) -> Finding:
    rows = sorted(report["per_layer"], key=lambda row: -row["least_ms"])
    if len(rows) < 3 or rows[0]["least_ms"] < max(
        0.4 * _quick(report), 4 * rows[1]["least_ms"], 0.5
    ):
        return None
    top = rows[0]
    if top["has_weights"] and sum(row["has_weights"] for row in rows) < 3:
        return None  # The larger of two layers is simply the model.
    forward, backward = (top[key] / report["steps"] for key in ("fwd_ms", "bwd_ms"))
    return (
        f"One layer takes most of the step: {top['layer']}",
        min((forward + backward) / report["avg_step_ms"], _share(report, *_MODEL)),
        f"{top['layer']} ({top['class']}) takes {forward:.2f} ms forward and {backward:.2f} ms "
        f"backward in its own code, {top['least_ms'] / max(rows[1]['least_ms'], 1e-3):,.0f} times "
        f"as long as the next module, {rows[1]['layer']}.",
        "Make it narrower, factor it into two thin layers, or give it less input, and check the "
        "accuracy. If it is your own code, trace it with TrainingProfiler to see its operators.",
    )


def small_operations(report: Report) -> Finding:
    count = report["probe"]["forward_operations"] if report["probe"] else 0
    if count < 200 or _share(report, *_MODEL) < 0.4:
        return None
    each_us = 1e3 * _unhindered(report, "forward") / report["passes_per_step"] / count
    if each_us > 20:
        return None
    lines = ", ".join(f"{at['place']} ({at['count']:,})" for at in report["probe"]["busiest_lines"])
    return (
        "Too many small operations",
        _share(report, *_MODEL),
        f"A forward pass runs {count:,} tensor operations of {each_us:.1f} µs each, which is "
        f"little more than the cost of calling one. Most come from {lines}.",
        "Replace Python loops over samples or features by one operation on the whole batch. Or use "
        "larger batches, or torch.compile.",
    )


def host_syncs(report: Report) -> Finding:
    probe, step_ms = report["probe"], report["avg_step_ms"]
    reads = probe["reads"] if probe else []
    on_device = [read for read in reads if read["on_device"]]
    count = sum(read["count"] for read in on_device or reads)
    if on_device:  # One read a step, of the loss, is usual. At best, host and device overlap.
        gain = min(probe["blocked_ms"], max(step_ms - probe["blocked_ms"], 0)) / step_ms
        cost = f"The host waited {probe['blocked_ms']:.2f} ms in them for the device."
        if count < 3 or gain < 0.1:
            return None
    else:  # A read, with the indexing that goes with it, takes a few microseconds.
        if count < 100 or count * 3e-3 < 0.1 * _unhindered(report):
            return None
        gain = _share(report, *{read["phase"] for read in reads if read["count"] >= count / 10})
        cost = "Each is a Python call here, and on an accelerator would wait for the device too."
    top = (on_device or reads)[0]
    return (
        "Values are read back one at a time",
        gain,
        f"A step reads {count:,} values from tensors, with .item(), float(), `if tensor` or the "
        f"like; {top['count']:,} of them at {top['place']}. {cost}",
        "Compute metrics and conditions as tensors, and read one value every so many steps.",
    )


def too_many_threads(report: Report) -> Finding:
    threads, cores, busy = (report["threads"][key] for key in ("torch", "cores", "busy"))
    if threads <= cores or busy < 0.1 or report["device"] != "cpu":
        return None
    return (
        "More threads than cores",
        _share(report, *_MODEL, "opt"),
        f"PyTorch runs {threads} threads, and this process has cores for {cores}. Each parallel "
        "operation waits for threads that have no core.",
        f"Call torch.set_num_threads({cores}), or set OMP_NUM_THREADS={cores}.",
    )


def recompiles(report: Report) -> Finding:
    again = report["recompiles"]
    # A new shape, and evaluation with two shapes, make three in a healthy loop.
    if not again or again["count"] < 4:
        return None
    loop_ms = report["total_ms"] + (report["validation"] or {"total_ms": 0})["total_ms"]
    if again["total_ms"] < 0.05 * loop_ms:
        return None
    return (
        "torch.compile compiles again and again",
        again["total_ms"] / loop_ms,
        f"{again['function']} ({again['place']}) was compiled {again['count']} more times, and "
        f"recompiling took {again['total_ms'] / 1e3:.2f} s. The last reason: {again['reason']}",
        "Pad inputs to one shape or pass dynamic=True, and pass numbers that change as tensors. "
        "TORCH_LOGS=recompiles prints every reason.",
    )


def growing_memory(report: Report) -> Finding:
    held = report["series"]["memory_mb"]
    if len(held) < 12:
        return None
    # Caches fill early and then stay, so the first quarter is left out, and growth must go on.
    quarter = len(held) // 4
    floors = [min(held[-quarter * back :][:quarter]) for back in (3, 2, 1)] + [min(held[-2:])]
    rises = [after - before for before, after in itertools.pairwise(floors)]
    if sum(rises) < 40 or min(rises) < 0.4 * max(rises):
        return None
    steps = sum(report["series"]["steps"][-3 * quarter : -2])
    return (
        "Memory grows with every step",
        None,
        f"The process went from {held[0]:,.0f} to {held[-1]:,.0f} MB, and still gains "
        f"{sum(rises) / steps:.3g} MB a step.",
        "Look for a list or a sum that keeps tensors, and with them their graphs. Keep loss.item() "
        "or a small detached summary instead.",
    )


def slow_rank(report: Report) -> Finding:
    ranks = [rank for rank in report["ranks"] if rank["steps"] >= _LEAST_STEPS]
    ranks.sort(key=lambda rank: sum(rank["median_own_ms"].values()))
    if len(ranks) < 2:
        return None
    fast, slow = ranks[0], ranks[-1]
    lags = {phase: ms - fast["median_own_ms"][phase] for phase, ms in slow["median_own_ms"].items()}
    lag, phase = sum(lags.values()), max(lags, key=lags.__getitem__)
    if lag < 0.2 * report["step_ms"]["p50"] or lag < 0.5:
        return None
    gain = max(lag, fast["avg_wait_ms"]) / report["avg_step_ms"]
    if phase == "forward":  # More work in forward means more in backward too.
        gain = max(gain, lag / sum(slow["median_own_ms"].values()))
    return (
        f"Rank {slow['rank']} holds up the others",
        gain,
        f"Rank {slow['rank']} comes to backward {lag:.2f} ms after rank {fast['rank']}. Its "
        f"{phase} phase takes {slow['median_own_ms'][phase]:.2f} ms against "
        f"{fast['median_own_ms'][phase]:.2f} ms.",
        "Give every rank the same work: batches of equal cost, and no logging or loading that one "
        "rank does alone. If they have it, check that rank's cores, disk and device.",
    )


def outside_the_model(report: Report) -> Finding:
    share, ms = _share(report, "other", "h2d"), _quick(report, "other", "h2d")
    if share < 0.3 or ms < max(0.25 * _quick(report), 1):
        return None
    phase = max(("other", "h2d"), key=lambda name: _share(report, name))
    where = {
        "other": "after the optimiser or before the model: logging, metrics, a framework's "
        "callbacks, or batches made without a DataLoader",
        "h2d": "between the batch's arrival and the model: the copy to the device, and what the "
        "script does beside it",
    }
    return (
        "Much of the step is outside the model",
        share,
        f"{report['phases'][phase]['avg_ms']:.2f} ms of each step goes by {where[phase]}.",
        "Log and evaluate less often, and prepare batches in a DataLoader's workers, with "
        "pin_memory=True for a GPU.",
    )


def _share(report: Report, *phases: str) -> float:
    return sum(report["phases"][phase]["pct"] for phase in phases) / 100


def _quick(report: Report, *phases: str) -> float:
    """The milliseconds of these phases, or of all, in a quick step: the lowest decile."""
    columns = report["series"]["ms"]
    times = sorted(map(sum, zip(*(columns[phase] for phase in phases or columns), strict=True)))
    return times[len(times) // 10]


def _unhindered(report: Report, *phases: str) -> float:
    """What they would take with a core to themselves."""
    mean = _share(report, *phases or report["phases"]) * report["avg_step_ms"]
    return min(_quick(report, *phases), mean * (1 - report["threads"]["queued"]))


# A rule's name is the `kind` in stored profiles, so it must not change.
RULES: tuple[Callable[[Report], Finding], ...] = (
    *(starved_loader, dominant_layer, small_operations, host_syncs, too_many_threads),
    *(recompiles, growing_memory, slow_rank, outside_the_model),
)
