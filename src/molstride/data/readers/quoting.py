"""Lines into cells, by the usual quoting rules.

The standard library's reader lets one stray quote swallow the rest of a file. This one gives
such a row up and reads the lines after it again.
"""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from molstride.data.readers.stream import TOO_LONG
from molstride.data.readers.table import Row
from molstride.data.records import MAX_RECORD_CHARS

_UNCLOSED = "a quote is opened and never closed"
_OPENING = re.compile(r' *"').match
_QUOTED = re.compile(r'(?:[^"]++|"")*+').match
_BLANKS = re.compile(r" *").match
_MOST_CELLS = 100_000


def split_rows(
    lines: Iterable[str],
    separator: str,
    width: int = _MOST_CELLS,
    is_record: Callable[[list[str]], bool] = lambda cells: False,
) -> Iterator[Row]:
    """Rows of at most `width` cells may span lines, unless that would swallow a record."""
    numbered = enumerate(lines, 1)
    again: deque[tuple[int, str]] = deque()
    spaced = separator == " "
    between = None if spaced else separator
    dialect = csv.reader((), delimiter=separator, strict=True).dialect

    def quoted_row(number: int, line: str) -> Row:
        if not spaced and ' "' not in line:
            try:
                return number, next(csv.reader((line,), dialect)), None
            except csv.Error:
                pass
        cells: list[str] = []
        open_cell = _scan(line, separator, cells, None)
        if open_cell is None:
            return number, cells, None
        alone = [*cells, *('"' + open_cell[0]).split(between)]
        suspect = is_record(alone)
        taken, size = [], len(line)
        while size <= MAX_RECORD_CHARS and len(cells) < width:
            following = again.popleft() if again else next(numbered, None)
            if following is None:
                break
            taken.append(following)
            text = following[1]
            size += len(text) + 1
            # The last line of a real cell of several lines can look like a whole record.
            swallows = (suspect or '"' not in text) and is_record(text.split(between))
            if swallows or size > MAX_RECORD_CHARS:
                break
            try:
                open_cell = _scan(text, separator, cells, open_cell)
            except _StrayQuote:
                break
            if open_cell is None:
                if len(cells) > width:
                    break
                return number, cells, None
        again.extendleft(reversed(taken))
        return number, alone, _UNCLOSED

    def row(number: int, line: str) -> Row:
        if len(line) > MAX_RECORD_CHARS:
            return number, line[:200].split(between), TOO_LONG
        return quoted_row(number, line) if '"' in line else (number, line.split(between), None)

    for number, line in numbered:
        if '"' not in line and len(line) <= MAX_RECORD_CHARS:
            yield number, line.split(between), None
            continue
        yield row(number, line)
        while again:
            yield row(*again.popleft())


class _StrayQuote(Exception):
    """A quote that should end a cell of several lines has text after it."""


def _scan(
    line: str, separator: str, cells: list[str], open_cell: list[str] | None
) -> list[str] | None:
    """Append the cells that end on this line. Return the lines so far of one that does not."""
    if separator == " " and open_cell is None:
        line = line.lstrip(" ")
    at = 0
    while True:
        opening = None if open_cell else _OPENING(line, at)
        end = None
        if open_cell or opening:
            inside = _QUOTED(line, opening.end() if opening else at)
            assert inside is not None
            parts = open_cell or []
            parts.append(inside[0].replace('""', '"'))
            if inside.end() == len(line):
                return parts
            end = inside.end() + 1
            if separator != " ":
                end = _after_blanks(line, end)
            if end == len(line) or line[end] == separator:
                cells.append("\n".join(parts))
            elif open_cell:
                raise _StrayQuote
            else:
                end = None  # As in `"dry" toluene`: the quotes are part of the text.
            open_cell = None
        if end is None:
            end = line.find(separator, at)
            end = len(line) if end < 0 else end
            cells.append(line[at:end])
        at = _after_blanks(line, end) if separator == " " else end + 1
        if end == len(line) or (separator == " " and at == len(line)):
            return None


def _after_blanks(line: str, at: int) -> int:
    blanks = _BLANKS(line, at)
    return blanks.end() if blanks else at
