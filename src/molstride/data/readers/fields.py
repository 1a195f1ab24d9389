"""Records that each name their own fields (SDF, XYZ), lined up under one set of columns."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from molstride.data.readers.columns import find_column, fold, unique_names
from molstride.data.readers.options import ReadOptions
from molstride.data.readers.stream import Input, empty_file
from molstride.data.records import Record, Source, Structure
from molstride.errors import MolstrideError

TITLE = "title"
CUT_SHORT = "the record is cut short"

_OTHER_FIELDS = "other_fields"
_MOST_FIELDS = 10_000
_PIPE_LINES = 100_000


class Entry(NamedTuple):
    """`structure` is called late, since the pass that collects names does not need it."""

    line: int
    title: str
    fields: dict[str, str]
    structure: Callable[[], tuple[Structure, str | None]]


def as_fields(pairs: list[tuple[str, str]]) -> dict[str, str]:
    fields = dict(pairs)
    if len(fields) < len(pairs) or "" in fields:
        names = unique_names(name for name, _ in pairs)
        return {name: value for name, (_, value) in zip(names, pairs, strict=True)}
    return fields


def file_source(
    file: Input,
    parse: Callable[[Iterable[str]], Iterator[Entry]],
    options: ReadOptions,
    format_name: str,
) -> Source:
    """A file is read through for its fields' names. Of a pipe only the start can be."""
    preview, complete = file.head(_PIPE_LINES) if file.once else (file.lines(), True)
    detected = {"format": format_name, "encoding": file.encoding}
    return entry_source(
        file.name, parse(preview), complete, lambda: parse(file.lines()), options, detected
    )


def entry_source(
    name: str,
    preview: Iterable[Entry],
    complete: bool,
    entries: Callable[[], Iterator[Entry]],
    options: ReadOptions,
    detected: Mapping[str, str],
) -> Source:
    """Fields that `preview` does not show are kept, as JSON, in a last column."""
    column_of, titled = _survey(name, preview)
    complete = complete and len(column_of) < _MOST_FIELDS
    fields = list(dict.fromkeys(column_of.values()))
    *_, title, other = unique_names([*fields, TITLE, _OTHER_FIELDS])
    titled = titled or not complete or not fields
    columns = (*[title] * titled, *fields, *[other] * (not complete))
    index = {column: position for position, column in enumerate(columns)}
    position = {field: index[column] for field, column in column_of.items()}
    at = None if options.smiles_column is None else find_column(options.smiles_column, columns)

    def records() -> Iterator[Record]:
        for entry in entries():
            cells = [""] * len(columns)
            if titled:
                cells[0] = entry.title
            late = {}
            for field, value in entry.fields.items():
                if field in position and not cells[position[field]]:
                    cells[position[field]] = value
                else:
                    late[field] = value
            if late and complete:
                raise MolstrideError(f"{name} changed while it was being read. Run this again.")
            if late:
                cells[-1] = json.dumps(late, ensure_ascii=False)
            structure, problem = entry.structure()
            if at is not None:
                structure = Structure(cells[at])
            yield Record(entry.line, tuple(cells), structure, problem)

    found = dict(detected)
    if merged := [f"{field} as {column}" for field, column in column_of.items() if field != column]:
        found["respelled"] = ", ".join(merged[:20])
    if at is not None:
        found["structure"] = columns[at]
    return Source(name, columns, records, None if at is None else columns[at], {}, found)


def _survey(name: str, entries: Iterable[Entry]) -> tuple[dict[str, str], bool]:
    """Each field's column, and whether any record has a title.

    `logS` and `LogS` are one column, unless some record has both.
    """
    seen: dict[str, str] = {}
    apart: set[str] = set()
    previous: dict[str, str] | None = None
    titled = False
    for entry in entries:
        titled = titled or bool(entry.title.strip())
        if previous is None or entry.fields.keys() != previous.keys():
            here: set[str] = set()
            for field in entry.fields:
                if field in seen or len(seen) < _MOST_FIELDS:
                    folded = seen.setdefault(field, fold(field))
                    (apart if folded in here else here).add(folded)
        previous = entry.fields
    if previous is None:
        raise empty_file(name)
    first: dict[str, str] = {}
    return {
        field: field if folded in apart else first.setdefault(folded, field)
        for field, folded in seen.items()
    }, titled
