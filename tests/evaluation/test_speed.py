from types import SimpleNamespace

import numpy as np
import pytest
import torch

from molstride.evaluation import speed
from molstride.models.devices import torch_threads


def test_the_best_round_counts_and_threads_are_given_back(monkeypatch):
    now, threads = [0.0], []

    def predict(features, rows, extras):
        assert np.array_equal(rows, extras[:, 0])
        threads.append(torch.get_num_threads())
        disturbance = 1 if len(threads) % 7 == 0 else 0
        now[0] += 0.001 + len(rows) / 10_000 + disturbance

    monkeypatch.setattr(speed, "_own_time", lambda: now[0])
    rows = np.array([5, 9, 2])
    with torch_threads(2):
        [found] = speed.measure_speeds(
            [(SimpleNamespace(predict=predict), rows[:, None])], {}, rows
        )
        assert torch.get_num_threads() == 2
    assert set(threads[1:]) == {1}
    expected = {"ms_per_batch": 4.2, "batch_size": 32, "molecules_per_s": 512 / 0.0522}
    assert found.figures() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("ours", "theirs", "faster"),
    [
        ([110] * 8, [100] * 8, True),
        ([110] * 7 + [50], [100] * 8, True),
        ([104] * 8, [100] * 8, False),
        ([100] * 6 + [140] * 2, [100] * 8, False),
        ([110] * 8, [100] * 7 + [110], False),
    ],
)
def test_faster_takes_a_gain_that_a_few_lucky_rounds_cannot_give(ours, theirs, faster):
    ours, theirs = (speed.Speed(1.0, np.array(rates)) for rates in (ours, theirs))
    assert ours.faster_than(theirs) == faster and not theirs.faster_than(ours)
