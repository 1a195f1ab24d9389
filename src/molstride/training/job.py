"""All that a rank needs in order to train."""

from dataclasses import dataclass, field

import numpy as np
from torch import nn

from molstride.config.schema import TrainingConfig
from molstride.ragged import Features
from molstride.store.state_file import State
from molstride.training.losses import Loss


@dataclass(frozen=True)
class Examples:
    """Rows of `features` with their scaled extra inputs and `label_intervals`."""

    features: Features
    featuriser: str
    rows: np.ndarray
    extras: np.ndarray
    intervals: np.ndarray


@dataclass(frozen=True)
class Job:
    """With `seconds`, the configured length is only an upper limit. `state` is where to go on."""

    model: nn.Module
    train: Examples
    val: Examples
    loss: Loss
    config: TrainingConfig
    seed: int
    seconds: float | None = None
    state: State = field(default_factory=State)
