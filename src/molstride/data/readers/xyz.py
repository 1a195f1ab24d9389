"""XYZ files: plain, extended, and in QM9's own layout; one file or a folder of them."""

import math
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from molstride.data.readers import xyz_comment
from molstride.data.readers.fields import CUT_SHORT, Entry, entry_source, file_source
from molstride.data.readers.options import ReadOptions
from molstride.data.readers.reader import Reader
from molstride.data.readers.stream import TOO_LONG, Input
from molstride.data.readers.xyz_comment import Comment, number
from molstride.data.records import MAX_ATOMS, MAX_RECORD_CHARS, Source, Structure, too_many_atoms
from molstride.errors import MolstrideError

_COUNT = re.compile(r"\s*\d{1,9}\s*", re.ASCII).fullmatch
_ATOM = re.compile(r"\s*(?:[A-Za-z]{1,2}\d*|\d{1,3})(?:\s+[-+]?\.?\d\S*){3}(?:\s|$)").match
_SYMBOL = re.compile(r"([A-Za-z]{1,2})[-_]?\d*").fullmatch
_CELL_VECTOR = re.compile(r"(?i)\s*(?:VEC[123]|Tv)\s").match
_SUFFIXES = (".xyz", ".extxyz", ".xyz.gz", ".extxyz.gz")


def _fits(file: Input) -> bool:
    lines = file.head(3)[0]
    return len(lines) == 3 and bool(_COUNT(lines[0]) and _ATOM(lines[2]))


def _open(file: Input, options: ReadOptions) -> Source:
    notes = xyz_comment.Notes()
    return notes.add_to(file_source(file, partial(_entries, notes), options, "xyz"))


def open_folder(folder: Path, options: ReadOptions) -> Source:
    """Files in natural order. A record's line counts the records, and `file` says where it is."""
    try:
        paths = [
            path
            for path in folder.iterdir()
            if path.name.lower().endswith(_SUFFIXES) and path.name[0] != "." and not path.is_dir()
        ]
    except OSError as error:
        raise MolstrideError(
            f"Cannot read {folder}: {error.strerror}. Check its permissions."
        ) from None
    if not paths:
        raise MolstrideError(
            f"{folder} is a folder without XYZ files. Name a file in it, "
            "or the folder that holds the .xyz files."
        )
    paths.sort(key=lambda path: (re.sub(r"\d+", lambda n: n[0].zfill(20), path.name), path.name))
    notes = xyz_comment.Notes()

    def of_file(path: Path) -> Iterator[Entry]:
        problem: str | None = "the file is empty"
        try:
            for entry in _entries(notes, Input(path, options.encoding).lines()):
                problem = None
                yield entry
        except MolstrideError as error:
            problem = str(error)
        if problem:
            yield _broken(0, "", problem)

    def entries() -> Iterator[Entry]:
        found = ((path.name, entry) for path in paths for entry in of_file(path))
        for count, (name, entry) in enumerate(found, 1):
            stem = re.sub(r"(?i)\.(ext)?xyz(\.gz)?$", "", name)
            # A file's own `id` or `file` is the one that its owner will want to join on.
            fields = {"file": name, "id": stem, **entry.fields}
            yield entry._replace(line=count, fields=fields)

    detected = {"format": "xyz", "files": str(len(paths))}
    return notes.add_to(entry_source(str(folder), entries(), True, entries, options, detected))


def _entries(notes: xyz_comment.Notes, lines: Iterable[str]) -> Iterator[Entry]:
    for start, frame, too_long in _split(lines):
        if not _COUNT(frame[0]):
            yield _broken(start, frame[0][:200], "the record does not start with its atom count")
            continue
        count, text = int(frame[0]), "".join(frame[1:2])
        if too_long:
            yield _broken(
                start, text[:200], too_many_atoms(count) if count > MAX_ATOMS else TOO_LONG
            )
            continue
        body = [line for line in frame[2:] if line.strip()]
        comment = xyz_comment.parse(text, body[:count], body[count:])
        notes.see(comment)
        yield Entry(start, comment.title, comment.fields, partial(_structure, count, body, comment))


def _broken(line: int, title: str, problem: str) -> Entry:
    return Entry(line, title, {}, lambda: (Structure("", "xyz"), problem))


def _split(lines: Iterable[str]) -> Iterator[tuple[int, list[str], bool]]:
    """A frame runs up to the next lone number, so a wrong count cannot shift those after it."""
    frame: list[str] = []
    start = size = 0
    for at, line in enumerate(lines, 1):
        # A comment may be a lone number too. It was a count if a comment and an atom follow.
        if len(frame) == 3 and _COUNT(frame[1]) and _ATOM(line) and not _ATOM(frame[2]):
            yield start, frame[:1], False
            start, frame = start + 1, frame[1:]
        if _COUNT(line) and not (len(frame) == 1 and _COUNT(frame[0])):
            if frame:
                yield start, frame, size > MAX_RECORD_CHARS
            frame = []
        if not frame:
            if not line.strip():
                continue
            start, size = at, 0
        size += len(line) + 1
        if size <= MAX_RECORD_CHARS or len(frame) < 2:
            frame.append(line)
    if frame:
        yield start, frame, size > MAX_RECORD_CHARS


def _structure(count: int, body: list[str], comment: Comment) -> tuple[Structure, str | None]:
    atoms, extra = body[:count], body[count:]
    problem = comment.problem
    if any(map(_CELL_VECTOR, extra + atoms[-3:])):
        problem = xyz_comment.PERIODIC
    elif count > MAX_ATOMS:
        problem = too_many_atoms(count)
    elif len(atoms) < count:
        problem = f"{CUT_SHORT}: it has {len(atoms)} of its {count} atoms"
    elif len(extra) > comment.trailing_lines or any(map(_ATOM, extra)):
        problem = f"the record has more lines than its {count} atoms"
    elif not count:
        problem = "the structure has no atoms"
    if problem:
        return Structure("", "xyz"), problem
    block = [str(count), ""]
    for line in atoms:
        try:
            block.append(_atom(line.split(), comment))
        except (ValueError, IndexError):
            return Structure("", "xyz"), f"{line.strip()[:60]!r} is not an element and x, y, z"
    return Structure("\n".join(block) + "\n", "xyz", comment.charge), None


def _atom(words: list[str], comment: Comment) -> str:
    x, y, z = map(number, words[comment.position_at : comment.position_at + 3])
    if not math.isfinite(x + y + z) or len(words) < comment.width:
        raise ValueError(words)
    return f"{_symbol(words[comment.element_at])} {x:.10f} {y:.10f} {z:.10f}"


def _symbol(word: str) -> str:
    """`Cl` from Cl, CL, Cl2 or 17."""
    if found := _SYMBOL(word):
        return found[1].capitalize()
    if not 1 <= int(word) <= 118:
        raise ValueError(word)
    from rdkit import Chem

    return str(Chem.GetPeriodicTable().GetElementSymbol(int(word)))


READER = Reader(("xyz", "extxyz"), _open, fits=_fits)
