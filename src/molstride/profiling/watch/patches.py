"""Wrapping PyTorch's functions so that it can be undone, and `torch.compile` does not notice."""

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch


def patch(undo: ExitStack, owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
    """Put `wrap(original)` in the place of `owner.name`, if there is one, until `undo` closes."""
    original = getattr(owner, name, None)
    if original is None:
        return
    wrapper = never_compiled(functools.wraps(original)(wrap(original)))
    setattr(owner, name, wrapper)

    @undo.callback
    def unwrap() -> None:
        # If the script has wrapped our wrapper since, ours stays, and does nothing.
        if getattr(owner, name) is wrapper:
            setattr(owner, name, original)


def never_compiled(function: Any, nor_its_calls: bool = False) -> Any:
    """After a break in its graph, `torch.compile` takes up every function that is called."""
    frames: Any = torch._C._dynamo.eval_frame
    if hasattr(frames, "set_code_exec_strategy"):
        actions = frames._FrameAction
        inner = actions.SKIP if nor_its_calls else actions.DEFAULT
        strategy = frames._FrameExecStrategy(actions.SKIP, inner)
        frames.set_code_exec_strategy(function.__code__, strategy)
    else:
        frames.skip_code(function.__code__)
    return function
