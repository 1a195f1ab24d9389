"""What a tracking service is told."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from molstride.config.schema import Config


class Tracker(ABC):
    """One service. Override what it can take, and import its client only in those methods.

    An error from `require` stops the run before any work. Any other becomes a warning.
    """

    name: ClassVar[str]

    def __init__(self, config: Config) -> None:
        self.config = config

    @abstractmethod
    def enabled(self) -> bool:
        """Whether the user has asked for this service. If not, nothing else is called."""

    def require(self) -> None:
        """Raise `MolstrideError` if the client is not installed."""

    def start(self, folder: Path) -> None:
        """A run begins in `folder`, or is resumed there."""

    def log(self, figures: Mapping[str, Any], step: int) -> None:
        """An epoch's figures, or the test's. A resumed run may repeat a `step`."""

    def describe(self, config: Config, summary: Mapping[str, Any]) -> None:
        """The finished run's settings and profile."""

    def log_model(self, model: Path, name: str, metadata: Mapping[str, Any]) -> None:
        """The finished run's model file."""

    def finish(self, failed: bool) -> None:
        """Follows each `start` that succeeded."""

    def mirror_alias(self, model: Path, name: str, alias: str, metadata: Mapping[str, Any]) -> None:
        """The registry's `name@alias` is now `model`. This comes outside any run."""

    def reason(self, error: Exception) -> str:
        """An error from any of these, as a warning should give it."""
        return str(error) or type(error).__name__
