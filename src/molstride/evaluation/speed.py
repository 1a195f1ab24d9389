"""How fast saved models predict, and whether one is really faster than another."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
import threadpoolctl

from molstride.errors import MolstrideError
from molstride.models.predictor import Predictor
from molstride.ragged import Features

ROWS_FOR_THROUGHPUT = 512
_BATCH_SIZE, _BATCHES = 32, 4
_ROUNDS = 8
_LEAST_GAIN = 1.05
# A thread's CPU time leaves out other jobs, but on Windows it ticks only 64 times a second.
_own_time = time.perf_counter if sys.platform == "win32" else time.thread_time


@dataclass(frozen=True)
class Speed:
    """`rates` are the molecules a second of each round, with hundreds predicted at once."""

    ms_per_batch: float
    rates: np.ndarray

    @property
    def molecules_per_s(self) -> float:
        """Noise only ever adds time, so the best round is the one to believe."""
        return float(self.rates.max())

    def faster_than(self, other: "Speed") -> bool:
        """In all rounds but one, and at its best. On a busy machine, the best rounds of two equal
        models can differ by a third."""
        behind = (self.rates < _LEAST_GAIN * other.rates).sum()
        return bool(behind <= 1 and self.molecules_per_s >= _LEAST_GAIN * other.molecules_per_s)

    def figures(self) -> dict[str, float]:
        return {
            "ms_per_batch": self.ms_per_batch,
            "batch_size": _BATCH_SIZE,
            "molecules_per_s": self.molecules_per_s,
        }


def measure_speeds(
    models: Sequence[tuple[Predictor, np.ndarray]], features: Features, rows: np.ndarray
) -> list[Speed]:
    """Of each predictor, with its extra inputs for `rows`: on one thread, and without featurising.

    They take turns, in alternating order, so that a busy spell slows them alike.
    """
    if not len(rows):
        raise MolstrideError("There are no molecules to measure the speed on. Check the data.")
    sample = np.resize(np.random.default_rng(0).permutation(len(rows)), ROWS_FOR_THROUGHPUT)
    calls = [*sample.reshape(-1, _BATCH_SIZE)[:_BATCHES], sample]
    for predictor, extras in models:
        # This loads its libraries, which must come before their threads can be limited.
        predictor.predict(features, rows[:1], extras[:1])
    seconds = np.empty((len(models), _ROUNDS, len(calls)))
    with _one_thread():
        for turn in range(_ROUNDS):
            for index, (predictor, extras) in list(enumerate(models))[:: -1 if turn % 2 else 1]:
                for call, at in enumerate(calls):
                    inputs, started = (features, rows[at], extras[at]), _own_time()
                    predictor.predict(*inputs)
                    seconds[index, turn, call] = _own_time() - started
    return [
        Speed(float(1000 * own[:, :-1].min(0).mean()), len(sample) / own[:, -1]) for own in seconds
    ]


@contextmanager
def _one_thread() -> Iterator[None]:
    with ExitStack() as stack:
        if "torch" in sys.modules:
            from molstride.models.devices import torch_threads

            stack.enter_context(torch_threads(1))
        stack.enter_context(threadpoolctl.threadpool_limits(1, user_api="blas"))
        yield
