"""One run of `torch.profiler`, with the guards that both tracers need."""

import atexit
import gc
import json
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from torch.profiler import ProfilerAction, ProfilerActivity

from molstride.errors import MolstrideError
from molstride.io.atomic import atomic_path
from molstride.profiling.ranks import in_process_group, rank_and_size_of_trace

Schedule = Callable[[int], ProfilerAction]
Save = Callable[[torch.profiler.profile, int], None]
_RECORDING = (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE)
_SECOND = (
    "A torch.profiler is already active in this process, and a second one would crash it. "
    "Finish the first: leave its `with` block, or call its finalize, close or stop."
)
_running: "Tracer | None" = None


class Tracer:
    """Starts when made. `save` gets the profile and the number of each window that ends."""

    def __init__(self, schedule: Schedule, save: Save, **options: Any) -> None:
        global _running
        if _another_is_active():
            raise RuntimeError(_SECOND)
        self.steps = 0
        self.windows = 0
        self.running = True
        self._steps_in_window = 0
        self._save = save
        self._process, self._thread = os.getpid(), threading.get_ident()
        self._profile = torch.profiler.profile(
            schedule=schedule, on_trace_ready=self._window_ended, **options
        )
        if not in_process_group():
            # PyTorch adds this only in a process group, and trace analysers need it always.
            rank, size = rank_and_size_of_trace()
            place = json.dumps({"rank": rank, "world_size": size})
            self._profile.preset_metadata_json("distributedInfo", place)
        with ExitStack() as undo:
            undo.enter_context(_refusing_all_but(self._profile))
            undo.enter_context(self._profile)
            atexit.register(self._stop_at_exit)
            undo.callback(atexit.unregister, self._stop_at_exit)
            self._undo = undo.pop_all()
        _running = self

    def step(self, advance: bool = True) -> None:
        """Count a step of the loop, and with `advance`, take one of the schedule."""
        if not self.running:
            return
        self._claim_thread()
        self.steps += 1
        self._steps_in_window += self._profile.current_action in _RECORDING
        if not advance:
            return
        try:
            with warnings.catch_warnings():
                # Each window is saved before it is cleared.
                warnings.filterwarnings("ignore", ".*Profiler clears events")
                self._profile.step()
        except BaseException:
            self._close()
            raise

    def stop(self) -> None:
        if not self.running:
            return
        self._claim_thread()
        self._close()
        if not self.windows:
            warnings.warn(
                f"No trace was written: the run ended after {self.steps} steps, before "
                "the schedule had recorded one. Run longer, or shorten the wait and the warm-up.",
                RuntimeWarning,
                stacklevel=3,
            )

    def _claim_thread(self) -> None:
        """PyTorch records the thread that began the window, and crashes if another ends it."""
        if self._thread != threading.get_ident() and self._profile.current_action in _RECORDING:
            raise RuntimeError(
                "This trace is being recorded on another thread. Start, step and finish a tracer "
                "on the thread that runs the loop."
            )
        self._thread = threading.get_ident()

    def _stop_at_exit(self) -> None:
        """Python crashes if it exits while a profiler records, and the trace would be lost."""
        if self._process == os.getpid():
            self.stop()

    def _close(self) -> None:
        global _running
        self.running, _running = False, None
        self._undo.close()

    def _window_ended(self, profile: torch.profiler.profile) -> None:
        # A window that opened just as the run ended holds nothing.
        if self._steps_in_window or not self.steps:
            self._steps_in_window = 0
            self.windows += 1
            self._save(profile, self.windows)


def _another_is_active() -> bool:
    if _running or torch.autograd._profiler_enabled():
        return True
    if getattr(torch.autograd.profiler, "_is_profiler_enabled", False):
        return True  # On another thread.
    # One that is still waiting or warming up sets no flag, but has a step open. Releases before
    # 2.13 may keep that step after stopping, so there it proves nothing.
    return torch.__version__ >= "2.13" and any(
        issubclass(type(item), torch.profiler.profile) and getattr(item, "step_rec_fn", None)
        for item in gc.get_objects()
    )


@contextmanager
def _refusing_all_but(ours: torch.profiler.profile) -> Iterator[None]:
    """Make any other profiler raise as it starts. PyTorch has no such check, nor a hook for one."""

    def guarded(original: Callable[..., Any]) -> Callable[..., Any]:
        def start(profile: Any, *args: Any, **kwargs: Any) -> Any:
            if profile is not ours and getattr(profile, "enabled", True):
                raise RuntimeError(_SECOND)
            return original(profile, *args, **kwargs)

        return start

    entrances = (torch.profiler.profile, "start"), (torch.autograd.profiler.profile, "__enter__")
    with ExitStack() as undo:
        for owner, name in entrances:
            original = getattr(owner, name)
            undo.callback(setattr, owner, name, original)
            setattr(owner, name, guarded(original))
        yield


def write_trace(profile: torch.profiler.profile, path: Path) -> None:
    with atomic_path(path) as partial:
        partial.touch()  # The exporter only logs its failures; this raises them.
        profile.export_chrome_trace(str(partial))
        if not partial.exists() or not partial.stat().st_size:
            raise MolstrideError(f"PyTorch could not write the trace {path}. Is the disk full?")


def present_activities() -> list[ProfilerActivity]:
    return [ProfilerActivity.CPU, *([ProfilerActivity.CUDA] if torch.cuda.is_available() else [])]


def rank_label() -> str:
    """What names this process's files or their folder."""
    return f"rank_{rank_and_size_of_trace()[0]}"
