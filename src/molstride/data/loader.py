"""A data set in batches, for a training loop of the user's own."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from molstride.batch import Batch, make_batch

if TYPE_CHECKING:
    from molstride.data.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Loader:
    dataset: "Dataset"
    featuriser: str
    batch_size: int
    shuffle: np.random.Generator | None

    def __len__(self) -> int:
        return -(-len(self.dataset) // self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        data = self.dataset
        order = self.shuffle.permutation(len(data)) if self.shuffle else np.arange(len(data))
        extras, y = data.extras, data.exact
        for start in range(0, len(data), self.batch_size):
            at = order[start : start + self.batch_size]
            batch = make_batch(data.features, self.featuriser, data.rows[at], extras[at], y[at])
            yield batch.to("cpu")
