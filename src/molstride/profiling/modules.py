"""Forward and backward time of each module, with no change to the model.

Forward is timed by module hooks. Backward hooks on modules fail on in-place operations and on
inputs that are not plain tensors, so backward is timed on the autograd nodes instead. Autograd
numbers its nodes as it makes them, which tells in whose forward each one was made.
"""

import threading
import warnings
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.hooks import RemovableHandle

from molstride.profiling.hook_tables import keep_out_of_copies
from molstride.profiling.spans import KEY, Sink, Spans
from molstride.profiling.totals import BACKWARD, FORWARD

# PyTorch is removing TorchScript.
_SCRIPTED = getattr(torch.jit, "ScriptModule", ())


class _Calls(threading.local):
    """The forward calls of one thread. From node `firsts[i]` on, `makers[i]` made the nodes."""

    def __init__(self) -> None:
        self.running: list[str] = []
        self.firsts: list[int] = []
        self.makers: list[str | None] = []


class Sample:
    """The hooks of one step, on these named modules."""

    def __init__(
        self,
        modules: list[tuple[str, nn.Module]],
        spans: Spans,
        sink: Sink,
        in_backward_phase: Callable[[], bool],
    ) -> None:
        self._spans, self._sink, self._in_backward_phase = spans, sink, in_backward_phase
        self._calls = _Calls()
        self._next_node = _node_counter()
        self._owners: dict[int, str] = {}
        self._handles: list[RemovableHandle] = []
        fused = _fused(module for _, module in modules)
        self._names = {module: name for name, module in modules if module not in fused}
        for module, name in self._names.items():
            self._handles += [
                module.register_forward_pre_hook(partial(self._enter, name), prepend=True),
                module.register_forward_hook(partial(self._leave, name), always_call=True),
            ]
            whole = _compiled(module)
            self._owners |= {id(weight): name for weight in module.parameters(recurse=whole)}
        ours = {handle.id for handle in self._handles}
        self._tables: list[Any] = [
            table()
            for handle in self._handles
            for table in (handle.hooks_dict_ref, *handle.extra_dict_ref)
        ]
        for table in self._tables:
            keep_out_of_copies(ours, table)

    def join(self, module: nn.Module) -> None:
        """Time a call of `module` that began just before it was hooked."""
        if module in self._names:
            self._enter(self._names[module], module, ())

    def unhook(self) -> None:
        for handle in self._handles:
            handle.remove()
        for table in self._tables:
            vars(table).pop("__reduce_ex__", None)

    def _enter(self, name: str, module: nn.Module, args: Any) -> None:
        if torch.compiler.is_compiling():
            return
        stack = self._spans.thread.stack
        if stack and not self._calls.running and not _backward_is_running():
            self._spans.abandon()  # A node raised, and the loop carried on within the step.
        self._calls.running.append(name)
        self._note_maker(name)
        # A forward inside a node is a checkpoint's recomputation, which is a cost of backward.
        self._spans.open((name, *stack[-1][KEY][1:]) if stack else (name, FORWARD, False))

    def _leave(self, name: str, module: nn.Module, args: Any, output: Any) -> None:
        if torch.compiler.is_compiling():
            return
        calls = self._calls
        if calls.running[-1:] != [name]:
            return  # A hook ahead of `_enter` raised.
        self._spans.close(self._sink)
        calls.running.pop()
        self._note_maker(calls.running[-1] if calls.running else None)
        if not calls.running and calls.firsts:
            self._hook_nodes(output)
            calls.firsts.clear()
            calls.makers.clear()

    def _note_maker(self, name: str | None) -> None:
        if self._next_node is not None:
            self._calls.firsts.append(self._next_node())
            self._calls.makers.append(name)

    def _hook_nodes(self, output: Any) -> None:
        """Hook the nodes that lead to `output` and were made by the call that returned it."""
        firsts, makers = self._calls.firsts, self._calls.makers
        if firsts[0] == firsts[-1]:
            return
        waiting: list[Any] = [tensor.grad_fn for tensor in _tensors(output)]
        seen = {None}
        while waiting:
            node = waiting.pop()
            if node in seen:
                continue
            seen.add(node)
            if hasattr(node, "variable"):  # It adds up a leaf's gradient, and has no number.
                name = self._owners.get(id(node.variable))
            else:
                # A node from before the call gives index -1, where the maker is None.
                name = makers[bisect_right(firsts, node._sequence_nr()) - 1]
            if name is not None:
                self._handles += [
                    node.register_prehook(partial(self._enter_node, name)),
                    node.register_hook(self._leave_node),
                ]
                waiting += [before for before, _ in node.next_functions]

    def _enter_node(self, name: str, gradients: Any) -> None:
        self._spans.open((name, BACKWARD, self._in_backward_phase()))

    def _leave_node(self, inputs: Any, outputs: Any) -> None:
        self._spans.close(self._sink)


def _backward_is_running() -> bool:
    task = getattr(torch._C, "_current_graph_task_id", None)
    return task is None or task() != -1


def _node_counter() -> Any:
    """The function that gives the next autograd node's number. It is private to PyTorch."""
    counter = getattr(torch._C._autograd, "_get_sequence_nr", None)
    if counter is None or not hasattr(torch.autograd.graph.Node, "_sequence_nr"):
        warnings.warn(
            "This PyTorch does not number its autograd nodes, so modules get forward times only "
            "and all of backward is unattributed.",
            RuntimeWarning,
            stacklevel=1,
        )
        return None
    return counter


def hookable(model: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """Each module once, by name. Scripted ones take no hooks; compiled ones count as a whole."""
    hidden: set[nn.Module] = set()
    for name, module in model.named_modules():
        if module in hidden or isinstance(module, _SCRIPTED):
            continue
        if _compiled(module):
            hidden.update(module.modules())
        if module._compiled_call_impl is None:  # After `.compile()`, hooks would be compiled too.
            yield name or f"({type(model).__name__})", module


def _compiled(module: nn.Module) -> bool:
    return (
        hasattr(module, "_orig_mod")
        or hasattr(getattr(module, "forward", None), "_torchdynamo_orig_callable")
        or module._compiled_call_impl is not None
    )


def _fused(modules: Iterable[nn.Module]) -> set[nn.Module]:
    """Modules that a hook would take off PyTorch's fused path, changing their time and bits."""
    return {
        part
        for module in modules
        if isinstance(module, nn.TransformerEncoderLayer) and not module.training
        for part in module.modules()
    }


def _tensors(output: Any) -> Iterator[torch.Tensor]:
    """The tensors in an output: in containers, and among the attributes of other objects."""
    level, seen = [output], set()
    for _ in range(6):  # Deep enough for a graph's stores, and never the whole heap.
        inside: list[Any] = []
        for item in level:
            if id(item) in seen or isinstance(item, nn.Module | type):
                continue
            seen.add(id(item))
            if isinstance(item, torch.Tensor):
                yield item
            elif isinstance(item, Mapping):
                inside += item.values()
            elif isinstance(item, list | tuple | set):
                inside += item
            else:
                inside += getattr(item, "__dict__", {}).values()
                inside += [getattr(item, slot, None) for slot in getattr(item, "__slots__", ())]
        level = inside
