"""Parquet, a batch of rows at a time."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from molstride.data.readers.cells import cell_text
from molstride.data.readers.columns import structure_column, unique_names
from molstride.data.readers.options import ReadOptions
from molstride.data.readers.reader import Reader
from molstride.data.readers.stream import TOO_LONG, Input
from molstride.data.readers.table import SAMPLE_ROWS
from molstride.data.records import MAX_RECORD_CHARS, Record, Source, Structure
from molstride.errors import MolstrideError

_BATCH_CELLS = 100_000


def _open(file: Input, options: ReadOptions) -> Source:
    """A record's line is its row, counted from 1."""
    import pyarrow as pa

    path = file.seekable()
    with closing(_read(file, path)) as start:
        schema = next(start)
        sample = list(islice(start, SAMPLE_ROWS))
    columns = unique_names(schema.names)
    at = structure_column(file.name, columns, sample, options)

    def records() -> Iterator[Record]:
        for line, cells in enumerate(islice(_read(file, path), 1, None), 1):
            if len("".join(cells)) > MAX_RECORD_CHARS:
                yield Record(line, tuple(cell[:200] for cell in cells), Structure(""), TOO_LONG)
            else:
                yield Record(line, cells, Structure("" if at is None else cells[at]))

    detected = {"format": "parquet"}
    if any(pa.types.is_floating(kind) or pa.types.is_decimal(kind) for kind in schema.types):
        detected["decimal"] = "."
    if at is not None:
        detected["structure"] = columns[at]
    return Source(file.name, columns, records, detected.get("structure"), {}, detected)


def _read(file: Input, path: Path) -> Any:
    """Yield the schema, and then each row's cells."""
    import pyarrow as pa
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as table:
            yield table.schema_arrow
            rows = _BATCH_CELLS // (len(table.schema_arrow) + 1) + 1
            for batch in table.iter_batches(rows, use_threads=False):
                yield from zip(*map(_texts, batch.columns), strict=True)
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise MolstrideError(
            f"{file.name} is not a whole Parquet file ({error}). "
            "Copy it again, or name its real --format."
        ) from None


def _texts(column: Any) -> list[str]:
    import pyarrow as pa

    kind = column.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):
        # Arrow spells a float32 as 0.1, where Python would give 0.10000000149011612.
        texts = column.cast(pa.string()).to_pylist()
        return ["" if text in (None, "nan", "-nan") else text for text in texts]
    if pa.types.is_timestamp(kind):
        column = column.cast(pa.timestamp("us", kind.tz), safe=False)
    return [value if type(value) is str else cell_text(value) for value in column.to_pylist()]


# The byte after the mark is binary, unlike that of a header that starts with `PAR1_IC50`.
READER = Reader(("parquet", "pq"), _open, signatures=(b"PAR1\x15", b"PAR1\0"))
