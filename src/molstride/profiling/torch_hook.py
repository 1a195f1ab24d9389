"""A trace and operator tables, from a loop that calls hooks at its stages."""

import re
import shutil
import time
import warnings
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import Any, Self

import torch
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, field_validator
from torch.profiler import ProfilerAction, ProfilerActivity

from molstride.errors import MolstrideError
from molstride.io.atomic import atomic_path, write_text
from molstride.profiling.ranks import in_process_group
from molstride.profiling.tracer import Tracer, present_activities, rank_label, write_trace

MOST_STEPS = 100
_STARTING = ("BEFORE_TRAINING", "BEFORE_BATCH", "BEFORE_STEP")
_ADVANCING = ("AFTER_BATCH", "AFTER_STEP")
_OUTPUT = re.compile(r"trace(_\d+)?\.json|[cg]pu_time(_\d+)?\.txt")
_ACTIVITIES = {"cpu": ProfilerActivity.CPU, "cuda": ProfilerActivity.CUDA}


class TorchProfilerHook(BaseModel):
    """Runs `torch.profiler` over one training run or simulation, called as `hook(ctx, stage)`.

    Writes `trace.json`, `cpu_time.txt` and, with CUDA, `gpu_time.txt` to
    `output_dir/rank_N/name/`. A schedule's later windows add `trace_2.json` and so on.
    """

    model_config = ConfigDict(extra="forbid", arbitrary_types_allowed=True)

    output_dir: Path
    activities: tuple[ProfilerActivity, ...] | None = None
    schedule: Callable[[int], Any] | None = None
    record_shapes: bool = True
    profile_memory: bool = True
    with_flops: bool = True
    with_stack: bool = False
    on_trace_ready_path: Path | None = None
    frequency: int = Field(default=1, ge=1)
    name: str = Field(default="torch", min_length=1)
    rank_subdirs: bool = True

    _tracer: Tracer | None = PrivateAttr(default=None)
    _finished: bool = PrivateAttr(default=False)
    _steps: int = PrivateAttr(default=0)

    @field_validator("activities", mode="before")
    @classmethod
    def _read_activities(cls, given: Any) -> Any:
        if given is None:
            return None
        several = [given] if isinstance(given, str | ProfilerActivity) else list(given)
        found = [_ACTIVITIES.get(a.lower()) if isinstance(a, str) else a for a in several]
        if not found or not all(isinstance(activity, ProfilerActivity) for activity in found):
            raise ValueError("give one or more of 'cpu', 'cuda' or a ProfilerActivity")
        return tuple(dict.fromkeys(found))

    @property
    def stage(self) -> None:
        """No single stage: the hook wants to be called at all of them."""
        return None

    def __call__(self, ctx: Any, stage: Enum | str) -> None:
        self._refuse_reuse()
        name = stage if isinstance(stage, str) and not isinstance(stage, Enum) else stage.name
        if name in _STARTING:
            self._start()
        elif name in _ADVANCING and self._tracer is not None:
            self._advance(self._tracer)
        elif name == "AFTER_TRAINING":
            self.close()

    def __enter__(self) -> Self:
        self._refuse_reuse()
        self._start()
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Finish, and write what has been recorded. Closing again does nothing."""
        if self._tracer is not None:
            try:
                self._tracer.stop()
            finally:
                if not self._tracer.running:
                    self._tracer, self._finished = None, True
        elif not self._finished:
            self._finished = True
            warnings.warn(
                "No trace was written: the hook never started. Enter it with `with`, or call it "
                f"at one of {', '.join(_STARTING)}.",
                RuntimeWarning,
                stacklevel=2,
            )

    def _refuse_reuse(self) -> None:
        if self._finished:
            raise RuntimeError("This TorchProfilerHook has finished. Make a new one for each run.")

    def _start(self) -> None:
        if self._tracer is not None:
            return
        activities = self.activities or present_activities()
        if ProfilerActivity.CUDA in activities and not torch.cuda.is_available():
            if len(activities) == 1:
                raise MolstrideError("There is no CUDA device to trace. Add the activity 'cpu'.")
            warnings.warn("There is no CUDA device. Tracing without.", RuntimeWarning, stacklevel=3)
            activities = [a for a in activities if a != ProfilerActivity.CUDA]
        self._tracer = Tracer(
            self.schedule or (lambda step: ProfilerAction.RECORD),
            self._save,
            activities=activities,
            record_shapes=self.record_shapes,
            profile_memory=self.profile_memory,
            with_flops=self.with_flops,
            with_stack=self.with_stack,
        )

    def _advance(self, tracer: Tracer) -> None:
        self._steps += 1
        if self.schedule is None and self._steps == MOST_STEPS:
            tracer.stop()
            warnings.warn(
                f"Tracing stopped after {MOST_STEPS} steps, since each takes memory and disk. "
                "Pass a torch.profiler.schedule to choose which steps to trace.",
                RuntimeWarning,
                stacklevel=3,
            )
        else:
            tracer.step(advance=self._steps % self.frequency == 0)

    def _save(self, profile: torch.profiler.profile, window: int) -> None:
        rank = rank_label()
        subfolder = rank if self.rank_subdirs or in_process_group() else ""
        folder = self.output_dir / subfolder / self.name
        suffix = "" if window == 1 else f"_{window}"
        trace = folder / f"trace{suffix}.json"
        write_trace(profile, trace)
        if window == 1:  # Or an earlier run's windows would pass for this one's.
            for old in list(folder.iterdir()):
                if old != trace and _OUTPUT.fullmatch(old.name):
                    old.unlink()
        averages = profile.key_averages()
        tables = {"cpu": "self_cpu_time_total"}
        if ProfilerActivity.CUDA in profile.activities:
            tables["gpu"] = "self_device_time_total"
        for kind, column in tables.items():
            table = averages.table(sort_by=column, row_limit=-1)
            write_text(folder / f"{kind}_time{suffix}.txt", table)
        if self.on_trace_ready_path is not None:
            # A trace can be exported only once, so TensorBoard gets a copy, named as it expects.
            copy = self.on_trace_ready_path / subfolder / f"{rank}.{time.time_ns()}.pt.trace.json"
            with atomic_path(copy) as partial:
                shutil.copyfile(trace, partial)
