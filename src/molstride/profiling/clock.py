"""One stopwatch, on the host or on a CUDA device."""

import warnings
from collections import deque
from collections.abc import MutableSequence
from typing import Any, Self

from molstride.errors import MolstrideError
from molstride.profiling.spans import PerThread
from molstride.profiling.timeline import HOST, Timeline, accelerators, timeline_for


class Gpu:
    """What the `gpu` clocks of one timer share. It is looked for, and missed, only once."""

    def __init__(self, barrier: bool) -> None:
        self._barrier = barrier
        self._timeline: Timeline | None = None

    def timeline(self) -> Timeline:
        if self._timeline is None:
            self._timeline = timeline_for("cuda" if "cuda" in accelerators() else "cpu")
            if self._timeline is HOST:
                message = "gpu=True, but there is no CUDA device. Timing on the host instead."
                warnings.warn(message, RuntimeWarning, stacklevel=3)
        return self._timeline

    def wait_for_ranks(self) -> None:
        import torch.distributed as dist

        if self._barrier and dist.is_available() and dist.is_initialized():
            dist.barrier()

    def settle(self) -> None:
        if self._timeline is not None:
            self._timeline.settle()


class _Entry:
    """`store[name]`, looked up each time, because its owner may replace or delete that list."""

    def __init__(self, store: dict[Any, Any], name: str | None) -> None:
        self._store, self._name = store, name

    def append(self, seconds: float) -> None:
        self._store.setdefault(self._name, []).append(seconds)


class Clock:
    """A stopwatch for `with`, or for `start()` and `stop()`. It may be nested in itself.

    Each time is appended to `store` if that is a list, or to `store[name]` if it is a dict.
    """

    def __init__(
        self,
        name: str | None = None,
        store: dict[Any, Any] | MutableSequence[float] | None = None,
        gpu: bool = False,
        ignore: bool = False,
    ) -> None:
        times = store.setdefault(name, []) if isinstance(store, dict) else store
        if store is not None and not hasattr(times, "append"):
            raise MolstrideError("A clock's store is a list, or a dict of lists.")
        self.name, self.store = name, store
        self._times: Any = deque(maxlen=0) if times is None else times
        if isinstance(store, dict):
            self._times = _Entry(store, name)
        self._duration: float | None = None
        self._device = Gpu(barrier=True)
        # The caller may look into their own store at any moment, so it cannot be filled later.
        self._read_at_once = store is not None
        self._gpu = self._ignore = False
        self._restart()
        self.ignore, self.gpu = ignore, gpu

    @property
    def ignore(self) -> bool:
        return self._ignore

    @ignore.setter
    def ignore(self, ignore: bool) -> None:
        if bool(ignore) != self._ignore:
            self._ignore = bool(ignore)
            self._restart()

    @property
    def gpu(self) -> bool:
        return self._gpu

    @gpu.setter
    def gpu(self, gpu: bool) -> None:
        if bool(gpu) != self._gpu:
            self._gpu = bool(gpu)
            self._restart()

    @property
    def duration(self) -> float | None:
        """The last time in seconds, or None before the first."""
        self._timeline.settle()
        return self._duration

    def __enter__(self) -> Self:
        if self._ignore:
            return self
        if self._gpu:
            self._device.wait_for_ranks()
        mark = self._mark  # Calling a local is faster than calling an attribute.
        self._thread.stack.append(mark())
        return self

    start = __enter__

    def __exit__(self, kind: object = None, error: object = None, trace: object = None) -> None:
        if self._ignore:
            return
        mark = self._mark
        end = mark()
        starts = self._thread.stack
        if not starts:
            return  # It was switched on inside the block.
        if self._gpu:
            self._timeline.measure(starts.pop(), end, self._record)
            if self._read_at_once:
                self._timeline.settle()
        else:
            self._duration = seconds = end - starts.pop()
            self._times.append(seconds)

    def stop(self) -> Self:
        if not self._ignore and not self._thread.stack:
            label = "The clock" if self.name is None else f"The clock {self.name!r}"
            raise MolstrideError(
                f"{label} is not running. Call start() before stop(), on the same thread."
            )
        self.__exit__()
        return self

    def __repr__(self) -> str:
        settings = f"name={self.name!r}, gpu={self.gpu}, ignore={self.ignore}"
        return f"Clock({settings}, duration={self.duration})"

    def _restart(self) -> None:
        """Drop what is running, since its start was taken under other settings."""
        self._device.settle()
        self._timeline = self._device.timeline() if self._gpu and not self._ignore else HOST
        self._mark = self._timeline.mark
        self._thread = PerThread()

    def _record(self, seconds: float) -> None:
        self._duration = seconds
        self._times.append(seconds)
