"""The services that are switched on, as one. Whatever goes wrong in one is only a warning."""

import logging
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from molstride.config.schema import Config
from molstride.tracking.tracker import Tracker

logger = logging.getLogger(__name__)
TRACKERS = [
    "molstride.tracking.wandb.tracker:WandbTracker",
]


class Trackers:
    """False if there are none, so that a caller can spare itself the work of reporting."""

    def __init__(self, config: Config) -> None:
        known = (pkgutil.resolve_name(name)(config) for name in TRACKERS)
        self._active: list[Tracker] = [tracker for tracker in known if tracker.enabled()]
        self._logging = self._active

    def __bool__(self) -> bool:
        return bool(self._active)

    def require(self) -> None:
        for tracker in self._active:
            tracker.require()

    @contextmanager
    def following(self, folder: Path) -> Iterator[Self]:
        started = _tell(
            self._active, "start, so this run is not tracked", lambda t: t.start(folder)
        )
        self._active = self._logging = started
        failed = True
        try:
            yield self
            failed = False
        finally:
            _tell(started, "finish", lambda t: t.finish(failed))

    def log(self, figures: Mapping[str, Any], step: int) -> None:
        what = "log, and gets no more figures from this run"
        self._logging = _tell(self._logging, what, lambda t: t.log(figures, step))

    def describe(self, config: Config, summary: Mapping[str, Any]) -> None:
        what = "record the configuration and the profile"
        _tell(self._active, what, lambda t: t.describe(config, summary))

    def log_model(self, model: Path, name: str, metadata: Mapping[str, Any]) -> None:
        what = "store or link the model, which is in the run folder"
        _tell(self._active, what, lambda t: t.log_model(model, name, metadata))

    def mirror_alias(self, model: Path, name: str, alias: str, metadata: Mapping[str, Any]) -> None:
        what = f"mirror {name}@{alias}, and may still show the model before it"
        _tell(self._active, what, lambda t: t.mirror_alias(model, name, alias, metadata))


def _tell(trackers: list[Tracker], what: str, call: Callable[[Tracker], None]) -> list[Tracker]:
    """Those of `trackers` for which `call` succeeds."""
    succeeded = []
    for tracker in trackers:
        try:
            call(tracker)
        except Exception as error:
            logger.warning("%s could not %s (%s).", tracker.name, what, tracker.reason(error))
        else:
            succeeded.append(tracker)
    return succeeded
