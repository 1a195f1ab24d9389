"""`StepProfiler.attach`: in which steps a model's modules are timed."""

from collections.abc import Callable
from typing import Any, Self

from torch import nn

from molstride.errors import MolstrideError
from molstride.profiling.modules import Sample, hookable
from molstride.profiling.spans import Sink, Spans
from molstride.profiling.timeline import Timeline


class Sampler:
    """Hooks the model in one step out of `every`, and leaves it bare in the others."""

    def __init__(self, model: nn.Module, every: int, timeline: Timeline, sink: Sink) -> None:
        if not isinstance(model, nn.Module):
            raise MolstrideError(f"attach takes a torch.nn.Module, not {type(model).__name__}.")
        if every < 1:
            raise MolstrideError(f"every is {every}. Give 1 to time each step, or more to sample.")
        self.model: nn.Module | None = model
        self._every, self._timeline, self._sink = every, timeline, sink
        self.names = [name for name, _ in hookable(model)]
        if not self.names:
            raise MolstrideError(
                "A scripted model takes no hooks. Attach the one it was made from."
            )
        self._steps = 0
        self._sample: Sample | None = None

    def begin_step(self, cold: bool, in_backward_phase: Callable[[], bool]) -> bool:
        """Hook the model if this step is one of the sample, and say whether it is.

        A `cold` step is timed as well as the sample, since it is like no other.
        """
        due = cold or self._steps % self._every == 0
        self._steps += not cold
        if self.model is None or self._sample is not None or not due:
            return False
        self._sample = Sample(
            list(hookable(self.model)), Spans(self._timeline), self._sink, in_backward_phase
        )
        return True

    def finish_step(self) -> None:
        if self._sample is not None:
            self._sample.unhook()
            self._sample = None


class Attachment:
    """The handle that `StepProfiler.attach` returns."""

    def __init__(self, sampler: Sampler | None) -> None:
        self._sampler = sampler

    def remove(self) -> None:
        """Stop timing modules. What was measured stays in the report."""
        if self._sampler is not None:
            self._sampler.finish_step()
            self._sampler.model = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, as of a model that holds its own handle, is attached to nothing."""
        return Attachment, (None,)
