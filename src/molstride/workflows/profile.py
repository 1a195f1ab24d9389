"""Profile a script in a process of its own, and compare two profiles."""

import json
import math
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from molstride import profiling
from molstride.errors import MolstrideError
from molstride.profiling.diff import diff_profiles
from molstride.profiling.output import Output
from molstride.profiling.parts import SETTINGS
from molstride.profiling.ranks import launched_as
from molstride.profiling.stored import load_profile

_BOOT = Path(profiling.__file__).parent / "watch" / "boot"


@dataclass(frozen=True)
class Profiled:
    """`report` is None if no step was seen, and on every rank but the first."""

    status: int
    folder: Path
    report: dict[str, Any] | None


def profile_script(
    command: Sequence[str],
    out: str | Path | None = None,
    *,
    steps: int | None = None,
    force: bool = False,
    environment: Mapping[str, str] = os.environ,
    stdout: int | None = None,
) -> Profiled:
    """Run a Python file, or a program that runs Python, with its arguments."""
    if steps is not None and steps < 1:
        raise MolstrideError(f"--steps is {steps}. Give 1 or more, or leave it out.")
    program = [*_program(command[0]), *command[1:]]
    script = next((word for word in command if word.endswith(".py")), command[0])
    output = Output(out, Path(script).stem, force, launched_as())
    added = {
        SETTINGS: json.dumps({"folder": str(output.parts), "steps": steps}),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_BOOT), environment.get("PYTHONPATH")])),
    }
    try:
        # Descriptors that the shell gave us, as for `<(...)`, are the script's. Ours never pass.
        process = subprocess.Popen(
            program, env={**environment, **added}, stdout=stdout, close_fds=False
        )
    except OSError as error:
        output.discard()
        raise MolstrideError(f"Cannot run {command[0]}: {error.strerror}.") from error
    with _passing_signals_to(process):
        status = process.wait()
        status = 128 - status if status < 0 else status  # As a shell reports a signal.
        words = [word.encode(errors="backslashreplace").decode() for word in command]
        report = output.write({"command": words, "exit_status": status})
    return Profiled(status, output.folder, report)


def compare_profiles(before: str, after: str, fail_above: float | None = None) -> dict[str, Any]:
    if fail_above is not None and not 0 <= fail_above < math.inf:
        raise MolstrideError(f"--fail-above is {fail_above}. Give a share, such as 0.1 for 10%.")
    return diff_profiles(load_profile(before), load_profile(after), fail_above)


def _program(name: str) -> list[str]:
    if os.path.isfile(name) and (name.endswith(".py") or not os.access(name, os.X_OK)):
        return [sys.executable, name]
    # The program that the shell would run, and else our own environment's.
    folders = [os.environ.get("PATH", os.defpath), os.path.dirname(sys.executable)]
    if found := shutil.which(name, path=os.pathsep.join(folders)):
        return [found]
    if os.path.isfile(name):
        return [os.path.abspath(name)]
    raise MolstrideError(
        f"There is no script or program {name!r}. Name a Python file, or a command such as "
        "torchrun, with molstride's own options before it."
    )


@contextmanager
def _passing_signals_to(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """The script decides what a signal means, and we stay to write the profile."""

    def pass_on(number: int, frame: Any) -> None:
        if number != signal.SIGINT or not _shares_our_terminal():
            process.send_signal(number)

    before = {number: signal.signal(number, pass_on) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _shares_our_terminal() -> bool:
    """If so, the script gets Ctrl-C from the terminal, and must not get it twice."""
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
