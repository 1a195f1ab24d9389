"""The linear layers of any module, and their INT8 counterpart."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from molstride.errors import MolstrideError
from molstride.store.encodings import INT8_LIMIT, to_int8


class Int8Linear(nn.Module):
    """INT8 weights with a scale for each output channel; optionally, INT8 inputs too.

    Each row of the input has its own scale, so a result never depends on the rest of the batch.
    The integers are multiplied in float32, which is exact for up to 1,040 input channels, runs on
    every device, and is many times faster than PyTorch's integer product on processors without
    VNNI.
    """

    values: Tensor
    scale: Tensor

    def __init__(self, layer: Any, activations: bool) -> None:
        super().__init__()
        weight = layer.weight.detach()
        values, scale = to_int8(weight.float().cpu().numpy())
        self.register_buffer("values", torch.from_numpy(values).to(weight.device))
        self.register_buffer("scale", torch.from_numpy(scale).to(weight))
        self.bias = copy.deepcopy(layer.bias)
        self.activations = activations
        # Under PyTorch's names and PyG's, because the layers around this one read them.
        self.out_features, self.in_features = self.out_channels, self.in_channels = weight.shape
        self.train(layer.training)

    @property
    def weight(self) -> Tensor:
        return self.values.to(self.scale.dtype) * self.scale

    def forward(self, x: Tensor) -> Tensor:
        if not self.activations:
            return F.linear(x, self.weight, self.bias)
        wide = x.float()
        step = wide.abs().amax(-1, keepdim=True).clamp_min(1e-20) / INT8_LIMIT
        product = F.linear((wide / step).round(), self.values.float())
        output = (product * step * self.scale.squeeze(1)).to(x.dtype)
        return output if self.bias is None else output + self.bias

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, activations={self.activations}"


def linear_layers(model: nn.Module) -> dict[str, Any]:
    """By name: PyTorch's, PyG's own (which is no `nn.Linear`), and those in INT8 already."""
    if not isinstance(model, nn.Module):
        raise MolstrideError(
            f"This takes an nn.Module, not a {type(model).__name__}. "
            "For a saved model, run `molstride prune` or `molstride quantize`."
        )
    layers = {name: layer for name, layer in model.named_modules() if _linear_class(layer)}
    for name, layer in layers.items():
        if nn.parameter.is_lazy(layer.weight):
            raise MolstrideError(f"The lazy layer {name!r} has no weights yet. Run the model once.")
        if not isinstance(layer, Int8Linear) and not isinstance(layer.weight, nn.Parameter):
            raise MolstrideError(
                f"The layer {name!r} computes its weight anew for each call. Remove its "
                "parametrization or pruning mask first."
            )
    return layers


def has_own_forward(layer: nn.Module) -> bool:
    """A subclass that does more than a linear layer cannot be swapped for one."""
    return type(layer).forward is not _linear_class(layer).forward


def with_int8_layers(model: nn.Module, activations: bool) -> nn.Module:
    """A copy of `model` with its linear layers swapped, wherever they are referred to."""
    plain = [layer for layer in linear_layers(model).values() if not has_own_forward(layer)]
    return copy.deepcopy(model, {id(layer): Int8Linear(layer, activations) for layer in plain})


def _linear_class(layer: nn.Module) -> Any:
    for kind in type(layer).__mro__:
        from_pyg = kind.__name__ == "Linear" and kind.__module__.startswith("torch_geometric.")
        if from_pyg or kind in (nn.Linear, Int8Linear):
            return kind
    return None
