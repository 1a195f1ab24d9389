"""Clocks by name, and statistics of their times."""

import math
from array import array
from collections.abc import Callable, Iterable, Mapping, MutableSequence
from typing import Any

from molstride.profiling.clock import Clock, Gpu
from molstride.profiling.statistics import Moments

Names = str | Iterable[str] | None
Stats = dict[str, dict[str, Any]]


class Timer:
    """A set of clocks by name. It keeps every time, in eight bytes.

    In a process group a `gpu` clock starts at a barrier, unless `barrier` is off.
    """

    def __init__(self, gpu: bool = False, ignore: bool = False, *, barrier: bool = True) -> None:
        self.gpu, self.ignore = gpu, ignore
        self.clocks: dict[str, Clock] = {}
        self._device = Gpu(barrier)

    def clock(self, name: str, ignore: bool | None = None, gpu: bool | None = None) -> Clock:
        """The clock of that name, made if need be. A setting that is given updates it."""
        try:
            clock = self.clocks[name]
        except KeyError:
            clock = self._new_clock(name, ignore, gpu)
        if ignore is not None:
            clock.ignore = ignore
        if gpu is not None:
            clock.gpu = gpu
        return clock

    @property
    def times(self) -> dict[str, MutableSequence[float]]:
        """Each clock's times in seconds."""
        self._device.settle()
        return {name: clock._times for name, clock in list(self.clocks.items())}

    def stats(
        self,
        clock_names: Names = None,
        map_funcs: Mapping[str, Callable[[float], float]] | None = None,
    ) -> Stats:
        """`{name: {"mean", "std", "n"}}` of the clocks that have run. One time has a NaN `std`."""
        wanted = self._names(clock_names)
        stats = {}
        for name, times in self.times.items():
            if name in wanted and times:
                moments = Moments()
                for value in map((map_funcs or {}).get(name, float), times):
                    moments.add(float(value))
                std = moments.std if moments.n > 1 else math.nan
                stats[name] = {"mean": moments.mean, "std": std, "n": moments.n}
        return stats

    def display(
        self,
        clock_names: Names = None,
        precision: int = 3,
        sort_keys_func: Callable[[str], Any] | None = None,
        stats: Stats | None = None,
    ) -> str:
        """Aligned lines of `NAME : MEAN ± STD (n=COUNT)`, from `stats` if that is given."""
        stats = self.stats() if stats is None else stats
        wanted = stats if clock_names is None else self._names(clock_names)
        names = [name for name in stats if name in wanted]
        if sort_keys_func is not None:
            names.sort(key=sort_keys_func)
        rows = [
            (str(name), f"{mean:.{precision}f}", f"{std:.{precision}f}" if n > 1 else "", str(n))
            for name in names
            for mean, std, n in [(stats[name]["mean"], stats[name]["std"], stats[name]["n"])]
        ]
        wide = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            f"{name:<{wide[0]}} : {mean:>{wide[1]}} {'±' if std else ' '} "
            f"{std.rjust(wide[2] or wide[1])} (n={n:>{wide[3]}})"
            for name, mean, std, n in rows
        )

    def disable(self, clock_names: Names = None) -> None:
        """Stop recording those clocks, or all of them. That holds for ones made later too."""
        if clock_names is None:
            self.ignore = True
        for name in self._names(clock_names):
            self.clock(name, ignore=True)

    def reset(self, keys: Names = None) -> None:
        """Delete those clocks with their times, or all of them."""
        for name in self._names(keys):
            self.clocks.pop(name, None)

    def __repr__(self) -> str:
        counts = {name: len(times) for name, times in self.times.items()}
        return f"Timer(gpu={self.gpu}, ignore={self.ignore}, times={counts})"

    def _names(self, names: Names) -> list[str]:
        return [names] if isinstance(names, str) else list(self.clocks if names is None else names)

    def _new_clock(self, name: str, ignore: bool | None, gpu: bool | None) -> Clock:
        clock = Clock(name, array("d"), ignore=self.ignore if ignore is None else ignore)
        clock._device, clock._read_at_once = self._device, False
        clock.gpu = self.gpu if gpu is None else gpu
        return self.clocks.setdefault(name, clock)  # Another thread may have been faster.
