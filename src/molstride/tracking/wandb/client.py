"""The W&B client, kept from prompting, from waiting for ever and from writing to stdout."""

import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from molstride.errors import MolstrideError, require

# The client's own limits are 90 s to start, and none to finish.
_SECONDS = {"init_timeout": 20.0, "finish_timeout": 120.0}


def require_client() -> Any:
    return require("wandb", "wandb", "Weights & Biases")


def seconds(limit: str) -> float:
    """The client's environment variable, such as WANDB_INIT_TIMEOUT, wins. 0 is no limit."""
    return float(os.environ.get(f"WANDB_{limit.upper()}") or _SECONDS[limit])


def is_online() -> bool:
    # The first call starts the client's own process. At exit, that prints the runs that it could
    # not finish to the stdout that it inherits, which would spoil a JSON result.
    sys.stdout.flush()
    stdout = os.dup(1)
    try:
        os.dup2(2, 1)
        settings = require_client().setup().settings
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
    return settings.mode not in ("offline", "dryrun", "disabled")


def require_login() -> None:
    wandb = require_client()
    # Beside a run of the user's own, `login` says no whatever the truth.
    if wandb.run is None and not wandb.login(prompt=False, verify=False):
        raise MolstrideError("not logged in: run `wandb login`, or set WANDB_API_KEY")


def start_run(folder: Path, **options: Any) -> Any:
    """`options` are those of `wandb.init`. Its files go in `folder`, unless WANDB_DIR is set."""
    wandb = require_client()
    if is_online() and options.get("mode") != "offline":
        require_login()
    limits = {limit: seconds(limit) for limit in _SECONDS}
    return wandb.init(
        dir=os.environ.get("WANDB_DIR") or folder,
        reinit="default" if wandb.run is None else "create_new",
        settings=wandb.Settings(console="off", quiet=True, finish_timeout_raises=True, **limits),
        **options,
    )


def reason(error: BaseException) -> str:
    # The client's advice on its Python arguments is of no use to our users.
    text = str(error).partition("Consider increasing")[0]
    return " ".join(text.split()).rstrip(".") or type(error).__name__


def in_time(work: Callable[[], None]) -> None:
    """For the client's calls that take no limit, and retry for as long as the server is down."""
    errors: list[Exception] = []

    def attempt() -> None:
        try:
            work()
        except Exception as error:
            errors.append(error)

    limit = seconds("finish_timeout")
    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    thread.join(limit or None)
    if thread.is_alive():
        raise TimeoutError(f"no answer in {limit:g} s; WANDB_FINISH_TIMEOUT sets the limit")
    if errors:
        raise errors[0]
