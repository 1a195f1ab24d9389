"""CSV, TSV and other delimited text."""

import re
from collections.abc import Iterator

from molstride.data.readers.columns import is_measurement, is_smiles, names_smiles, resembles_smiles
from molstride.data.readers.options import ReadOptions
from molstride.data.readers.quoting import split_rows
from molstride.data.readers.reader import Reader
from molstride.data.readers.stream import Input
from molstride.data.readers.table import (
    SAMPLE_ROWS,
    Row,
    filled,
    find_layout,
    table_source,
    usual_width,
)
from molstride.data.records import Source
from molstride.errors import MolstrideError

# Where two fit equally well the earlier wins, since the comma may be a decimal mark.
_SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
_CX_EXTENSION = re.compile(r"\S \|[^ |][^|]*\|(?:$|[\s,;\"])").search
_SNIFFED_ROWS = 60


def open_delimited(file: Input, options: ReadOptions) -> Source:
    lines, complete = file.head(SAMPLE_ROWS)
    separator = choose_separator(lines, options.separator)
    sample = list(split_rows(lines, separator))
    layout = find_layout(file.name, sample, complete, options)

    def is_record(cells: list[str]) -> bool:
        if len(cells) != layout.width:
            return False
        if layout.structure is None:
            return any(map(is_measurement, cells))
        return is_smiles(cells[layout.structure].strip('"'))

    def rows() -> Iterator[Row]:
        return split_rows(file.lines(), separator, layout.width, is_record)

    word = next((word for word, mark in _SEPARATORS.items() if mark == separator), separator)
    detected = {
        "format": "tsv" if separator == "\t" else "csv",
        "encoding": file.encoding,
        "separator": word,
    }
    return table_source(file.name, layout, rows, detected, separator)


def choose_separator(lines: list[str], given: str | None) -> str:
    """The separator that lays bare the most molecules, and then gives the most even rows."""
    if given is not None:
        separator = {**_SEPARATORS, "\\t": "\t"}.get(given.lower(), given)
        if len(separator) != 1 or separator in '"\r\n':
            raise MolstrideError(
                f"{given!r} cannot separate cells. "
                f"Give --separator one character, or one of: {', '.join(_SEPARATORS)}."
            )
        return separator
    lines = [line for line in lines if line.strip()][:_SNIFFED_ROWS]
    plain = [line for line in lines if not _CX_EXTENSION(line)]
    marks = [m for m in "\t;|," if any(m in line for line in (plain if m == "|" else lines))]
    fits = {mark: _fit(lines, mark) for mark in [*marks, ","]}
    best = max(fits, key=fits.__getitem__)
    molecules, even = fits[best]
    # A space in a SMILES is more often a slip than a separator, so it has to win clearly.
    spaced = [line.split() for line in plain]
    if (
        usual_width(spaced) > 1
        and _fit(plain, " ")[0] > molecules * (2 if even > 1 else 1)
        and not all(resembles_smiles(word) for row in spaced[1:] or spaced for word in row)
    ):
        return " "
    return best


def _fit(lines: list[str], separator: str) -> tuple[int, int]:
    rows = [cells for _, cells, problem in split_rows(lines, separator) if not problem]
    rows = [cells for cells in rows if filled(cells)]
    width = usual_width(rows)
    molecules = sum(
        any(is_smiles(cell) or (len(row) > 1 and names_smiles(cell)) for cell in row)
        for row in rows
    )
    even = sum(len(row) == width for row in rows) if width > 1 else int(separator == ",")
    return molecules, even


READER = Reader(("csv", "tsv"), open_delimited, record_end=b"\n")
