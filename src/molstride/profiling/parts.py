"""Each process of a job leaves its part in one folder, and the parts become one profile."""

import json
import os
import statistics
import time
from pathlib import Path
from typing import Any

from molstride.io.atomic import write_text

# The environment variable through which `profile run` reaches the processes that it starts.
SETTINGS = "MOLSTRIDE_PROFILE_SETTINGS"
_SECONDS_FOR_OTHER_RANKS = 15
Report = dict[str, Any]


def write_part(folder: Path, report: Report) -> None:
    """On one line: with indents, Python would leave its fast encoder, and the loop is waiting."""
    write_text(folder / f"{report['process']['rank']}-{os.getpid()}.json", json.dumps(report))


def collect(folder: Path, since: float, ranks: int) -> list[Report]:
    """The longest part of each rank, in order.

    Once the first has finished, it waits a while for the rest, which are at least `ranks` in all.
    """
    deadline = time.monotonic() + _SECONDS_FOR_OTHER_RANKS
    while True:
        found = [json.loads(path.read_bytes()) for path in folder.glob("[0-9]*.json")]
        fresh = [part for part in found if part["process"]["saved_at"] >= since]
        fresh.sort(key=lambda part: (part["kind"] == "training", part["total_ms"]))
        by_rank = {part["process"]["rank"]: part for part in fresh}
        parts = [by_rank[rank] for rank in sorted(by_rank)]
        finished = [part["process"]["finished"] for part in parts]
        if not any(finished[:1]) or sum(finished) >= max(ranks, len(parts)):
            return parts
        if time.monotonic() > deadline:
            return parts
        time.sleep(0.1)


def merge(parts: list[Report]) -> Report:
    """The first rank's report, with a row for each rank under `ranks`."""
    rows = [_rank_row(part) for part in parts if part["steps"]]
    least = min((row["avg_step_ms"] - row["avg_own_ms"] for row in rows), default=0.0)
    for row in rows:
        row["avg_wait_ms"] = round(row["avg_step_ms"] - row.pop("avg_own_ms") - least, 6)
    report = {key: value for key, value in parts[0].items() if key != "buffer_sync_ms"}
    del report["process"]
    return report | {"ranks": rows}


def _rank_row(part: Report) -> dict[str, Any]:
    """Ranks wait for each other in backward, in the optimiser, and to share their buffers."""
    sharing = part["buffer_sync_ms"] / part["steps"]
    own = ("data", "h2d", "forward", "other")
    typical = {phase: statistics.median(part["series"]["ms"][phase]) for phase in own}
    typical["forward"] = max(typical["forward"] - sharing, 0.0)
    return {
        "rank": part["process"]["rank"],
        "steps": part["steps"],
        "avg_step_ms": part["avg_step_ms"],
        "avg_own_ms": sum(part["phases"][phase]["avg_ms"] for phase in own) - sharing,
        "median_own_ms": {phase: round(ms, 6) for phase, ms in typical.items()},
        "peak_memory": part["peak_memory"],
    }
