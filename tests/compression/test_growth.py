import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

from molstride.evaluation.growth import errors, largest_growth
from molstride.targets import Target


def test_errors_leave_out_bounds_and_missing_labels():
    targets = (Target("y"), Target("active", "classification"), Target("empty"))
    values = np.array([[1, 2, 9, np.nan], [0, 1, np.nan, 1], [np.nan] * 4]).T
    relations = np.array([[0, 0, 1, 0], [0] * 4, [0] * 4]).T
    predicted = np.array([[4, 6, 0, 0], [0.5, 0.9, 0, 0.2], [0] * 4]).T
    found = errors(targets, values, relations, predicted)
    assert found["y"] == pytest.approx({"mae": 3.5, "rmse": 12.5**0.5})
    pair = [0, 1, 1], [0.5, 0.9, 0.2]
    expected = {"one_minus_roc_auc": 1 - roc_auc_score(*pair), "brier": brier_score_loss(*pair)}
    assert found["active"] == pytest.approx(expected)
    assert found["empty"] == {}


def test_a_log_target_is_judged_on_its_logarithms():
    values, predicted = np.array([[1.0], [1e6]]), np.array([[1e3], [1e6]])
    found = errors((Target("ic50", transform="log10"),), values, np.zeros((2, 1)), predicted)
    assert found["ic50"] == pytest.approx({"log10_mae": 1.5, "log10_rmse": 4.5**0.5})


def test_one_worse_error_is_not_hidden_by_better_ones():
    before = {"a": {"mae": 100, "rmse": 200}, "b": {"mae": 1.0, "rmse": 2.0}}
    after = {"a": {"mae": 50, "rmse": 100}, "b": {"mae": 0.9, "rmse": 2.2}}
    assert largest_growth(before, after) == pytest.approx(0.1)
