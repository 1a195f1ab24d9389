"""What surrounds the loop: its threads and cores, and what `torch.compile` has done."""

import os
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch


def usable_cores() -> int:
    """This process's share of the cores, within its affinity and its container's quota."""
    everything = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else everything
    shared = float(everything)
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            words = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in names).split()
            if int(words[0]) > 0:
                shared = min(shared, int(words[0]) / int(words[1]))
        except (OSError, ValueError):  # There is no such file, or no quota.
            continue
    return max(min(allowed, round(shared) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))), 1)


class CoreUse:
    """How this thread and the others have fared for cores since this was made."""

    def __init__(self) -> None:
        self._threads, self._start = torch.get_num_threads(), _clocks()

    def report(self) -> dict[str, float]:
        wall, others, queued = (
            now - then for now, then in zip(_clocks(), self._start, strict=True)
        )
        return {
            "torch": self._threads,
            "cores": usable_cores(),
            "busy": round(max(others / wall, 0.0), 3),
            "queued": round(min(max(queued / wall, 0.0), 0.99), 3),
        }


def _clocks() -> tuple[float, float, float]:
    """Seconds: of wall time, of other threads' CPU, and that this one waited for a core."""
    try:
        queued = int(Path("/proc/thread-self/schedstat").read_text().split()[1]) / 1e9
    except OSError:  # Only Linux tells.
        queued = 0.0
    return time.perf_counter(), time.process_time() - time.thread_time(), queued


def compilations() -> list[Any]:
    """PyTorch's own records of its latest compilations."""
    records = getattr(sys.modules.get("torch._dynamo.utils"), "get_compilation_metrics", list)
    return records()


def recompiles(since: float) -> dict[str, Any] | None:
    """The function that was compiled again most often since that time of day."""
    by_function = defaultdict(list)
    for record in compilations():
        if getattr(record, "recompile_reason", None) and (record.start_time or 0) >= since:
            by_function[record.co_name, record.co_filename, record.co_firstlineno].append(record)
    if not by_function:
        return None
    (name, file, line), records = max(by_function.items(), key=lambda item: len(item[1]))
    seconds = (r.entire_frame_compile_time_s or 0 for some in by_function.values() for r in some)
    return {
        "function": name,
        "place": f"{os.path.basename(file or '')}:{line}",
        "count": len(records),
        "total_ms": round(1e3 * sum(seconds), 3),
        "reason": records[-1].recompile_reason.splitlines()[0].partition("  #")[0][:200],
    }
