"""One name in a registry: its model files, and a numbered log that is only ever added to.

A change is the exclusive creation of the log's next entry. Whoever creates it has seen every entry
before it, so there is no lock to be left behind and no moment between two states.
"""

import hashlib
import logging
import os
import re
from collections.abc import Callable
from pathlib import Path

from molstride.errors import MolstrideError, suggest
from molstride.registry.history import PRODUCTION, Decision, Entry, History, Version
from molstride.registry.storage import open_storage

logger = logging.getLogger(__name__)
_NAME = re.compile(r"[A-Za-z0-9](?:[\w.-]{0,98}\w)?", re.ASCII).fullmatch
_ENTRY = re.compile(r"\d{8}\.json", re.ASCII).fullmatch

Location = str | os.PathLike | None


def names(location: Location) -> list[str]:
    """The names that have a history."""
    storage = open_storage(location)
    storage.require()
    found = filter(_NAME, storage.children(""))
    return sorted(name for name in found if any(map(_ENTRY, storage.children(f"{name}/history"))))


def _is_onnx(content: bytes) -> bool:
    """ONNX starts with the tag of its field 1; safetensors with a length, and then JSON."""
    return content.startswith(b"\x08") and content[4:9] != b"\0\0\0\0{"


class Registry:
    """The versions of `name` at `location`, which is by default MOLSTRIDE_REGISTRY."""

    def __init__(self, location: Location, name: str) -> None:
        if not _NAME(name):
            raise MolstrideError(
                f"{name!r} cannot name a model. Use up to 100 ASCII letters, digits, '.', '-' and "
                "'_', with a letter or digit at each end."
            )
        self.name, self.storage = name, open_storage(location)
        self._entries: list[Entry] = []

    def history(self) -> History:
        """As it is now. It is empty only if the storage answers that there is none."""
        listed = filter(_ENTRY, self.storage.children(f"{self.name}/history"))
        last = max((int(name[:8]) for name in listed), default=0)
        keys = [self._entry_key(number) for number in range(len(self._entries) + 1, last + 1)]
        for key, content in zip(keys, self.storage.read_all(keys), strict=True):
            if content is None:
                raise MolstrideError(
                    f"{self.storage.place(key)} is missing from the history. "
                    "Restore it from a backup."
                )
            self._entries.append(Entry.decode(content, self.storage.place(key)))
        return History(tuple(self._entries))

    def existing_history(self) -> History:
        history = self.history()
        if not history.entries:
            known = names(self.storage.root)
            hint = suggest(self.name, known) if known else "Add one with `molstride promote`."
            raise MolstrideError(f"{self.storage.root} has no model {self.name!r}. {hint}")
        return history

    def resolve(self, reference: str) -> Version:
        """The version that an alias or a number stands for."""
        history = self.existing_history()
        choices = history.aliases | {str(number): number for number in history.versions}
        if reference not in choices:
            raise MolstrideError(
                f"There is no {self.name}@{reference}. {suggest(reference, choices)}"
            )
        return history.versions[choices[reference]]

    def model_path(self, version: Version) -> Path:
        """The version's file on this machine, checked against its hash."""
        try:
            return self.storage.fetch(self._model_key(version), version.sha256)
        except MolstrideError as error:
            raise MolstrideError(f"Cannot read {self.name}@{version.number}. {error}") from None

    def submit(
        self,
        file: Path,
        source: str,
        judge: Callable[[Version | None], Decision],
        dry_run: bool = False,
    ) -> Entry:
        """Add `file` as a version, and make it production if `judge`, given the champion, says so.

        If the champion is replaced meanwhile, `judge` is asked again. A file that the registry
        has already keeps its number.
        """
        content = file.read_bytes()
        sha256 = hashlib.sha256(content).hexdigest()
        decisions: dict[Version | None, Decision] = {}
        stored = False
        while True:
            history = self.history()
            champion, versions = history.production, history.versions
            version = next((v for v in versions.values() if v.sha256 == sha256), None) or Version(
                number=len(versions) + 1,
                sha256=sha256,
                format="onnx" if _is_onnx(content) else "safetensors",
                file_bytes=len(content),
                source=source,
            )
            if champion not in decisions:
                if decisions:
                    logger.info("%s@%s has moved meanwhile: judging again.", self.name, PRODUCTION)
                decisions[champion] = judge(champion)
            decision = decisions[champion]
            entry = Entry(
                action="promote" if decision.promote else "reject",
                version=version,
                previous=champion.number if champion else None,
                reason=decision.reason,
                evidence=decision.evidence,
            )
            if dry_run:
                return entry
            if not stored:
                self._store(version, content)
                stored = True
            if self._append(history, entry):
                return entry

    def rollback(self, to: int | None = None, reason: str = "") -> Entry:
        """Return to the version before the current one, or `to` any that was once production."""
        history = self.existing_history()
        current, line = history.production, history.line
        once = {e.version.number: e.version for e in history.entries if e.action != "reject"}
        if current is None or (to is None and len(line) < 2):
            raise MolstrideError(f"{self.name} has no earlier production version to return to.")
        if to == current.number:
            raise MolstrideError(f"{self.name}@{to} is in production already.")
        if to is not None and to not in once:
            raise MolstrideError(
                f"{self.name}@{to} was never in production. Choose from "
                f"{', '.join(map(str, sorted(once)))}, or use `molstride promote`."
            )
        version = line[-2] if to is None else once[to]
        self.model_path(version)
        entry = Entry(action="rollback", version=version, previous=current.number, reason=reason)
        while not self._append(history, entry):
            history = self.history()
            if history.production != current:
                raise MolstrideError(
                    f"{self.name}@{PRODUCTION} moved during the rollback, which was not made. "
                    "Look at `molstride registry show`, and repeat it if it is still wanted."
                )
        return entry

    def _store(self, version: Version, content: bytes) -> None:
        if not self.storage.create(self._model_key(version), content):
            raise MolstrideError(
                f"{self.storage.place(self._model_key(version))} is damaged: it does not have the "
                "hash in its name. Delete it, and promote again."
            )

    def _append(self, history: History, entry: Entry) -> bool:
        number = len(history.entries) + 1
        if self.storage.create(self._entry_key(number), entry.encode()):
            return True
        # Without this, a listing that lags behind the storage would be tried for ever.
        if len(self.history().entries) < number:
            raise MolstrideError(
                f"{self.storage.place(self._entry_key(number))} exists but is not listed. "
                "Nothing was changed: try again."
            )
        return False

    def _entry_key(self, number: int) -> str:
        return f"{self.name}/history/{number:08}.json"

    def _model_key(self, version: Version) -> str:
        return f"{self.name}/models/{version.sha256}.{version.format}"
