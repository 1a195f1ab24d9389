"""Two models' errors on the same rows, with a paired bootstrap over compounds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from molstride.errors import MolstrideError, suggest
from molstride.evaluation.metrics import target_metrics
from molstride.targets import Target

METRICS = ("rmse", "mae")
# With fewer, a bootstrap says more about the sample than about the models.
FEWEST_COMPOUNDS = 20
FEWEST_OF_A_CLASS = 5
_RESAMPLES = 2000
_RESAMPLES_IN_A_TAIL = 20
_DRAWS_AT_ONCE = 2_000_000


def check_settings(metric: str, confidence: float) -> None:
    if metric not in METRICS:
        raise MolstrideError(f"There is no metric {metric!r}. {suggest(metric, METRICS)}")
    if not 0.5 <= confidence <= 0.999:
        raise MolstrideError(
            f"The confidence is {confidence:g}. Give a share from 0.5 to 0.999, such as 0.95."
        )


def compare_errors(
    targets: Sequence[Target],
    labels: np.ndarray,
    challenger: np.ndarray,
    champion: np.ndarray,
    compounds: np.ndarray,
    *,
    metric: str = "rmse",
    confidence: float = 0.95,
    seed: int = 42,
) -> dict[str, Any]:
    """For each target both errors and their difference; under `overall`, the mean change.

    labels, challenger, champion: [rows, targets]; a label is NaN where there is no exact one.
    compounds [rows]: rows with the same key are resampled together.
    A change is the challenger's error less the champion's, as a share of the champion's.
    """
    check_settings(metric, confidence)
    exact = np.zeros(labels.shape, np.int8)
    scores = [target_metrics(targets, labels, exact, each) for each in (challenger, champion)]
    owner = np.unique(compounds, return_inverse=True)[1]
    sums = np.stack(
        [
            _sums(target, metric, labels[:, i], (challenger[:, i], champion[:, i]), owner)
            for i, target in enumerate(targets)
        ],
        axis=1,
    )
    rooted = np.array([t.task == "regression" and metric == "rmse" for t in targets])
    errors = _errors(sums.sum(axis=0), rooted)
    tail = (1 - confidence) / 2
    resampled = _resampled_sums(sums, max(_RESAMPLES, round(_RESAMPLES_IN_A_TAIL / tail)), seed)

    def intervals(at: list[int]) -> tuple[list[float], list[float]]:
        return _intervals(sums[:, at], resampled[:, at], rooted[at], tail)

    results: dict[str, dict[str, Any]] = {}
    for i, target in enumerate(targets):
        ours, theirs = errors[i].tolist()
        count = int(np.count_nonzero(sums[:, i, 2]))
        shortage = _shortage(target, count, labels[:, i], owner)
        interval, change_interval = (None, None) if shortage else intervals([i])
        results[target.name] = {
            "metric": _metric_name(target, metric),
            "unit": target.unit,
            "n": int(sums[:, i, 2].sum()),
            "compounds": count,
            "challenger": ours if count else None,
            "champion": theirs if count else None,
            "difference": ours - theirs if count else None,
            "interval": interval,
            "change": float(_change(errors[[i]])) if count else None,
            "change_interval": change_interval,
            "too_few": shortage,
            "scores": {"challenger": scores[0][target.name], "champion": scores[1][target.name]},
        }

    overall = None
    if judged := [i for i, result in enumerate(results.values()) if result["interval"]]:
        overall = {
            "change": float(_change(errors[judged])),
            "change_interval": intervals(judged)[1],
        }
    return {"confidence": confidence, "targets": results, "overall": overall}


def _metric_name(target: Target, metric: str) -> str:
    if target.task == "classification":
        return "brier"
    return f"log10_{metric}" if target.transform == "log10" else metric


def _sums(
    target: Target, metric: str, labels: np.ndarray, models: Sequence[np.ndarray], owner: np.ndarray
) -> np.ndarray:
    """[compounds, 3]: each model's summed loss, and the number of labels."""
    known = ~np.isnan(labels)
    power = 1 if target.task == "regression" and metric == "mae" else 2
    with np.errstate(divide="ignore", invalid="ignore"):
        measured = target.forward(labels[known])
        losses = [np.abs(target.forward(model[known]) - measured) ** power for model in models]
    if not np.isfinite(losses).all():
        raise MolstrideError(
            f"A value of {target.name!r} is not above zero, so it has no logarithm. "
            "Check the labels, and that neither model has diverged."
        )
    size = owner.max(initial=-1) + 1
    return np.stack([np.bincount(owner[known], each, size) for each in (*losses, None)], axis=1)


def _errors(sums: np.ndarray, rooted: np.ndarray) -> np.ndarray:
    """From [..., targets, 3] to each model's error, [..., targets, 2]."""
    means = sums[..., :2] / np.maximum(sums[..., 2:], 1)
    return np.where(rooted[:, None], np.sqrt(means), means)


def _resampled_sums(sums: np.ndarray, resamples: int, seed: int) -> np.ndarray:
    """[resamples, targets, 3]. One draw of compounds serves both models and every target."""
    size = len(sums)
    if not size:
        return np.zeros((resamples, *sums.shape[1:]))
    generator, step, totals = np.random.default_rng(seed), max(1, _DRAWS_AT_ONCE // size), []
    for start in range(0, resamples, step):
        many = min(step, resamples - start)
        drawn = generator.integers(size, size=(many, size)) + size * np.arange(many)[:, None]
        times = np.bincount(drawn.ravel(), minlength=many * size).reshape(many, size)
        totals.append(times.astype(np.float64) @ sums.reshape(size, -1))
    return np.concatenate(totals).reshape(resamples, *sums.shape[1:])


def _change(errors: np.ndarray) -> np.ndarray:
    """From [..., targets, 2] to the mean over targets. Any error against none counts as +100%."""
    ours, theirs = errors[..., 0], errors[..., 1]
    return np.divide(ours - theirs, theirs, out=np.sign(ours), where=theirs > 0).mean(axis=-1)


def _intervals(
    sums: np.ndarray, resampled: np.ndarray, rooted: np.ndarray, tail: float
) -> tuple[list[float], list[float]]:
    """Percentiles of the first target's difference, and of the mean change of all.

    A small sample tends to miss a model's rare large errors, and plain percentiles then flatter
    it. So for each end, every resample also gets the compound that pulls hardest that way.
    """
    pull = _change(_errors(sums.sum(axis=0) + sums, rooted))
    ends = []
    for compound, level in ((pull.argmin(), tail), (pull.argmax(), 1 - tail)):
        errors = _errors(resampled + sums[compound], rooted)
        draws = [errors[:, 0, 0] - errors[:, 0, 1], _change(errors)]
        ends.append(np.quantile(draws, level, axis=1))
    differences, changes = np.transpose(ends).tolist()
    return differences, changes


def _shortage(target: Target, count: int, labels: np.ndarray, owner: np.ndarray) -> str | None:
    if count < FEWEST_COMPOUNDS:
        return f"{count} labelled compounds, and {FEWEST_COMPOUNDS} are needed"
    if target.task == "classification":
        rarer = min(len(np.unique(owner[labels == label])) for label in (0, 1))
        if rarer < FEWEST_OF_A_CLASS:
            return f"{rarer} compounds of the rarer class, and {FEWEST_OF_A_CLASS} are needed"
    return None
