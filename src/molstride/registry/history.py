"""A name's history. Its versions and aliases are stored nowhere else, so they cannot disagree."""

import json
import time
import uuid
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from molstride.errors import MolstrideError

FORMAT_VERSION = 1
PRODUCTION = "production"
LATEST = "latest"


class Version(BaseModel):
    """One model file. `source` is where it was taken from."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    number: Annotated[int, Field(ge=1)]
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    format: Literal["safetensors", "onnx"]
    file_bytes: int
    source: str


class Entry(BaseModel):
    """One decision. `previous` is the version that was in production when it was taken."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format_version: int = FORMAT_VERSION
    # Tells a writer its own entry from another's that says the same.
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    time: str = Field(default_factory=lambda: time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()))
    action: Literal["promote", "reject", "rollback"]
    version: Version
    previous: int | None
    reason: str
    evidence: dict[str, Any] = {}

    def encode(self) -> bytes:
        return (json.dumps(self.model_dump(), indent=1, allow_nan=False) + "\n").encode()

    @classmethod
    def decode(cls, content: bytes, place: str) -> "Entry":
        try:
            document = json.loads(content)
            if (found := document["format_version"]) <= FORMAT_VERSION:
                return cls.model_validate(document)
        except (ValueError, KeyError, TypeError, ValidationError):
            raise MolstrideError(f"{place} is damaged. Restore it from a backup.") from None
        raise MolstrideError(
            f"{place} has registry format {found}, and this molstride reads up to "
            f"{FORMAT_VERSION}. Upgrade molstride."
        )


@dataclass(frozen=True)
class Decision:
    promote: bool
    reason: str
    evidence: dict[str, Any]


@dataclass(frozen=True)
class History:
    entries: tuple[Entry, ...] = ()

    @property
    def versions(self) -> dict[int, Version]:
        return {entry.version.number: entry.version for entry in self.entries}

    @property
    def line(self) -> list[Version]:
        """The production version, last, after those that rollbacks would return to."""
        line: list[Version] = []
        for entry in self.entries:
            if entry.action == "rollback" and entry.version in line:
                del line[len(line) - line[::-1].index(entry.version) :]
            elif entry.action != "reject":
                line.append(entry.version)
        return line

    @property
    def production(self) -> Version | None:
        return next((e.version for e in reversed(self.entries) if e.action != "reject"), None)

    @property
    def aliases(self) -> dict[str, int]:
        current = {PRODUCTION: self.production.number} if self.production else {}
        return current | ({LATEST: max(self.versions)} if self.entries else {})
