import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from molstride import MolstrideError
from molstride.evaluation.comparison import compare_errors
from molstride.evaluation.policies import Policy
from molstride.targets import Target


def compare(labels, ours, theirs, compounds=None, target=None, **settings):
    labels, ours, theirs = (np.reshape(a, (len(a), -1)) for a in (labels, ours, theirs))
    targets = [Target(f"t{i}", **target or {}) for i in range(labels.shape[1])]
    compounds = np.arange(len(labels)) if compounds is None else compounds
    return compare_errors(targets, labels, ours, theirs, compounds, **settings)


def by_errors(ours, theirs, compounds=None, **settings):
    return compare(np.zeros(ours.shape), ours, theirs, compounds, **settings)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("metric", "reference"),
    [("rmse", metrics.root_mean_squared_error), ("mae", metrics.mean_absolute_error)],
)
def test_errors_and_interval_agree_with_scikit_learn_and_scipy(rng, metric, reference):
    labels, shared = rng.normal(size=(2, 400))
    ours, theirs = (labels + shared + rng.normal(size=400) * size for size in (0.3, 0.6))
    result = compare(labels, ours, theirs, metric=metric)["targets"]["t0"]
    assert result["challenger"] == pytest.approx(reference(labels, ours))
    assert result["champion"] == pytest.approx(reference(labels, theirs))

    def difference(a, b, axis):
        power = 2 if metric == "rmse" else 1
        return np.subtract(*(np.mean(abs(e) ** power, axis) ** (1 / power) for e in (a, b)))

    errors = (ours - labels, theirs - labels)
    expected = stats.bootstrap(errors, difference, paired=True, method="percentile", rng=rng)
    low, high = expected.confidence_interval
    assert result["interval"][0] < low and high < result["interval"][1]
    assert result["interval"] == pytest.approx((low, high), abs=0.15 * (high - low))


def test_one_wild_prediction_does_not_shield_a_champion(rng):
    ours, theirs = rng.normal(size=(2, 100)) * [[1], [2]]
    theirs[0] = 1000
    assert Policy().decide(by_errors(ours, theirs))[0]
    assert not Policy().decide(by_errors(theirs / 10, ours))[0]


def test_a_log_target_is_judged_in_factors(rng):
    labels = 10 ** rng.uniform(0, 6, 30)
    result = compare(labels, labels * 10, labels / 100, target={"transform": "log10"})
    found = result["targets"]["t0"]
    assert found["metric"] == "log10_rmse"
    assert (found["challenger"], found["champion"]) == pytest.approx((1, 2))


def test_classes_are_judged_by_brier_score_and_need_both_kinds(rng):
    ours, theirs = rng.uniform(size=(2, 60))
    labels, kind = (rng.uniform(size=60) < ours) * 1.0, {"task": "classification"}
    found = compare(labels, ours, theirs, target=kind, metric="mae")["targets"]["t0"]
    assert found["challenger"] == pytest.approx(metrics.brier_score_loss(labels, ours))
    assert found["scores"]["champion"]["roc_auc"] == pytest.approx(
        metrics.roc_auc_score(labels, theirs)
    )
    rare = compare((np.arange(60) < 4) * 1.0, ours * 0, theirs, target=kind)
    assert rare["overall"] is None and "rarer class" in rare["targets"]["t0"]["too_few"]


def test_repeats_of_a_compound_are_no_further_evidence(rng):
    ours, theirs = rng.normal(size=(2, 30))
    once = by_errors(ours, theirs)["targets"]["t0"]
    often = by_errors(np.tile(ours, 9), np.tile(theirs, 9), np.tile(np.arange(30), 9))
    assert often["targets"]["t0"]["interval"] == pytest.approx(once["interval"])
    assert (often["targets"]["t0"]["n"], often["targets"]["t0"]["compounds"]) == (270, 30)


@given(st.integers(0, 1000), st.floats(1e-3, 1e3))
def test_swapping_mirrors_the_interval_and_a_unit_only_scales_it(seed, size):
    ours, theirs = np.random.default_rng(seed).standard_t(3, (2, 25))
    forth = by_errors(ours, theirs)["targets"]["t0"]
    back = by_errors(theirs * size, ours * size)["targets"]["t0"]
    assert [-end / size for end in back["interval"][::-1]] == pytest.approx(forth["interval"])
    assert forth["interval"][0] <= forth["difference"] <= forth["interval"][1]


def test_a_target_without_labels_is_null_and_blocks_a_promotion(rng):
    labels, errors = np.zeros((50, 3)), rng.normal(size=(50, 3))
    labels[19:, 1] = labels[:, 2] = np.nan
    result = compare(labels, errors / 10, errors)
    assert [t["interval"] is None for t in result["targets"].values()] == [False, True, True]
    assert result["targets"]["t2"]["challenger"] is None
    promote, reason = Policy().decide(result)
    assert not promote and "'t1', 't2'" in reason


def test_a_prediction_that_is_not_finite_is_an_error():
    with pytest.raises(MolstrideError, match="not finite"):
        by_errors(np.array([np.nan] + [0.0] * 30), np.ones(31))


@pytest.mark.parametrize(
    ("ratios", "margin", "promoted"),
    [
        ([0.9], None, True),
        ([0.995], None, False),
        ([0.995], 0, True),
        ([0.9], 0.2, False),
        ([1], 0, False),
        ([0.5, 1], None, True),
        ([0.1, 1.05], None, False),
    ],
)
def test_better_means_beyond_the_margin_with_no_target_worse(rng, ratios, margin, promoted):
    errors = rng.normal(size=(200, len(ratios)))
    assert Policy(margin).decide(by_errors(errors * ratios, errors))[0] == promoted


@pytest.mark.parametrize(
    ("ratios", "size", "faster", "promoted"),
    [
        ([1.01], 30, False, True),
        ([1.01], 100, True, True),
        ([1.01], 99, False, False),
        ([0.5, 1.03], 30, True, False),
    ],
)
def test_a_tolerance_needs_a_gain_in_size_or_speed(rng, ratios, size, faster, promoted):
    errors = rng.normal(size=(200, len(ratios)))
    comparison = by_errors(errors * ratios, errors) | {
        "challenger": {"weight_bytes": size, "molecules_per_s": 2},
        "champion": {"weight_bytes": 100, "molecules_per_s": 1},
        "faster": faster,
    }
    assert Policy(tolerance=0.02).decide(comparison)[0] == promoted


def equally_good(case, rng):
    """Errors of two models whose true errors are the same, and the rows' compounds."""
    if case == "normal":
        return *(rng.normal(size=100) + rng.normal(size=(2, 100)) / 2), None
    if case == "few and heavy-tailed":
        return *rng.standard_t(3, (2, 20)), None
    if case == "repeated compounds":
        compounds = np.repeat(np.arange(30), rng.integers(1, 10, 30))
        noise = rng.normal(size=(2, len(compounds))) / 10
        return *(rng.normal(size=(2, 30))[:, compounds] + noise), compounds
    if case == "twelve targets":
        return *rng.normal(size=(2, 40, 12)), None
    assert case == "challenger has heavier tails"
    return rng.laplace(scale=0.5**0.5, size=100), rng.normal(size=100), None


@pytest.mark.parametrize(
    "case",
    [
        "normal",
        "few and heavy-tailed",
        "repeated compounds",
        "twelve targets",
        "challenger has heavier tails",
    ],
)
def test_false_promotions_stay_within_the_stated_rate(rng, case):
    # No margin, which leaves the interval alone to hold the rate.
    trials = (equally_good(case, rng) for _ in range(200 if case == "twelve targets" else 1000))
    verdicts = [Policy(0).decide(by_errors(*trial))[0] for trial in trials]
    print(f"{case}: {np.mean(verdicts):.1%}")
    assert np.mean(verdicts) <= 0.05


def test_a_really_better_model_is_mostly_promoted(rng):
    trials = (equally_good("normal", rng) for _ in range(200))
    verdicts = [Policy().decide(by_errors(0.8 * ours, theirs))[0] for ours, theirs, _ in trials]
    print(f"20% better: {np.mean(verdicts):.1%}")
    assert np.mean(verdicts) > 0.85
