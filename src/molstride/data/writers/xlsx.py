"""An Excel workbook with one sheet, in which text is never a formula."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

from molstride.data.records import Record
from molstride.data.writers.output import Added, Format, Schema, Value, Writer, encoded, value_text
from molstride.errors import MolstrideError, require

MAX_ROWS = 1_048_576
_MAX_COLUMNS = 16_384
_MAX_CELL_CHARS = 32_767
_CUT = " [cut to Excel's limit]"
_INSTEAD = "Write a .csv or .parquet file instead."
# The format spells what XML cannot hold as _xHHHH_, so text that looks like that is escaped too.
_UNFIT = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


@contextmanager
def _open(stream: IO[bytes], schema: Schema) -> Iterator[Writer]:
    openpyxl = require("openpyxl", "xlsx", "Writing an Excel file")
    if len(schema.columns) > _MAX_COLUMNS:
        raise MolstrideError(f"An Excel sheet holds at most {_MAX_COLUMNS:,} columns. {_INSTEAD}")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("predictions")
    sheet.freeze_panes = "A2"
    rows = 1

    def cell(value: Value) -> Any:
        if value is not None and not isinstance(value, str) and math.isfinite(value):
            return float(value)
        text = _UNFIT.sub(lambda unfit: f"_x{ord(unfit[0]):04X}_", value_text(value))
        text = encoded(text).decode()
        if len(text) > _MAX_CELL_CHARS:
            text = text[: _MAX_CELL_CHARS - len(_CUT)] + _CUT
        if not text.startswith(("=", "#")):
            return text or None
        # openpyxl would store these as a formula and as an error value.
        typed = openpyxl.cell.WriteOnlyCell(sheet, text)
        typed.data_type = "s"
        typed.quotePrefix = True
        return typed

    def write(records: Sequence[Record], added: Added) -> None:
        nonlocal rows
        rows += len(records)
        if rows > MAX_ROWS:
            raise MolstrideError(
                f"An Excel sheet holds at most {MAX_ROWS - 1:,} rows below its header. {_INSTEAD}"
            )
        for record, values in zip(records, added, strict=True):
            sheet.append([*map(cell, record.cells), *map(cell, values)])

    sheet.append([cell(name) for name in schema.columns])
    try:
        yield Writer(write)
    except BaseException:
        sheet.close()  # openpyxl removes the temporary file that this closes when Python exits.
        raise
    book.save(stream)


FORMATS = (Format(".xlsx", _open),)
