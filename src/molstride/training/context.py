"""Where a run stands: what hooks see, and what is saved in order to go on."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from molstride.prefixes import with_prefix, without_prefix
from molstride.profiling import StepProfiler, TrainingStage
from molstride.profiling.loop_times import LoopTimes
from molstride.store.state_file import State
from molstride.training.optimiser import Optimiser
from molstride.training.schedule import Schedule

_SAVED = (
    *("epoch", "step", "position", "loss_sum", "epoch_seconds", "seconds"),
    *("history", "best_epoch", "best_loss", "stopped_early"),
)


@dataclass
class Context:
    """`epoch` counts from 1. `step` is the steps done, and `position` those of an open epoch.

    No random generator is saved: each epoch's order and each step's dropout are seeded afresh
    from their numbers.
    """

    model: nn.Module
    optimizer: Optimiser
    device: torch.device
    profiler: StepProfiler
    times: LoopTimes
    schedule: Schedule
    steps_per_epoch: int
    epoch: int = 0
    step: int = 0
    position: int = 0
    loss: Tensor | None = None
    loss_sum: float = 0.0
    epoch_seconds: float = 0.0
    seconds: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0
    best_loss: float = math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    stopped_early: bool = False
    rank_times: list[dict[str, Any]] = field(default_factory=list)

    @property
    def total_steps(self) -> int | None:
        """None while a time budget is still measuring the speed."""
        return self.schedule.end

    def state(self) -> State:
        progress = {name: getattr(self, name) for name in _SAVED}
        groups = {
            "weights.": self.model.state_dict(),
            "best.": self.best_weights,
            "optimiser.": self.optimizer.state,
        }
        arrays: dict[str, Any] = {}
        for prefix, tensors in groups.items():
            arrays |= with_prefix(prefix, {n: t.detach().cpu().numpy() for n, t in tensors.items()})
        return State(progress | {"schedule": asdict(self.schedule)}, arrays)

    def restore(self, state: State) -> None:
        if not state.progress:
            return

        def tensors(prefix: str) -> dict[str, Tensor]:
            arrays = without_prefix(prefix, state.arrays)
            return {name: torch.tensor(a, device=self.device) for name, a in arrays.items()}

        for name in _SAVED:
            setattr(self, name, state.progress[name])
        self.schedule = Schedule(**state.progress["schedule"])
        self.model.load_state_dict(tensors("weights."))
        self.best_weights, self.optimizer.state = tensors("best."), tensors("optimiser.")


Hook = Callable[[Context, TrainingStage], None]
