"""Excel workbooks, one sheet of them, through openpyxl's streaming reader."""

import re
import warnings
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from molstride.data.readers.cells import cell_text, detected_decimal
from molstride.data.readers.columns import fold, is_smiles, names_smiles
from molstride.data.readers.options import ReadOptions
from molstride.data.readers.reader import Reader
from molstride.data.readers.stream import Input
from molstride.data.readers.table import SAMPLE_ROWS, Row, find_layout, table_source
from molstride.data.records import Source
from molstride.errors import MolstrideError, listing, require, suggest

_ESCAPE = re.compile(r"_x((?:00|FF)[0-9A-F]{2})_")
_SPARE_COLUMNS = 20

_Values = tuple[int, list[Any]]


def _open(file: Input, options: ReadOptions) -> Source:
    """A record's line is its row in the sheet."""
    path = file.seekable()
    with _workbook(file, path) as book:
        sheet, sample, declared = _choose_sheet(file, path, book, options)
    complete = len(sample) < SAMPLE_ROWS
    width = max((len(values) for _, values in sample), default=0)
    # A note may stand beside the table further down. Formatting alone can inflate the figure.
    if not complete and width < declared <= width + _SPARE_COLUMNS:
        width = declared

    def as_row(line: int, values: list[Any]) -> Row:
        return line, [*map(cell_text, values), *[""] * (width - len(values))], None

    def rows() -> Iterator[Row]:
        with _workbook(file, path) as book:
            yield from (as_row(*found) for found in _values(file, path, book[sheet]))

    layout = find_layout(file.name, [as_row(*found) for found in sample], complete, options)
    detected = {"format": "xlsx", "sheet": sheet}
    detected |= detected_decimal(value for _, values in sample for value in values)
    return table_source(file.name, layout, rows, detected)


def _choose_sheet(
    file: Input, path: Path, book: Any, options: ReadOptions
) -> tuple[str, list[_Values], int]:
    """The sheet's name, its first rows, and the number of columns that it claims."""
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    if options.sheet is not None:
        sheets = [_named(file, book.worksheets, str(options.sheet))]
    found = []
    for sheet in sheets:
        declared = sheet.max_column or 0
        with closing(_values(file, path, sheet)) as rows:
            if sample := list(islice(rows, SAMPLE_ROWS)):
                found.append((sheet.title, sample, declared))
    if not found:
        raise MolstrideError(f"{file.name} has no cells to read. Name another --sheet or file.")
    if options.needs_structure:
        found = [one for one in found if _has_molecules(one[1])] or found
    if len(found) > 1:
        raise MolstrideError(
            f"{file.name} has several sheets that could hold the data: "
            f"{listing(title for title, _, _ in found)}. Choose one with --sheet."
        )
    return found[0]


def _named(file: Input, sheets: list[Any], name: str) -> Any:
    by_name = {str(position): sheet for position, sheet in enumerate(sheets, 1)}
    by_name |= {fold(sheet.title): sheet for sheet in sheets}
    if fold(name) not in by_name:
        titles = [sheet.title for sheet in sheets]
        raise MolstrideError(f"{file.name} has no sheet {name!r}. {suggest(name, titles)}")
    return by_name[fold(name)]


def _has_molecules(sample: list[_Values]) -> bool:
    rows = [[value for value in values if isinstance(value, str)] for _, values in sample]
    molecules = sum(any(len(cell) > 3 and is_smiles(cell) for cell in row) for row in rows)
    headed = any(names_smiles(cell) for row in rows for cell in row)
    return molecules > 1 or (headed and any(is_smiles(cell) for row in rows for cell in row))


@contextmanager
def _workbook(file: Input, path: Path, formulas: bool = False) -> Iterator[Any]:
    openpyxl = require("openpyxl", "xlsx", "Reading an Excel file")
    # openpyxl warns of each style and extension that it drops, none of which is data.
    warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
    try:
        with open(path, "rb") as stream:
            book = openpyxl.load_workbook(
                stream, read_only=True, data_only=not formulas, keep_links=False
            )
            with closing(book):
                yield book
    except (MolstrideError, MemoryError):
        raise
    except Exception as error:  # Damage surfaces as whatever zipfile or the XML parser trips on.
        raise MolstrideError(
            f"{file.name} is not a whole xlsx workbook ({error}). Save it again as xlsx or CSV, "
            "unpack it if it is an archive, or name its real --format."
        ) from None


def _values(file: Input, path: Path, sheet: Any) -> Generator[_Values, None, None]:
    """The rows that are not empty, without their empty ends."""
    from openpyxl.cell.read_only import EMPTY_CELL

    with ExitStack() as stack:
        formulas: Iterator[tuple[int, Any]] | None = None
        # Some programs state a size that is too small, and openpyxl would stop there.
        sheet.reset_dimensions()
        for line, cells in enumerate(stack.enter_context(closing(sheet.iter_rows())), 1):
            values = [_value(cell) for cell in cells]
            blanks = [
                at
                for at, cell in enumerate(cells)
                if cell.value is None and cell is not EMPTY_CELL and cell.data_type == "n"
            ]
            if blanks:
                # A formula that was never calculated must not pass for an empty cell.
                if formulas is None:
                    twin = stack.enter_context(_workbook(file, path, formulas=True))[sheet.title]
                    twin.reset_dimensions()
                    formulas = enumerate(twin.iter_rows(values_only=True), 1)
                typed = next(row for number, row in formulas if number == line)
                for at in blanks:
                    values[at] = getattr(typed[at], "text", typed[at])
            while values and values[-1] in (None, ""):
                values.pop()
            if values:
                yield line, values


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), value) if "_x" in value else value
    # The format 000 is how a spreadsheet shows the id 007.
    if type(value) is int and value >= 0 and not cell.number_format.strip("0"):
        return str(value).zfill(len(cell.number_format))
    return value


READER = Reader(("xlsx", "xlsm"), _open, signatures=(b"PK\x03\x04",))
