"""A run as a page."""

import re
import shlex
from collections import Counter
from pathlib import PurePath
from typing import Any

from molstride.errors import listing
from molstride.evaluation.figures import member_name, no_better_than_the_mean
from molstride.html import charts
from molstride.html.page import figure, render
from molstride.io import remote
from molstride.io.redact import without_secrets
from molstride.profiling.page import phase_bars
from molstride.reports import tables
from molstride.reports.finished import Finished
from molstride.reports.pictures import SIZES, Chart, Scored
from molstride.store import run_folder
from molstride.targets import Target

# These keep the page small and quick to make, whatever the size of the run.
_MOST_PICTURED = 24
_FEW_TARGETS = 3
_POINTS_EACH, _POINTS_IN_ALL = 3000, 9600
_MOST_REJECTED, _MOST_REASONS = 200, 8
_LOSSES = {"train_loss": "Training loss", "val_loss": "Validation loss"}


def render_report(run: Finished, location: str) -> str:
    """`location` is the run's folder or URL, as the command that repeats it should name it."""
    metrics, targets, origin = run.metrics, run.manifest.targets, run.manifest.origin
    source = re.split(r"[/\\]", without_secrets(origin["data"] or "").rstrip("/\\"))[-1]
    names = [target.name for target in targets]
    subject = ", ".join(names) if len(names) <= _FEW_TARGETS else f"{len(names)} targets"
    several = len(metrics["members"]) > 1
    reasons = Counter(reason for _, _, reason in run.rejected).most_common(_MOST_REASONS)
    return render(
        "report.html",
        title=f"{subject} from {source}" if source else subject,
        metrics=metrics,
        origin=origin,
        model=" + ".join(member_name(m) for m in metrics["members"] if any(m["weight"].values())),
        weak=listing(no_better_than_the_mean(metrics)),
        tiles=_tiles(run),
        test_tables=tables.test_tables(metrics, targets),
        bounds=int(abs(run.test.relations).sum()),
        members=several and tables.members_table(metrics, targets),
        folds="folds" in metrics and tables.folds_table(metrics["folds"], targets),
        sections=_sections(run),
        unpictured=len(targets[_MOST_PICTURED:]),
        unfolded=len(targets) <= _FEW_TARGETS,
        first_only=several or metrics["members"][0]["count"] > 1,
        losses=[
            _curve(run, column, "loss", title, (480, 240)) for column, title in _LOSSES.items()
        ],
        problems=len(run.rejected),
        rejected=run.rejected[:_MOST_REJECTED],
        reasons=reasons if len(run.rejected) > _MOST_REJECTED else [],
        profile=run.profile,
        stages=charts.bars(run.profile["stages"], _duration),
        phases=phase_bars(run.profile) if run.profile["steps"] else "",
        command=command(location, from_file=bool(origin["data"])),
        is_url=remote.is_url(location),
        settings=without_secrets(run.settings),
    )


def command(location: str, from_file: bool) -> str:
    """For a POSIX shell. It names a new folder, since `config.yaml` names the run's own."""
    if remote.is_url(location):
        config, again = run_folder.CONFIG, "again"
    else:
        folder = PurePath(location)
        config = (folder / run_folder.CONFIG).as_posix()
        again = f"{folder.as_posix()}-again" if folder.name not in ("", "..") else "again"
    data = [] if from_file else ["DATA"]
    return shlex.join(["molstride", "train", *data, "--config", config, "--out", again])


def _tiles(run: Finished) -> list[tuple[str, str]]:
    metrics, (target, *others) = run.metrics, run.manifest.targets
    if others:
        tiles = [("Targets", figure(len(others) + 1))]
    else:
        ours, means = (metrics[part][target.name] for part in ("test", "mean_predictor"))
        (key, name), *rest = tables.shown(target).items()
        other, other_name = rest[0 if target.task == "classification" else 1]
        tiles = [
            (f"Test {name}", figure(ours[key])),
            (f"Baseline {name}", figure(means[key])),
            (f"Test {other_name}", figure(ours[other])),
        ]
    return [
        *tiles,
        ("Rows used", figure(metrics["rows"]["used"])),
        ("Rows rejected", figure(metrics["rows"]["rejected"])),
        ("Epochs", figure(metrics["training"]["epochs"])),
    ]


def _sections(run: Finished) -> list[dict[str, Any]]:
    targets, sections = run.manifest.targets[:_MOST_PICTURED], []
    points = min(_POINTS_EACH, _POINTS_IN_ALL // len(targets))
    for index, target in enumerate(targets):
        scored, (key, name) = Scored(run.test, index, target), tables.judged_by(target)
        sections.append(
            {
                "target": target,
                "figure": f"{name} {figure(run.metrics['test'][target.name][key])}",
                "labels": len(scored.rows),
                "charts": [*scored.charts(points), _validation_curve(run, target)],
                "worst": scored.worst(8 if len(targets) <= _FEW_TARGETS else 4),
            }
        )
    return sections


def _validation_curve(run: Finished, target: Target) -> Chart:
    key, name = tables.judged_by(target)
    prefix = "val_" if len(run.manifest.targets) == 1 else f"val_{target.name}_"
    label = f"{name} ({target.unit})" if target.unit and key == "rmse" else name
    return _curve(run, prefix + key, label, f"Validation {name} by epoch", SIZES[target.task])


def _curve(run: Finished, column: str, label: str, title: str, size: tuple[int, int]) -> Chart:
    epochs = list(map(int, run.history["epoch"]))
    values = run.history.get(column, [None] * len(epochs))
    positive = [value for value in values if value and value > 0]
    steep = len(positive) == len(values) and max(positive) > 20 * min(positive)
    markup = charts.lines({label: (epochs, values)}, "epoch", label, size=size, log_y=steep)
    return Chart(title, markup)


def _duration(seconds: float) -> str:
    return f"{figure(seconds, 2)} s" if seconds < 120 else f"{figure(seconds / 60, 2)} min"
