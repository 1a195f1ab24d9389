"""`report`: a finished run on one page."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from molstride.errors import MolstrideError
from molstride.io import remote
from molstride.io.atomic import write_text
from molstride.store import run_folder
from molstride.workflows.outputs import local_page

logger = logging.getLogger(__name__)


def report(run: str, output: str | None = None, *, force: bool = False) -> dict[str, Any]:
    """Write the page to `output`; else into the run's folder or, for a URL, the current one."""
    is_url = remote.is_url(run)
    location = run if is_url else os.path.expanduser(run)
    if os.path.isfile(location) or not remote.exists(remote.join(location, run_folder.METRICS)):
        raise MolstrideError(
            f"{run} is not the folder of a finished run: it has no {run_folder.METRICS}. "
            "Name the folder that `train` saved in, as a model alone is not enough; "
            "or finish its run with --resume."
        )
    own = Path(run_folder.REPORT) if is_url else Path(location, run_folder.REPORT)
    if not (output or is_url or force) and own.is_file():
        logger.info("The run has its report already. To make it again, add --force.")
        return {"run": run, "output": str(own), "written": False}

    def find(name: str) -> Path:
        return remote.fetch(remote.join(run, name)) if is_url else Path(location, name)

    path = local_page(output or own, force)
    try:
        _write(path, find, location)
    except (LookupError, TypeError) as error:
        raise MolstrideError(
            f"The files in {run} do not fit together ({error!r}). "
            "Put back those that the run wrote, or train again."
        ) from error
    return {"run": run, "output": str(path), "written": True}


def add_report(folder: Path, location: str) -> None:
    """For a run that has just finished, and that is worth more than its page."""
    try:
        _write(folder / run_folder.REPORT, folder.joinpath, location)
    except Exception as error:
        logger.warning("The run is complete, but has no %s: %r", run_folder.REPORT, error)


def _write(path: Path, find: Callable[[str], Path], location: str) -> None:
    from molstride.reports.finished import read_run
    from molstride.reports.page import render_report

    write_text(path, render_report(read_run(find), location))
