"""Featurise once: packed arrays on disk, keyed by content and featuriser version."""

import functools
import hashlib
import json
import logging
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from importlib.metadata import version
from pathlib import Path

import filelock
import numpy as np

from molstride.data.featurisers import FEATURISERS, Featurised, featurise, in_3d
from molstride.data.records import Structure
from molstride.io.cache_folder import cache_folder
from molstride.io.parallel import chunked, ordered_map
from molstride.ragged import Ragged, concatenate

_LAYOUT_VERSION = 1
_CHUNK = 1000
# Stored models hold a digest of their data, which depends on this.
_ROWS_DIGESTED_AT_ONCE = 1000
logger = logging.getLogger(__name__)


def cached_features(
    structures: Sequence[Structure], names: Iterable[str], workers: int
) -> Featurised:
    """The features of `structures`, memory-mapped. A missing or damaged entry is built anew."""
    names = sorted(set(names))
    entry = cache_folder() / "features" / _digest(structures, names)
    # Of the ranks on one machine, the first featurises and the others wait for it.
    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):
            stack.enter_context(filelock.FileLock(entry.parent.with_name("locks") / entry.name))
        return _open_or_build(entry, structures, names, workers)


def _open_or_build(
    entry: Path, structures: Sequence[Structure], names: Sequence[str], workers: int
) -> Featurised:
    if entry.exists():
        try:
            return _open(entry)
        except (OSError, ValueError, KeyError, TypeError):
            logger.warning("The cached features in %s are damaged, and are rebuilt.", entry)
            shutil.rmtree(entry, ignore_errors=True)

    def chunks() -> Iterator[Featurised]:
        work = functools.partial(featurise, names=names)
        return ordered_map(work, chunked(structures, _CHUNK), workers)

    if len(structures) > 10 * _CHUNK:
        logger.info("Featurising %s molecules", f"{len(structures):,}")
    try:
        _write(entry, chunks())
        return _open(entry)
    except OSError as error:
        logger.warning(
            "Cannot write the cache in %s (%s), so features stay in memory. "
            "Set MOLSTRIDE_CACHE to another folder.",
            *(entry.parent, error.strerror),
        )
    parts = list(chunks())
    failures = {
        number * _CHUNK + index: reason
        for number, part in enumerate(parts)
        for index, reason in part.failures.items()
    }
    return Featurised(concatenate([part.features for part in parts]), failures)


def structures_digest(structures: Iterable[Structure], whole: bool = False) -> bytes:
    """Of their text, notation and charge. `whole` adds where their coordinates come from."""
    digest = hashlib.sha256()
    for chunk in chunked(structures, _ROWS_DIGESTED_AT_ONCE):
        digest.update(json.dumps(chunk if whole else [s[:3] for s in chunk]).encode())
    return digest.digest()


def _digest(structures: Sequence[Structure], names: Sequence[str]) -> str:
    versions = [(name, FEATURISERS[name].version) for name in names]
    digest = hashlib.sha256(repr((_LAYOUT_VERSION, version("rdkit"), versions)).encode())
    digest.update(structures_digest(structures, in_3d(names)))
    return digest.hexdigest()[:32]


def _write(entry: Path, chunks: Iterator[Featurised]) -> None:
    """Stream the chunks into a hidden folder, which then takes the entry's name."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=entry.parent, prefix=".partial-") as scratch:
        folder = Path(scratch) / "entry"
        folder.mkdir()
        index: dict = {"arrays": {}, "failures": {}, "checksums": {}}
        with ExitStack() as stack:
            opened = functools.cache(lambda name: stack.enter_context(open(folder / name, "wb")))
            for number, chunk in enumerate(chunks):
                for row, reason in chunk.failures.items():
                    index["failures"][number * _CHUNK + row] = reason
                for name, ragged in chunk.features.items():
                    index["arrays"][name] = [ragged.values.dtype.str, ragged.values.shape[1:]]
                    for suffix, array in (("values", ragged.values), ("counts", ragged.counts)):
                        file, content = f"{name}.{suffix}", array.tobytes()
                        opened(file).write(content)
                        so_far = index["checksums"].get(file, 0)
                        index["checksums"][file] = zlib.crc32(content, so_far)
        text = json.dumps(index)
        (folder / "index").write_text(f"{zlib.crc32(text.encode())}\n{text}")
        try:
            os.rename(folder, entry)
        except OSError:
            if not entry.exists():  # Otherwise another process was quicker, with equal content.
                raise


def _open(entry: Path) -> Featurised:
    checksum, text = (entry / "index").read_text().split("\n", 1)
    index = json.loads(text)
    if int(checksum) != zlib.crc32(text.encode()) or any(
        _checksum(entry / file) != expected for file, expected in index["checksums"].items()
    ):
        raise ValueError("a checksum differs")
    features = {}
    for name, (dtype, shape) in index["arrays"].items():
        counts = np.fromfile(entry / f"{name}.counts", np.int64)
        full = (int(counts.sum()), *shape)
        # An empty file cannot be mapped. asarray drops np.memmap's slow subclass hooks.
        path = entry / f"{name}.values"
        values = np.memmap(path, dtype, "r", shape=full) if full[0] else np.zeros(full, dtype)
        features[name] = Ragged.from_counts(np.asarray(values), counts)
    return Featurised(features, {int(row): reason for row, reason in index["failures"].items()})


def _checksum(path: Path) -> int:
    checksum = 0
    with open(path, "rb") as file:
        while block := file.read(1 << 22):
            checksum = zlib.crc32(block, checksum)
    return checksum
