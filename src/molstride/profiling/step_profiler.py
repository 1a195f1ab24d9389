"""Split the steps of a loop into phases, layers and operations."""

import json
import math
import operator
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Self

from molstride.errors import MolstrideError, listing
from molstride.profiling.spans import KEY, Block, Off, Spans
from molstride.profiling.text_report import format_report
from molstride.profiling.timeline import timeline_for
from molstride.profiling.totals import BACKWARD, FORWARD, Name, Totals

if TYPE_CHECKING:
    from torch import nn

    from molstride.profiling.attachment import Attachment, Sampler

PHASES = (
    *("embed", "h2d", "forward", "norm_lm", "loss", "grad_h2d"),
    *("lm_bwd", "norm_bwd", "blk_bwd", "embed_bwd", "opt"),
)
_OFF = Off()


class StepProfiler:
    """Times each step of a loop and the phases, layers and operations inside it.

    The first `warmup_steps` steps are reported apart. With a CUDA or MPS `device`, times come
    from device events that are read later. Every `report_interval` steps the report is printed.
    """

    def __init__(
        self,
        enabled: bool = True,
        report_interval: int = 0,
        *,
        warmup_steps: int = 0,
        device: Any = None,
    ) -> None:
        if report_interval < 0 or warmup_steps < 0:
            raise MolstrideError(
                f"report_interval is {report_interval} and warmup_steps is {warmup_steps}. "
                "Give 0 or more for each."
            )
        self.report_interval = report_interval
        self._enabled = enabled
        self._timeline = timeline_for(device if enabled else None)
        # Three stacks, because a layer's time is still its phase's, and an operation's its layer's.
        self._phases, self._layers, self._ops = (Spans(self._timeline) for _ in range(3))
        self._totals = Totals(warmup_steps)
        self._blocks: dict[Name, Any] = {}
        self._steps = [
            _Step(self._phases, self._totals, sampled, self._after_step)
            for sampled in (False, True)
        ]
        self._finished = 0
        self._sampler: Sampler | None = None
        self._lock = threading.Lock()

    @classmethod
    def disabled(cls) -> Self:
        return cls(enabled=False)

    def is_enabled(self) -> bool:
        return self._enabled

    @property
    def warmup_steps(self) -> int:
        return self._totals.warmup_steps

    def step_count(self) -> int:
        """The steps finished so far, those of the warm-up included."""
        return self._finished

    def step(self) -> AbstractContextManager[None]:
        """One step, as a `with` block."""
        return _StepBracket(self) if self._enabled else _OFF

    def begin_step(self) -> None:
        """Begin a step. One that an exception or a `continue` left open is finished first."""
        if not self._enabled:
            return
        if self._open_step():
            self.finish_step()
        sampled = False
        if self._sampler is not None and self._finished >= self.warmup_steps:
            stack = self._phases.thread.stack  # On CUDA, backward's hooks run on another thread.
            with self._lock:
                sampled = self._sampler.begin_step(
                    self._finished == 0, lambda: bool(stack) and stack[-1][KEY].name == "backward"
                )
        self._steps[sampled].__enter__()

    def finish_step(self) -> None:
        """End the step, and any phase that is still open inside it."""
        if not self._enabled:
            return
        step = self._open_step()
        if step is None:
            raise MolstrideError("No step is open. Call begin_step first, and do not nest steps.")
        step.__exit__()

    def _after_step(self, sampled: bool) -> None:
        self._layers.abandon()
        self._ops.abandon()
        with self._lock:
            if sampled and self._sampler is not None:
                self._sampler.finish_step()
            self._finished = finished = self._finished + 1
        if finished == self.warmup_steps:
            self._timeline.settle()  # Or it would later wipe times that were measured elsewhere.
        if self.report_interval and finished % self.report_interval == 0:
            self.print_report()

    def phase(self, name: Name) -> AbstractContextManager[None]:
        """A phase as a `with` block, by any name or by its index among the standard phases."""
        try:
            return self._blocks[name]
        except KeyError:
            block = self._totals.phase(_phase_name(name), self._phases) if self._enabled else _OFF
            self._blocks[name] = block
            return block

    def begin(self, phase: Name) -> None:
        self.phase(phase).__enter__()

    def end(self, phase: Name) -> None:
        if not self._enabled:
            return
        block, open_now = self._blocks.get(phase), self._phases.open_keys()
        name = block.name if block else _phase_name(phase)
        names = [key.name for key in open_now if not isinstance(key, _Step)]
        if name not in names:
            raise MolstrideError(f"The phase {name!r} is not open. Call begin({phase!r}) first.")
        if open_now[-1].name != name:
            raise MolstrideError(
                f"Cannot end {name!r} while {open_now[-1].name!r} is open inside it. "
                "Phases nest: end the inner one first."
            )
        open_now[-1].__exit__()

    def begin_layer(self) -> None:
        if self._enabled:
            self._layers.open()

    def end_layer_fwd(self, layer: Name) -> None:
        self._end_layer(layer, FORWARD)

    def end_layer_bwd(self, layer: Name) -> None:
        self._end_layer(layer, BACKWARD)

    def record_layer_times(self, fwd_us: Iterable[float], bwd_us: Iterable[float]) -> None:
        """Add one step's times of layers 0, 1, ..., measured elsewhere, in microseconds."""
        if not self._enabled:
            return
        times = [
            ((layer, direction), _seconds(us))
            for direction, measured in ((FORWARD, fwd_us), (BACKWARD, bwd_us))
            for layer, us in enumerate(measured)
        ]
        for key, seconds in times:
            self._totals.add_layer(key, seconds, 0.0)

    def begin_op(self) -> None:
        if self._enabled:
            self._ops.open()

    def end_op(self, op: Name) -> None:
        if not self._enabled:
            return
        if not self._ops.thread.stack:
            raise MolstrideError(f"The operation {op!r} was not begun. Call begin_op first.")
        self._ops.close(self._totals.add_op, str(op))

    def end_op_raw(self, op: Name, us: float) -> None:
        """Add a time that was measured elsewhere, in microseconds."""
        if self._enabled:
            self._totals.add_op(str(op), _seconds(us), 0.0)

    def attach(self, model: "nn.Module", every: int = 11) -> "Attachment":
        """Time each module's forward and backward in one step out of `every`, from the next on.

        The default is prime, so that loops that alternate kinds of step are sampled fairly.
        Returns a handle with `remove()`, which is a context manager too.
        """
        from molstride.profiling.attachment import Attachment, Sampler

        if self._sampler is not None and self._sampler.model is not None:
            raise MolstrideError(
                "A model is attached already. Remove it first, or attach several at once "
                "as a torch.nn.ModuleDict."
            )
        self._sampler = Sampler(model, every, self._timeline, self._totals.add_module)
        self._totals.order_modules(self._sampler.names)
        return Attachment(self._sampler)

    def report(self) -> dict[str, Any]:
        """Everything measured so far, as plain data. Waits for the device, if there is one."""
        self._timeline.settle()
        return self._totals.report()

    def print_report(self) -> None:
        if self._enabled:
            print(format_report(self.report()))

    def print_json_report(self) -> None:
        """Print `report()` to stderr as one line."""
        if self._enabled:
            print(json.dumps(self.report(), allow_nan=False), file=sys.stderr)

    def __getstate__(self) -> tuple[Any, ...]:
        """A copy has the settings and the figures, but no open span and no attached model."""
        self._timeline.settle()
        settings = self._enabled, self.report_interval, self.warmup_steps, self._timeline
        return *settings, self._finished, self._totals.figures()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        enabled, interval, warmup_steps, timeline, finished, figures = state
        StepProfiler.__init__(self, enabled, interval, warmup_steps=warmup_steps, device=timeline)
        self._finished = finished
        self._totals.restore(figures, self._phases)

    def _open_step(self) -> "_Step | None":
        for span in self._phases.thread.stack:
            if isinstance(span[KEY], _Step):
                return span[KEY]
        return None

    def _end_layer(self, layer: Name, direction: int) -> None:
        if not self._enabled:
            return
        if not self._layers.thread.stack:
            raise MolstrideError(f"The layer {layer!r} was not begun. Call begin_layer first.")
        name = layer if isinstance(layer, str) else operator.index(layer)
        self._layers.close(self._totals.add_layer, (name, direction))


class _Step(Block):
    """The span of a step. `sampled` says that its modules are timed."""

    def __init__(
        self, spans: Spans, totals: Totals, sampled: bool, after: Callable[[bool], None]
    ) -> None:
        super().__init__("a step", spans, direct=False)
        self._totals, self._sampled, self._after = totals, sampled, after

    def close(self) -> None:
        super().close()
        self._after(self._sampled)

    def add(self, seconds: float, inner: float) -> None:
        self._totals.add_step(self._sampled, seconds, inner)


class _StepBracket:
    def __init__(self, profiler: StepProfiler) -> None:
        self._profiler = profiler

    def __enter__(self) -> None:
        self._profiler.begin_step()

    def __exit__(self, kind: object, *error: object) -> None:
        # A complaint that the step is closed already must not take the place of an exception.
        if kind is None or self._profiler._open_step():
            self._profiler.finish_step()


def _phase_name(phase: Name) -> str:
    if isinstance(phase, str):
        return phase
    if phase not in range(len(PHASES)):
        raise MolstrideError(
            f"There is no phase {phase!r}. Give any name, or an index into {listing(PHASES)}."
        )
    return PHASES[phase]


def _seconds(us: float) -> float:
    if not 0 <= us < math.inf:
        raise MolstrideError(f"{us} is not a time. Give microseconds, 0 or more.")
    return float(us) / 1e6
