"""A model as one file, safetensors or ONNX: named arrays, and a JSON manifest in the metadata."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import ValidationError

from molstride.errors import MolstrideError
from molstride.io.atomic import write_bytes
from molstride.prefixes import without_prefix
from molstride.store import onnx_file
from molstride.store.encodings import decode
from molstride.store.manifest import FORMAT_VERSION, Manifest

_METADATA_KEY = "molstride"
_REMEDY = "Name a run folder or a model file, before any data; or copy the file again."
# The sorted structure keys of the training and validation rows.
SEEN = ("rows.train_keys", "rows.val_keys")
# For each row of the run's data, its part of the split, or -1 if it was rejected.
SPLIT = "rows.split"


@dataclass(frozen=True)
class ModelFile:
    """`arrays` are named `members.INDEX.*`, `graphs.INDEX`, `scaling.*`, `calibration.*`,
    `domain.*` and `rows.*`.

    `file_bytes` is the size of the file that it was read from, if it was.
    """

    manifest: Manifest
    arrays: Mapping[str, np.ndarray]
    file_bytes: int | None = None

    def member_arrays(self, index: int) -> dict[str, np.ndarray]:
        """A member's arrays, decoded: however they are stored, weights are dense floats here."""
        stored = without_prefix(f"members.{index}.", self.arrays)
        return decode(stored, self.manifest.members[index].encodings)

    @property
    def weight_bytes(self) -> int:
        """What the members and the scaling take as stored, without what describes the data."""
        counted = ("members.", "scaling.")
        return sum(array.nbytes for name, array in self.arrays.items() if name.startswith(counted))


def save_model(path: str | Path, model: ModelFile) -> None:
    write_bytes(path, serialise(model, as_onnx=is_onnx_name(path)))


def is_onnx_name(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ".onnx"


def serialise(model: ModelFile, *, as_onnx: bool) -> bytes:
    # safetensors writes an array's memory as it lies, whatever its strides say.
    arrays = {name: np.asarray(array, order="C") for name, array in model.arrays.items()}
    document = model.manifest.model_dump(mode="json")
    document["checksum"] = checksum(document, arrays)
    if not as_onnx:
        return safetensors.numpy.save(arrays, {_METADATA_KEY: json.dumps(document)})
    exported = [i for i, member in enumerate(model.manifest.members) if member.runtime == "onnx"]
    if not exported:
        raise MolstrideError("The model has no ONNX graph. Make one with `molstride export`.")
    return onnx_file.pack(json.dumps(document), arrays, exported)


def read_model(path: str | Path) -> ModelFile:
    """The content decides the format, not the name."""
    try:
        size = Path(path).stat().st_size
        text, arrays = _read(path)
    except OSError as error:
        raise MolstrideError(f"Cannot read the model {path}: {error}. Check the path.") from None

    try:
        document = json.loads(text)
        if (version := document["format_version"]) > FORMAT_VERSION:
            raise MolstrideError(
                f"{path} has model format {version}, and this molstride reads up to "
                f"{FORMAT_VERSION}. Upgrade molstride."
            )
        if document.pop("checksum") == checksum(document, arrays):
            return ModelFile(Manifest.model_validate(document), arrays, size)
    except (json.JSONDecodeError, KeyError, TypeError, ValidationError):
        pass
    raise MolstrideError(f"{path} is damaged: its content is not what was saved. {_REMEDY}")


def _read(path: str | Path) -> tuple[str, dict[str, np.ndarray]]:
    try:
        with safetensors.safe_open(path, "np") as file:
            text = (file.metadata() or {}).get(_METADATA_KEY)
            if text is None:
                raise MolstrideError(f"{path} is not a molstride model: no manifest. {_REMEDY}")
            return text, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError):
        pass
    with open(path, "rb") as other:
        # An ONNX file starts with its version, field 1. This spares reading a huge data file.
        content = other.read() if other.peek(1).startswith(b"\x08") else b""
    if onnx_file.is_sealed(content):
        return onnx_file.unpack(content)
    raise MolstrideError(f"{path} is not a molstride model, or is cut short. {_REMEDY}")


def checksum(document: dict, arrays: Mapping[str, np.ndarray]) -> str:
    """safetensors notices a file that is cut short, but not a changed byte."""
    digest = hashlib.sha256(json.dumps(document, sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(f"{name} {arrays[name].dtype.name} {arrays[name].shape}".encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
