"""CSV and TSV, in UTF-8."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO

from molstride.data.records import Record
from molstride.data.writers.output import Added, Format, Schema, Writer, encoded, value_text

_NUMBER = r"[-+](?:\d+(?:[.,]\d*)*|[.,]\d+)(?:[eE][-+]?\d+)? *"
_HARMLESS = re.compile(rf"\s*(?:{_NUMBER}|[-+] *)", re.ASCII).fullmatch
_FORMULA = re.compile(r"[\t\r]|\s*[-+=@]").match


@contextmanager
def _open(separator: str, stream: IO[bytes], schema: Schema) -> Iterator[Writer]:
    needs_quotes = re.compile(f'["\r\n{separator}]').search
    # Most rows need no change, and one search of the joined row shows it.
    plain_negative = rf"-\d++(?:\.\d*+)?(?:e[-+]?\d++)?(?:{separator}|$)"
    suspect = re.compile(rf"{separator}(?=[-+=@\s])(?!{plain_negative})").search

    def cell(text: str) -> str:
        if not schema.verbatim and _FORMULA(text) and not _HARMLESS(text):
            text = "'" + text
        return '"' + text.replace('"', '""') + '"' if needs_quotes(text) else text

    def line(cells: Sequence[str]) -> str:
        joined = separator.join(cells)
        if (
            '"' in joined
            or "\n" in joined
            or "\r" in joined
            or joined.count(separator) >= len(cells)
            or suspect(separator + joined)
        ):
            joined = separator.join(map(cell, cells))
        return joined + "\n"

    def write(records: Sequence[Record], added: Added) -> None:
        rows = zip(records, added, strict=True)
        lines = [line((*record.cells, *map(value_text, values))) for record, values in rows]
        stream.write(encoded("".join(lines)))

    stream.write(encoded(line(schema.columns)))
    yield Writer(write)


CSV = Format(".csv", partial(_open, ","), text=True)
FORMATS = (CSV, Format(".tsv", partial(_open, "\t"), text=True))
