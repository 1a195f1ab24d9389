"""Where the time of a PyTorch loop goes. Each name loads its module when it is first used."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from molstride.profiling.checkpoint import timing_checkpoint as timing_checkpoint
    from molstride.profiling.clock import Clock as Clock
    from molstride.profiling.global_timer import get_global_timer as get_global_timer
    from molstride.profiling.global_timer import reset_global_timer as reset_global_timer
    from molstride.profiling.global_timer import set_global_timer as set_global_timer
    from molstride.profiling.global_timer import timeit as timeit
    from molstride.profiling.memory import peak_memory as peak_memory
    from molstride.profiling.pipeline_timer import PipelineTimer as PipelineTimer
    from molstride.profiling.session import profile as profile
    from molstride.profiling.stages import DynamicsStage as DynamicsStage
    from molstride.profiling.stages import TrainingStage as TrainingStage
    from molstride.profiling.step_profiler import StepProfiler as StepProfiler
    from molstride.profiling.timer import Timer as Timer
    from molstride.profiling.torch_hook import TorchProfilerHook as TorchProfilerHook
    from molstride.profiling.training_profiler import TrainingProfiler as TrainingProfiler

_HOMES = {
    "Clock": "clock",
    "DynamicsStage": "stages",
    "PipelineTimer": "pipeline_timer",
    "StepProfiler": "step_profiler",
    "Timer": "timer",
    "TorchProfilerHook": "torch_hook",
    "TrainingProfiler": "training_profiler",
    "TrainingStage": "stages",
    "get_global_timer": "global_timer",
    "peak_memory": "memory",
    "profile": "session",
    "reset_global_timer": "global_timer",
    "set_global_timer": "global_timer",
    "timeit": "global_timer",
    "timing_checkpoint": "checkpoint",
}

# `import *` must work without Lightning.
__all__ = [name for name in _HOMES if name != "PipelineTimer"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
