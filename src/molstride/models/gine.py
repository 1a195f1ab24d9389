"""The default network: residual message passing on the bond graph."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from molstride.batch import BOND_CODES, Batch
from molstride.models.neighbours import Neighbours, molecules_of, neighbours_of
from molstride.models.networks import GineConfig
from molstride.models.pooling import SUM_SCALE, pooled, softmax_weights
from molstride.store.manifest import Shape

# Stereo labels and the isotope flag. They start at zero, so that a model whose training data had
# none ignores them, rather than adding noise.
_RARELY_SEEN = slice(81, 88)
_BOND_FEATURES = 15


class Layer(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.bond = nn.Linear(_BOND_FEATURES, width, bias=False)
        self.message = nn.Linear(width, width, bias=False)
        self.gate = nn.Linear(width, inner)
        self.up = nn.Linear(width, inner)
        self.down = nn.Linear(inner, width, bias=False)
        nn.init.normal_(self.bond.weight, std=0.3)
        self.down.weight.data *= 0.3

    def forward(self, x: Tensor, neighbours: Neighbours, bond_features: Tensor) -> Tensor:
        """x: [atoms, width]; bond_features: [BOND_CODES, features], a row for each kind."""
        own = F.layer_norm(x, x.shape[1:])
        messages = F.silu(neighbours.gather(self.message(own), self.bond(bond_features)))
        mixed = own + neighbours.sum(messages)
        return x + self.down(F.silu(self.gate(mixed)) * self.up(mixed))


class Gine(nn.Module):
    bond_features: Tensor
    per_atom: Tensor

    def __init__(self, config: GineConfig, shape: Shape) -> None:
        super().__init__()
        width = config.hidden_dim
        self.embedding = nn.Linear(shape.atom_features, width)
        nn.init.normal_(self.embedding.weight, std=0.2)
        self.embedding.weight.data[:, _RARELY_SEEN] = 0
        self.condition = nn.Linear(shape.extras, width, bias=False) if shape.extras else None
        self.layers = nn.ModuleList(Layer(width, width) for _ in range(config.num_layers))
        self.norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(config.dropout)
        self.attention = self.head = self.atom_head = None
        if not all(shape.per_atom):
            self.attention = nn.Linear(width, width, bias=False)
            self.head = _head(2 * width, shape.outputs, self.dropout)
        if any(shape.per_atom):
            self.atom_head = _head(width, shape.outputs, self.dropout)

        codes = torch.arange(BOND_CODES)
        kinds = torch.cat([F.one_hot(codes // 7), F.one_hot(codes % 7)], 1).float()
        self.register_buffer("bond_features", kinds, persistent=False)
        self.register_buffer("per_atom", torch.tensor(shape.per_atom), persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        """[molecules, outputs]."""
        neighbours, molecules = neighbours_of(batch), molecules_of(batch)
        x = self.embedding(batch.x)
        if self.condition is not None:
            x = x + self.condition(batch.extras).index_select(0, batch.batch)
        for layer in self.layers:
            x = layer(x, neighbours, self.bond_features)
        x = self.norm(x)

        readouts = []
        if self.atom_head is not None:
            readouts.append(molecules.sum(self.atom_head(x)) * SUM_SCALE)
        if self.head is not None and self.attention is not None:
            readouts.append(self.head(pooled(x, softmax_weights(self.attention(x)), molecules)))
        return torch.where(self.per_atom, readouts[0], readouts[-1])

    def channel_groups(self) -> dict[str, tuple[str | None, ...]]:
        """For structured pruning: the channels that each axis of each array runs over."""
        axes: dict[str, tuple[str | None, ...]] = {"norm": ("x",), "attention": ("x", "x")}
        axes |= {"embedding": ("x", None), "condition": ("x", None)}
        for name in ("head", "atom_head"):
            axes |= {f"{name}.0": (name, "x"), f"{name}.3": (None, name)}
        for name in (f"layers.{index}" for index in range(len(self.layers))):
            axes |= {f"{name}.bond": ("x", None), f"{name}.message": ("x", "x")}
            axes |= {f"{name}.gate": (name, "x"), f"{name}.up": (name, "x")}
            axes[f"{name}.down"] = ("x", name)
        return {
            name: axes[name.rpartition(".")[0]][: p.ndim] for name, p in self.named_parameters()
        }


def _head(width: int, outputs: int, dropout: nn.Module) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, width), nn.SiLU(), dropout, nn.Linear(width, outputs))
