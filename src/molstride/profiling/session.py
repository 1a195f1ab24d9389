"""`with profile():`, which is `molstride profile run` for a part of a program."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from molstride.profiling.output import Output
from molstride.profiling.ranks import rank_and_size
from molstride.profiling.summary import NO_STEPS, format_summary
from molstride.profiling.watch.recording import Recording


@dataclass
class Profile:
    """`report` is the content of `profile.json`, once the block has ended."""

    folder: Path
    report: dict[str, Any] | None = None


@contextmanager
def profile(out: str | Path | None = None, *, force: bool = False) -> Iterator[Profile]:
    """Profile the loop in this block, and write `profile.json` and `report.html` to `out`.

    By default that is a new folder under `profiling_results/`. A summary goes to stderr. An
    exception passes through, and leaves the profile of the steps before it.
    """
    output = Output(out, "loop", force, rank_and_size())
    result, recording = Profile(output.folder), Recording(output.parts)
    try:
        yield result
    finally:
        recording.finish()
        result.report = output.write({"command": None, "exit_status": None})
        result.folder = output.folder
        if result.report is not None:
            print(format_summary(result.report, output.folder), file=sys.stderr)
        elif not output.rank:
            print(f"Warning: {NO_STEPS}", file=sys.stderr)
