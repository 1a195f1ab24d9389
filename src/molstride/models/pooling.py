"""From the rows of a molecule's atoms to one row for the molecule."""

import torch
from torch import Tensor

from molstride.models.neighbours import PaddedSegments, Segments

# Keeps a sum over a small molecule's atoms near the size of one atom's row.
SUM_SCALE = 0.2


def pooled(x: Tensor, weights: Tensor, molecules: Segments | PaddedSegments) -> Tensor:
    """[molecules, 2 × width]: the sum of `x` [atoms, width], and its mean by `weights`.

    A softmax for each channel finds the one group that decides, say, an orbital energy.
    """
    attended = molecules.sum(weights * x) / molecules.sum(weights)
    return torch.cat([molecules.sum(x) * SUM_SCALE, attended], 1)


def softmax_weights(scores: Tensor) -> Tensor:
    """Bounded, in place of less each molecule's largest, which would take another pass."""
    return scores.clamp(-30, 30).exp()
