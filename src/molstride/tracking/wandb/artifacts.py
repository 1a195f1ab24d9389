"""Model files as W&B artifacts."""

import hashlib
import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from molstride.errors import MolstrideError, listing
from molstride.io.cache_folder import cache_folder
from molstride.store.run_folder import MODEL
from molstride.tracking.wandb import client

logger = logging.getLogger(__name__)
_REFERENCE = re.compile(r"(?:wandb://)?((?:[^/:]+/){1,2}[^/:]+:[^/:]+)").fullmatch


def publish(
    run: Any, model: Path, name: str, alias: str, metadata: Mapping[str, Any], link: str | None
) -> None:
    """Log `model` as a version of the artifact `name`, and link it to the collection `link`."""
    name = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII)[-128:]
    artifact = client.require_client().Artifact(name, type="model", metadata=dict(metadata))
    artifact.add_file(str(model), name=MODEL)

    def send() -> None:
        logged = run.log_artifact(artifact, aliases=[alias])
        if run.offline and link:
            logger.warning("W&B is offline, so the artifact %s is not linked to %s.", name, link)
        elif not (run.offline or run.disabled):
            logged.wait()
            if link:
                run.link_artifact(logged, link, aliases=[alias])

    client.in_time(send)


def fetch_artifact(name: str) -> Path:
    """The model file of `wandb://ENTITY/PROJECT/NAME:ALIAS`, checked against its digest."""
    if not (reference := _REFERENCE(name)):
        raise MolstrideError(f"Cannot read {name!r}. Write wandb://ENTITY/PROJECT/NAME:ALIAS.")
    wandb = client.require_client()
    try:
        if not client.is_online():
            raise MolstrideError("W&B is offline or disabled: unset WANDB_MODE")
        client.require_login()
        artifact = wandb.Api(timeout=int(client.seconds("init_timeout"))).artifact(reference[1])
        files = list(artifact.manifest.entries)
        if MODEL not in files:
            raise MolstrideError(f"it holds no {MODEL}, but {listing(files, 5) or 'nothing'}")
        # An alias moves, so the copy is named for the content.
        key = hashlib.sha256(artifact.digest.encode()).hexdigest()[:24]
        folder = cache_folder() / "downloads" / key
        artifact.download(root=str(folder))
        artifact.verify(root=str(folder))
    except MolstrideError as error:
        raise MolstrideError(f"Cannot fetch {name} ({error}).") from None
    except Exception as error:
        raise MolstrideError(
            f"Cannot fetch {name} ({client.reason(error)}). Check the name, the login and the "
            "network."
        ) from error
    return folder / MODEL
