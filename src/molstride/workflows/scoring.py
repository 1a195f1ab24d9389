"""A saved model's predictions for a data set, and the figures made of them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from molstride.data.dataset import Dataset
from molstride.evaluation.metrics import target_metrics
from molstride.models.predictor import Predictor

_ROWS_PER_BATCH = 4096


def predictions(
    predictor: Predictor, data: Dataset, each: Callable[[], AbstractContextManager] = nullcontext
) -> np.ndarray:
    """[rows, targets]. Each batch of rows is predicted inside `each()`."""
    extras, batches = data.extras, []
    for start in range(0, max(len(data), 1), _ROWS_PER_BATCH):
        at = slice(start, start + _ROWS_PER_BATCH)
        with each():
            batches.append(predictor.predict(data.features, data.rows[at], extras[at]))
    return np.concatenate(batches)


def score(data: Dataset, predicted: np.ndarray) -> dict[str, Any]:
    return target_metrics(data.targets, data.values, data.relations, predicted)


def score_of_the_mean(predictor: Predictor, data: Dataset) -> dict[str, Any]:
    """The figures of always predicting the training rows' mean."""
    return score(data, np.tile(predictor.manifest.label_means, (len(data), 1)))
