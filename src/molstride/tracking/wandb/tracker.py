"""Runs and promotions in W&B."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from molstride.config.schema import Config
from molstride.errors import MolstrideError
from molstride.io.atomic import write_text
from molstride.io.cache_folder import cache_folder
from molstride.store import run_folder
from molstride.tracking.tracker import Tracker
from molstride.tracking.wandb import client
from molstride.tracking.wandb.artifacts import publish

logger = logging.getLogger(__name__)


class WandbTracker(Tracker):
    name = "W&B"
    _run: Any

    def enabled(self) -> bool:
        return self.config.wandb.enable

    def require(self) -> None:
        client.require_client()

    def start(self, folder: Path) -> None:
        settings, kept = self.config.wandb, folder / run_folder.WANDB_ID
        options: dict[str, Any] = {
            "project": settings.project,
            "name": settings.name,
            "job_type": "train",
            "config": self.config.model_dump(mode="json"),
        }
        if kept.exists():
            options |= {"id": kept.read_text().strip(), "resume": "allow"}
        try:
            self._run = client.start_run(folder, **options)
        except Exception as error:
            self._run = client.start_run(folder, **options, mode="offline")
            logger.warning(
                "W&B is not available (%s). Tracking offline; send it later with `wandb sync %s`.",
                client.reason(error),
                Path(self._run.dir).parent,
            )
        write_text(kept, f"{self._run.id}\n")

    def log(self, figures: Mapping[str, Any], step: int) -> None:
        """The client drops a `step` that it has had, so an epoch done again is not doubled."""
        self._run.log(dict(figures), step=step, commit=True)

    def describe(self, config: Config, summary: Mapping[str, Any]) -> None:
        self._run.config.update(config.model_dump(mode="json"), allow_val_change=True)
        self._run.summary.update(dict(summary))

    def log_model(self, model: Path, name: str, metadata: Mapping[str, Any]) -> None:
        if self.config.wandb.log_artifacts:
            publish(self._run, model, name, "latest", metadata, self.config.wandb.registry_path)

    def finish(self, failed: bool) -> None:
        files = Path(self._run.dir).parent
        try:
            self._run.finish(exit_code=int(failed))
        except Exception as error:
            remedy = f"send the rest with `wandb sync {files}`"
            raise MolstrideError(f"{client.reason(error)}; {remedy}") from error

    def mirror_alias(self, model: Path, name: str, alias: str, metadata: Mapping[str, Any]) -> None:
        """No offline stand-in here: synced later, it could take the alias from a newer model."""
        settings, folder = self.config.wandb, cache_folder() / "tracking"
        folder.mkdir(parents=True, exist_ok=True)
        options = {"project": settings.project, "name": f"{name}@{alias}", "job_type": "promote"}
        run = client.start_run(folder, **options)
        status = 1
        try:
            publish(run, model, name, alias, metadata, settings.registry_path)
            status = 0
        finally:
            run.finish(exit_code=status)

    def reason(self, error: Exception) -> str:
        return client.reason(error)
