"""From atoms in space to a molecule's properties, each in the form that physics gives it."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from molstride.batch import Cloud
from molstride.models.neighbours import PaddedSegments, Segments, molecules_of
from molstride.models.pooling import SUM_SCALE, pooled, softmax_weights
from molstride.store.manifest import Shape

_BOHR_PER_ANGSTROM = 1.8897261
# In bohr²: about what a first-row atom's own electrons add, with its hydrogens; and the unit of
# the network's corrections.
_EXTENT_OF_AN_ATOM, _EXTENT_UNIT = 13.0, 5.0


class PhysicalReadout(nn.Module):
    """`shape.readouts` has each output's kind. Outputs are standardised, like any network's."""

    CHANNELS: ClassVar[dict[str, tuple[str | None, ...]]] = {
        "norm": ("x",),
        "attention": ("x", "x"),
        "head.0": ("head", "x"),
        "head.3": (None, "head"),
        "atom.0": ("atom", "x"),
        **dict.fromkeys(("values", "charges", "dipoles"), (None, "atom")),
    }

    def __init__(self, width: int, vectors: int, dropout: float, shape: Shape) -> None:
        super().__init__()
        self.kinds = shape.readouts or tuple("sum" if each else "pool" for each in shape.per_atom)
        self.mean, self.scale = shape.mean, shape.scale
        self.norm = nn.LayerNorm(width)
        self.polar = [at for at, kind in enumerate(self.kinds) if kind in ("dipole", "extent")]
        if "pool" in self.kinds:
            self.attention = nn.Linear(width, width, bias=False)
            self.head = nn.Sequential(
                *_hidden(2 * width, dropout), nn.Linear(2 * width, shape.outputs)
            )
        if set(self.kinds) != {"pool"}:
            self.atom = _hidden(width, dropout)
        if {"sum", "extent"} & set(self.kinds):
            self.values = nn.Linear(width, shape.outputs)
        if self.polar:
            self.charges = nn.Linear(width, len(self.polar))
            self.dipoles = nn.Linear(width, len(self.polar) * vectors)

    def forward(self, x: Tensor, vectors: Tensor, cloud: Cloud) -> Tensor:
        """x: [centres, width]; vectors: [centres, 3, channels]."""
        molecules, real = molecules_of(cloud), cloud.x.amax(1, keepdim=True)
        x, found = self.norm(x), {}
        if "pool" in self.kinds:
            weights = softmax_weights(self.attention(x)) * real
            found["pool"] = self.head(pooled(x * real, weights, molecules))
        if hasattr(self, "atom"):
            x = self.atom(x)
        if hasattr(self, "values"):
            found["sum"] = molecules.sum(self.values(x) * real) * SUM_SCALE
        polar = self._polar(found.get("sum"), x, vectors, real, molecules, cloud)
        return torch.stack(
            [
                polar[at] if at in polar else found[kind][:, at]
                for at, kind in enumerate(self.kinds)
            ],
            1,
        )

    def _polar(
        self,
        sums: Tensor | None,
        x: Tensor,
        vectors: Tensor,
        real: Tensor,
        molecules: Segments | PaddedSegments,
        cloud: Cloud,
    ) -> dict[int, Tensor]:
        """The outputs that are dipoles or extents, by position.

        Each centre has a charge and a dipole. The charges add up to nothing: an ion's own lies at
        the origin.
        """
        if not self.polar:
            return {}
        position, count = cloud.pos.flatten(0, 1) * real, molecules.sum(real)
        charges = self.charges(x) * real
        charges = (charges - (molecules.sum(charges) / count).index_select(0, cloud.batch)) * real
        gates = (self.dipoles(x) * real).unflatten(1, (len(self.polar), -1))
        dipoles = (gates @ vectors.mT).float()
        columns = {}
        for index, at in enumerate(self.polar):
            first = charges[:, index, None] * position + dipoles[:, index]
            if self.kinds[at] == "dipole":
                length = (molecules.sum(first).square().sum(1) + 1e-12).sqrt() * SUM_SCALE
                columns[at] = length - self.mean[at] / self.scale[at]
            else:
                assert sums is not None
                second = molecules.sum((first * position).sum(1, keepdim=True)) * SUM_SCALE
                nuclei = cloud.spread * _BOHR_PER_ANGSTROM**2 + count * _EXTENT_OF_AN_ATOM
                extent = (nuclei + second)[:, 0] + sums[:, at] * _EXTENT_UNIT
                columns[at] = (extent - self.mean[at]) / self.scale[at]
        return columns


def _hidden(width: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Dropout(dropout))
