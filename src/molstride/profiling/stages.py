"""The points at which a loop calls `hook(ctx, stage)`. Only their names have a meaning."""

from enum import Enum, auto


class TrainingStage(Enum):
    """A training loop's stages, in the order in which they first occur."""

    BEFORE_TRAINING = auto()
    BEFORE_EPOCH = auto()
    BEFORE_BATCH = auto()
    AFTER_BATCH = auto()
    BEFORE_VALIDATION = auto()
    AFTER_VALIDATION = auto()
    AFTER_EPOCH = auto()
    AFTER_TRAINING = auto()


class DynamicsStage(Enum):
    """A simulation loop's stages."""

    BEFORE_STEP = auto()
    AFTER_STEP = auto()
