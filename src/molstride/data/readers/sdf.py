"""SD files, V2000 and V3000. Records are split here, so that a broken one stays on its own."""

import re
from collections.abc import Iterable, Iterator
from functools import partial

from molstride.data.readers.fields import CUT_SHORT, Entry, as_fields, file_source
from molstride.data.readers.options import ReadOptions
from molstride.data.readers.reader import Reader
from molstride.data.readers.stream import TOO_LONG, Input
from molstride.data.records import MAX_ATOMS, MAX_RECORD_CHARS, Source, Structure, too_many_atoms

COUNTS_LINE = re.compile(r"[ \d]{2}\d[ \d]{2}\d[ \d]{0,40}[Vv][23]000\s*", re.ASCII).fullmatch
FIELD_LINE = re.compile(r">(?:[^<]*+<(.*)>[^>]*+| +(DT\d+) *)").fullmatch

_V3000_ATOMS = re.compile(r"^M  V30 COUNTS +(\d{1,9})", re.MULTILINE).search
_END = "M  END"
_END_OR_FIELD = re.compile(rf"\n({_END}|>[ \d]*<)").search
_HEADER_LINES = 3
_MAY_MATTER = ("$$$$", "000", " ", "\t")


def _fits(file: Input) -> bool:
    return any(map(COUNTS_LINE, file.head(8)[0]))


def _open(file: Input, options: ReadOptions) -> Source:
    return file_source(file, _entries, options, "sdf")


def _entries(lines: Iterable[str]) -> Iterator[Entry]:
    for start, record, closed, too_long in _split(lines):
        end = _block_end(record)
        data = record[end:]
        problem = TOO_LONG if too_long else None
        # Without a blank line or $$$$ after it, the last value may have lost digits.
        if not closed and data and data[-1].strip():
            problem = problem or CUT_SHORT
        yield Entry(start, record[0], _fields(data), partial(_structure, record[:end], problem))


def _split(lines: Iterable[str]) -> Iterator[tuple[int, list[str], bool, bool]]:
    """Each record's first line, its lines, whether $$$$ closed it, and whether it is too long.

    A counts line starts a new record even without $$$$, and fixes where its header is, whatever
    blank lines were added or lost before it.
    """
    record: list[str] = []
    start, size = 1, 0
    for number, line in enumerate(lines, 1):
        if line.endswith(_MAY_MATTER):
            if line.rstrip() == "$$$$":
                if any(map(str.strip, record)):
                    yield start, record, True, size > MAX_RECORD_CHARS
                record, start, size = [], number + 1, 0
                continue
            if len(record) != _HEADER_LINES and COUNTS_LINE(line) and not _in_field(record):
                before, record = record[:-_HEADER_LINES], record[-_HEADER_LINES:]
                if any(map(str.strip, before)):
                    yield start, before, False, size > MAX_RECORD_CHARS
                start, size = number - len(record), sum(map(len, record))
                record[:0] = [""] * (_HEADER_LINES - len(record))
        size += len(line) + 1
        record.append(line)
        if size > MAX_RECORD_CHARS:
            # Keep the start, which names the record, and the end, which may head the next.
            record[-1] = line[:200]
            del record[200 : -_HEADER_LINES - 1]
    if any(map(str.strip, record)):
        yield start, record, False, size > MAX_RECORD_CHARS


def _in_field(record: list[str]) -> bool:
    """Whether the next line is the counts line of a structure block that is a field's value."""
    return len(record) > 2 * _HEADER_LINES and bool(FIELD_LINE(record[-_HEADER_LINES - 1]))


def _block_end(record: list[str]) -> int:
    """The first line after the structure block, which lacks its last line if it was cut."""
    text = "\n".join(record[_HEADER_LINES:])
    found = _END_OR_FIELD(text)
    if found is None:
        return len(record)
    return _HEADER_LINES + text.count("\n", 0, found.end()) + (found[1] == _END)


def _fields(lines: list[str]) -> dict[str, str]:
    found: list[tuple[str, list[str]]] = []
    value: list[str] = []
    for line in lines:
        if line[:1] == ">" and (header := FIELD_LINE(line)):
            value = []
            found.append(((header[1] or header[2] or "").strip(), value))
        else:
            value.append(line)
    for _, value in found:
        while value and not value[-1].strip():
            value.pop()
    return as_fields([(name, "\n".join(value)) for name, value in found])


def _structure(block: list[str], problem: str | None) -> tuple[Structure, str | None]:
    text = "\n".join(block) + "\n"
    return Structure(text, "molblock"), problem or _fault(block, text)


def _fault(block: list[str], text: str) -> str | None:
    if len(block) <= _HEADER_LINES:
        return CUT_SHORT
    counts = block[_HEADER_LINES]
    try:
        atoms, bonds = int(counts[:3]), int(counts[3:6])
    except ValueError:
        return "the record's fourth line does not count its atoms and bonds"
    if "V3000" in counts.upper():
        found = _V3000_ATOMS(text)
        if not found or "M  V30 END CTAB" not in text:
            return CUT_SHORT
        atoms, bonds = int(found[1]), 0
    if atoms > MAX_ATOMS:
        return too_many_atoms(atoms)
    if len(block) < _HEADER_LINES + 2 + atoms + bonds:
        return f"{CUT_SHORT}: it has too few lines for its {atoms} atoms"
    return None if block[-1].startswith(_END) else f"{CUT_SHORT}: it has no 'M  END' line"


READER = Reader(("sdf", "sd", "mol"), _open, fits=_fits, record_end=b"$$$$")
