"""Graph neural networks for molecular properties, and a profiler for any PyTorch loop.

Each name loads its module when it is first used, so importing the package is quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from molstride.compression.pruning import (
        apply_unstructured_pruning as apply_unstructured_pruning,
    )
    from molstride.compression.quantizing import quantize_full_model as quantize_full_model
    from molstride.errors import MolstrideError as MolstrideError
    from molstride.evaluation.latency import measure_inference_latency as measure_inference_latency
    from molstride.models.devices import get_device as get_device
    from molstride.models.graphconv import GraphNeuralNetwork as GraphNeuralNetwork
    from molstride.models.networks import register_network as register_network
    from molstride.training.plain import evaluate as evaluate
    from molstride.training.plain import evaluate_mse as evaluate_mse
    from molstride.training.plain import evaluate_with_metrics as evaluate_with_metrics
    from molstride.training.plain import train_epoch as train_epoch
    from molstride.workflows.datasets import QM9Dataset as QM9Dataset
    from molstride.workflows.datasets import load_dataset as load_dataset
    from molstride.workflows.loaded import load_model as load_model
    from molstride.workflows.train import train as train

_HOMES = {
    "GraphNeuralNetwork": "models.graphconv",
    "MolstrideError": "errors",
    "QM9Dataset": "workflows.datasets",
    "apply_unstructured_pruning": "compression.pruning",
    "evaluate": "training.plain",
    "evaluate_mse": "training.plain",
    "evaluate_with_metrics": "training.plain",
    "get_device": "models.devices",
    "load_dataset": "workflows.datasets",
    "load_model": "workflows.loaded",
    "measure_inference_latency": "evaluation.latency",
    "quantize_full_model": "compression.quantizing",
    "register_network": "models.networks",
    "train": "workflows.train",
    "train_epoch": "training.plain",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
