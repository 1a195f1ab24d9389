"""A trace of a few steps, from a loop that calls `step()`."""

import time
import warnings
from pathlib import Path
from typing import Self

import torch

from molstride.errors import MolstrideError
from molstride.profiling.tracer import Tracer, present_activities, rank_label, write_trace


class TrainingProfiler:
    """Start `torch.profiler` at once, and trace `active_steps` steps after `warmup_steps`.

    That cycle runs `repeat_steps` times, or without end if that is 0, and each writes one file.
    After the last, the profiler is released and `step()` does nothing.
    """

    def __init__(
        self,
        enabled: bool = False,
        output_dir: str | Path | None = None,
        warmup_steps: int = 1,
        active_steps: int = 10,
        repeat_steps: int = 1,
    ) -> None:
        if warmup_steps < 0 or active_steps < 1 or repeat_steps < 0:
            raise MolstrideError(
                f"Cannot trace with warmup_steps={warmup_steps}, active_steps={active_steps} and "
                f"repeat_steps={repeat_steps}. Give at least one active step, and none below 0."
            )
        self.enabled = enabled
        self.output_dir = Path("profiling_results/run" if output_dir is None else output_dir)
        self.traces: list[Path] = []
        self._repeats = repeat_steps
        self._tracer: Tracer | None = None
        if enabled:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Profiler won't be using warmup")
                schedule = torch.profiler.schedule(
                    wait=0, warmup=warmup_steps, active=active_steps, repeat=repeat_steps
                )
            self._tracer = Tracer(
                schedule,
                self._save,
                activities=present_activities(),
                record_shapes=True,
                profile_memory=True,
            )

    def step(self) -> None:
        """Call after each batch."""
        if self._tracer is not None:
            self._tracer.step()
            if self._repeats and self._tracer.windows == self._repeats:
                self._tracer.stop()

    def finalize(self) -> None:
        """Write what is still being recorded, and print where the traces are."""
        if self._tracer is not None:
            self._tracer.stop()
            self._tracer = None
            for path in self.traces:
                print(f"Trace written to {path}. Perfetto opens it.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.finalize()

    def _save(self, profile: torch.profiler.profile, window: int) -> None:
        path = self.output_dir / f"{rank_label()}.{time.time_ns()}.pt.trace.json"
        write_trace(profile, path)
        self.traces.append(path)
