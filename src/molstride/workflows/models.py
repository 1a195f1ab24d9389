"""From what a user names as a model to a predictor."""

import os
import re
from contextlib import suppress
from pathlib import Path

from molstride.data.featurisers import FEATURISERS
from molstride.errors import MolstrideError
from molstride.io import remote
from molstride.models.predictor import Predictor
from molstride.store import run_folder
from molstride.store.model_file import read_model

WANDB = "wandb://"
_REFERENCE = re.compile(r"([A-Za-z0-9][\w.-]*)@([\w-]+)", re.ASCII).fullmatch


def model_path(source: str | os.PathLike, registry: str | os.PathLike | None = None) -> Path:
    """The model file on this machine that `source` stands for, downloaded if need be.

    source: a run folder, a model file, a URL of either, NAME@production, NAME@3, or wandb://...
    registry: where NAME is looked up; by default MOLSTRIDE_REGISTRY.
    """
    text = os.fspath(source)
    if text.startswith(WANDB):
        from molstride.tracking.wandb.artifacts import fetch_artifact

        return fetch_artifact(text)
    if remote.is_url(text):
        return _download(text)
    # pathlib would raise for an unknown ~user, a closed folder, or a name that is too long.
    path = Path(os.path.expanduser(text))
    if not os.path.exists(path):
        if reference := _REFERENCE(text):
            from molstride.registry import Registry

            opened = Registry(registry, reference[1])
            return opened.model_path(opened.resolve(reference[2]))
        raise MolstrideError(
            f"There is no model at {path}. Name a run folder, a model file, or NAME@production."
        )
    if path.is_dir() and not os.path.exists(path / run_folder.MODEL):
        raise _no_run(path)
    return path / run_folder.MODEL if path.is_dir() else path


def _download(url: str) -> Path:
    if url.partition("?")[0].endswith((".safetensors", ".onnx")):
        return remote.fetch(url)
    with suppress(remote.NotFound):
        return remote.fetch(remote.join(url, run_folder.MODEL))
    fs, path = remote.filesystem(url)
    with remote.explained(url):
        if remote.retrying(fs.info)(path)["type"] == "directory":
            raise _no_run(url)
    return remote.fetch(url)


def _no_run(place: str | Path) -> MolstrideError:
    return MolstrideError(
        f"{place} holds no {run_folder.MODEL}: it is no run folder, or its run did not finish. "
        "Name another, or train again."
    )


def open_model(source: str | os.PathLike, registry: str | os.PathLike | None = None) -> Predictor:
    path = model_path(source, registry)
    file = read_model(path)
    for name, version in file.manifest.featurisers.items():
        if name not in FEATURISERS or FEATURISERS[name].version != version:
            raise MolstrideError(
                f"{path} needs version {version} of the featuriser {name!r}, which this molstride "
                "does not have. Upgrade molstride."
            )
    return Predictor(file)
