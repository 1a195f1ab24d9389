"""Checked copies of remote files and folders, kept in the cache."""

import hashlib
import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PureWindowsPath
from typing import Any

from molstride.errors import MolstrideError
from molstride.io import atomic
from molstride.io.cache_folder import cache_folder
from molstride.io.remote import stored_hash
from molstride.io.remote.faults import Damaged, explained, retrying
from molstride.io.remote.files import exists
from molstride.io.remote.locations import Location, filesystem, is_local

_DOWNLOADS_AT_ONCE = 8


def fetch(url: Location, companions: Sequence[str] = ()) -> Path:
    """A local copy of a file or folder, which matches the stored hashes. Do not change it.

    companions: suffixes, such as ".csv", of files that come along if they lie beside a file.
    """
    fs, path = filesystem(url)
    with explained(url):
        if is_local(fs):
            fs.info(path)
            return Path(path)
        # Listed anew at each try: a mismatch may mean that the file has just been replaced.
        return retrying(_fetch)(fs, path, os.fspath(url), companions)


def _fetch(fs: Any, path: str, url: str, companions: Sequence[str]) -> Path:
    name, info = path.partition("?")[0].rstrip("/").rpartition("/")[2], fs.info(path)
    if info["type"] == "directory":
        found = fs.find(path, detail=True)
        root = path.rstrip("/")
        files = {
            name + key.removeprefix(root): entry
            for key, entry in found.items()
            if key.startswith(f"{root}/") and not key.endswith("/") and entry["type"] == "file"
        }
    else:
        beside = [suffix for suffix in companions if exists(url + suffix)]
        files = {name: info} | {name + suffix: fs.info(path + suffix) for suffix in beside}
    for relative in files:
        parsed = PureWindowsPath(relative)
        if parsed.anchor or ".." in parsed.parts:
            raise MolstrideError(
                f"{url} holds {relative!r}, which no file can be named. Rename it."
            )

    # Each state of the content has its own folder, so a copy never changes under its reader.
    stamps = sorted((relative, stored_hash.stamp(entry)) for relative, entry in files.items())
    key = hashlib.sha256(json.dumps([url.rstrip("/"), stamps]).encode()).hexdigest()[:24]
    folder = cache_folder() / "downloads" / key
    with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
        list(pool.map(lambda relative: _download(fs, files[relative], folder / relative), files))
    if not files:
        (folder / name).mkdir(parents=True, exist_ok=True)
    return folder / name


def _download(fs: Any, info: dict[str, Any], target: Path) -> None:
    if stored_hash.stamp(info) and target.is_file() and stored_hash.matches(target, fs, info):
        return
    with atomic.atomic_path(target) as partial:
        try:
            fs.get_file(info["name"], str(partial))
        except PermissionError as error:
            if error.filename:
                raise
            # The bucket's refusal, which must not be taken for the disk's.
            raise OSError(str(error)) from error
        if not stored_hash.matches(partial, fs, info):
            raise Damaged(f"the download of {target.name} does not match its stored hash")
