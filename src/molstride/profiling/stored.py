"""Reading a profile back, whoever wrote it: `profile run`, a training run or a `StepProfiler`."""

import json
from pathlib import Path
from typing import Any

from molstride.errors import MolstrideError
from molstride.profiling.totals import FORMAT_VERSION

PROFILE, PAGE = "profile.json", "report.html"
# The share of time spent waiting for a core from which a reader is warned.
BUSY = 0.15
_HUGE = 1e18


def load_profile(place: str | Path) -> dict[str, Any]:
    """The profile in a file, or in a folder's `profile.json`. It has at least one timed step."""
    path = Path(place) / PROFILE if Path(place).is_dir() else Path(place)
    remedy = f"Name a {PROFILE}, or the folder of `molstride profile run` or `molstride train`."
    try:
        report = json.loads(path.read_bytes())
        refuse_newer(report, path)
        if report["steps"] == 0:
            raise MolstrideError(f"{path} holds no timed step. Profile a longer run.")
        _check(report)
    except MolstrideError:
        raise
    except OSError as error:
        raise MolstrideError(f"Cannot read {path}: {error.strerror}. {remedy}") from error
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise MolstrideError(f"{path} is not a profile, or is damaged. {remedy}") from error
    return report


def refuse_newer(report: dict[str, Any], path: Path) -> None:
    if report["format_version"] > FORMAT_VERSION:
        raise MolstrideError(
            f"{path} has format version {report['format_version']}, and this molstride reads "
            f"up to {FORMAT_VERSION}. Upgrade molstride."
        )


def _check(report: dict[str, Any]) -> None:
    """Every figure that a comparison reads is one, and those that it divides by are above 0."""
    counts = [report["steps"], (report.get("sampling") or report)["steps"]]
    figures = [phase["avg_ms"] for phase in report["phases"].values()]
    optional = [
        report["step_ms"]["std"],
        (report.get("throughput") or {}).get("samples_per_s"),
        (report.get("threads") or {}).get("queued"),
    ]
    for row in report["per_layer"]:
        figures += [row["fwd_ms"], row["bwd_ms"], len(str(row["layer"]))]
        optional.append(row.get("std_ms"))
    if series := report.get("series"):
        for steps, *times in zip(series["steps"], *series["ms"].values(), strict=True):
            counts.append(steps)
            figures += times
    if (
        not all(abs(figure) < _HUGE for figure in figures)
        or not all(figure is None or 0 <= figure < _HUGE for figure in optional)
        or not all(isinstance(count, int) and 0 < count < _HUGE for count in counts)
        or not 1 / _HUGE < report["avg_step_ms"] < _HUGE
    ):
        raise ValueError("not a time")
