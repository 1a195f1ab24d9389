"""`timeit`, and the timer that it uses by default."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from molstride.errors import MolstrideError
from molstride.profiling.timer import Timer

Function = TypeVar("Function", bound=Callable[..., Any])

_global_timer = Timer()


def get_global_timer() -> Timer:
    return _global_timer


def set_global_timer(timer: Timer) -> None:
    global _global_timer
    if not isinstance(timer, Timer):
        raise MolstrideError(f"The global timer is a Timer, not {type(timer).__name__}.")
    _global_timer = timer


def reset_global_timer() -> None:
    set_global_timer(Timer())


def timeit(
    name: str | None = None, gpu: bool = False, timer: Timer | None = None
) -> Callable[[Function], Function]:
    """Time each call of a function, by default under its name and on the current global timer."""
    if callable(name):  # Used as `@timeit`, without brackets.
        return timeit()(name)

    def decorate(function: Function) -> Function:
        label = getattr(function, "__name__", type(function).__name__) if name is None else name
        lazy = inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction
        if any(is_lazy(function) for is_lazy in lazy):
            raise MolstrideError(
                f"A call of {label} returns before its work is done, so timeit would measure "
                "nothing. Put a clock around the loop or the await that runs it."
            )

        @functools.wraps(function)
        def timed(*args: Any, **kwargs: Any) -> Any:
            owner = timer or _global_timer
            # Not the timer's own setting: a `gpu` clock that nobody asked for waits at a barrier.
            with owner.clock(label, gpu=None if label in owner.clocks and not gpu else gpu):
                return function(*args, **kwargs)

        return cast(Function, timed)

    return decorate
