"""Tells a `Loop` of PyTorch's calls, through global hooks and a few wrappers.

Nothing here acts while PyTorch traces a model, on another thread, or in a forked worker.
"""

import functools
import time
from contextlib import ExitStack
from threading import get_ident
from typing import Any

import torch
from torch import nn
from torch.compiler import is_dynamo_compiling as is_compiling
from torch.nn.modules import module as torch_module
from torch.optim.optimizer import (
    Optimizer,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.utils.data.dataloader import DataLoader, _BaseDataLoaderIter

from molstride.profiling.hook_tables import keep_out_of_copies
from molstride.profiling.watch.batches import rows_in, time_collating
from molstride.profiling.watch.ledger import BACKWARD, DATA, FORWARD, OPT
from molstride.profiling.watch.loop import CHORE, EXHAUSTED, RESTART, STEPPED, Loop
from molstride.profiling.watch.patches import never_compiled, patch
from molstride.profiling.watch.probe import Probe

# The global table itself: PyTorch's own way in and out of it would cost as much as all the rest.
_BEFORE_ANY_MODULE = torch_module._global_forward_pre_hooks
_is_tracing = torch._C._is_tracing


class Hooks:
    """On PyTorch from when it is made until `remove`."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._thread: int | None = get_ident()
        self._key = -id(self)  # PyTorch's keys are positive.
        self._running: Any = None
        self._undo = undo = ExitStack()
        wrap = functools.partial(patch, undo)
        undo.enter_context(register_optimizer_step_pre_hook(self._before_optimiser))
        undo.enter_context(register_optimizer_step_post_hook(self._after_optimiser))
        for owner, name, event, subject in (
            (DataLoader, "__iter__", RESTART, None),
            (torch.autograd, "backward", BACKWARD, True),
            (torch.autograd, "_engine_run_backward", BACKWARD, False),  # For `autograd.grad`.
            (Optimizer, "zero_grad", CHORE, None),
            (nn.Module, "zero_grad", CHORE, None),
            (torch.optim.lr_scheduler.LRScheduler, "step", CHORE, None),
        ):
            wrap(owner, name, functools.partial(self._timed, event, subject))
        wrap(_BaseDataLoaderIter, "__next__", self._fetching)
        wrap(Optimizer, "__init__", self._making_optimiser)
        wrap(nn.parallel.DistributedDataParallel, "_sync_buffers", self._waiting)
        wrap(torch, "compile", self._compiling)
        wrap(getattr(torch.jit, "_recursive", None), "create_script_module", self._scripting)
        wrap(torch_module, "_has_any_global_hook", _not_counting_ours)
        self._listen()

    def remove(self) -> None:
        self._thread = None
        self._unhook_running()
        _BEFORE_ANY_MODULE.pop(self._key, None)
        self._undo.close()

    def _timed(self, event: str, subject: Any, original: Any) -> Any:
        def timed(*args: Any, **kwargs: Any) -> Any:
            if is_compiling() or get_ident() != self._thread or not self._loop.enter(event):
                return original(*args, **kwargs)
            try:
                return original(*args, **kwargs)
            finally:
                self._loop.leave(event, subject)
                if event is RESTART or subject:
                    self._listen()

        return timed

    def _fetching(self, original: Any) -> Any:
        def fetch(iterator: Any) -> Any:
            if is_compiling() or get_ident() != self._thread or not self._loop.enter(DATA):
                return original(iterator)
            try:
                time_collating(iterator, self._loop)
                batch = original(iterator)
            except BaseException:
                self._loop.leave(EXHAUSTED)
                raise
            else:
                self._loop.leave(DATA, rows_in(batch, iterator))
                return batch
            finally:
                self._listen()

        return fetch

    def _making_optimiser(self, original: Any) -> Any:
        def make(optimiser: Optimizer, *args: Any, **kwargs: Any) -> None:
            original(optimiser, *args, **kwargs)
            self._loop.expect(optimiser)

        return make

    def _waiting(self, original: Any) -> Any:
        def wait(*args: Any, **kwargs: Any) -> None:
            if is_compiling():
                return original(*args, **kwargs)
            start = time.perf_counter()
            original(*args, **kwargs)
            self._loop.lap.waiting += time.perf_counter() - start

        return wait

    def _scripting(self, original: Any) -> Any:
        """TorchScript compiles a module's hooks with it, so a sample must be off the model."""

        def script(*args: Any, **kwargs: Any) -> Any:
            if get_ident() == self._thread:
                self._loop.inspector.stop()
            return original(*args, **kwargs)

        return script

    def _compiling(self, original: Any) -> Any:
        """A compiled function counts as a model, since the modules in it cannot be seen."""

        def compile_(model: Any = None, *args: Any, **kwargs: Any) -> Any:
            compiled = original(model, *args, **kwargs)
            if is_compiling() or model is None or isinstance(compiled, nn.Module | type):
                return compiled

            @functools.wraps(compiled)
            def call(*args: Any, **kwargs: Any) -> Any:
                if is_compiling() or not self._begin_forward(compiled):
                    return compiled(*args, **kwargs)
                try:
                    return compiled(*args, **kwargs)
                finally:
                    self._end_forward()

            return never_compiled(call)

        return compile_

    def _before_module(self, module: nn.Module, args: Any) -> None:
        if is_compiling() or get_ident() != self._thread:
            return
        if _is_tracing():
            self._loop.inspector.stop()
            return
        if not self._begin_forward(module) or self._loop.skim(module):
            return
        # A hook of its own would take this class off its fused path.
        if isinstance(module, nn.TransformerEncoderLayer):
            tables = (
                torch_module._global_forward_hooks,
                torch_module._global_forward_hooks_always_called,
            )
        else:
            tables = module._forward_hooks, module._forward_hooks_always_called
        # Ctrl-C in forward leaves the hook in place, and the script may then save its model.
        shields = [table for table in tables if "__reduce_ex__" not in vars(table)]
        for table in shields:
            keep_out_of_copies((), table)
        tables[0][self._key], tables[1][self._key] = self._after_module, True
        self._running = module, tables, shields

    def _after_module(self, module: nn.Module, args: Any, output: Any) -> None:
        if not is_compiling() and self._running is not None and module is self._running[0]:
            self._unhook_running()
            self._end_forward()

    def _unhook_running(self) -> None:
        if self._running is not None:
            for table in self._running[1]:
                table.pop(self._key, None)
            for table in self._running[2]:
                vars(table).pop("__reduce_ex__", None)
            self._running = None

    def _begin_forward(self, model: Any) -> bool:
        if get_ident() != self._thread or not self._loop.enter(FORWARD, model):
            return False
        # With no global hook, the modules inside keep to PyTorch's fast way of calling them.
        _BEFORE_ANY_MODULE.pop(self._key, None)
        return True

    def _end_forward(self) -> None:
        if self._thread is not None:
            self._loop.leave(FORWARD)
            self._listen()

    def _listen(self) -> None:
        if self._thread is not None and self._loop.inside is None:
            _BEFORE_ANY_MODULE[self._key] = self._before_module

    def _before_optimiser(self, optimiser: Optimizer, args: Any, kwargs: Any) -> None:
        if not is_compiling() and get_ident() == self._thread:
            self._loop.enter(OPT)

    def _after_optimiser(self, optimiser: Optimizer, args: Any, kwargs: Any) -> None:
        if is_compiling() or get_ident() != self._thread:
            return
        if self._loop.inside in (None, FORWARD):
            self._loop.leave(STEPPED, optimiser)
            self._listen()


def _not_counting_ours(original: Any) -> Any:
    """A compiled module warns of global hooks, for a reason that does not apply to ours."""

    def has_any() -> bool:
        tables = (t for name, t in vars(torch_module).items() if name.startswith("_global_"))
        return any(key >= 0 for table in tables if isinstance(table, dict) for key in table)

    return has_any


for _function in (
    *(Hooks._before_module, Hooks._after_module, Hooks._begin_forward, Hooks._end_forward),
    *(Hooks._before_optimiser, Hooks._after_optimiser, Hooks._listen, Loop.enter, Loop.leave),
    *(rows_in, time_collating, Probe.__torch_function__),
):
    never_compiled(_function, nor_its_calls=True)
