"""Parquet: the input's columns as strings, and added numbers as doubles."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

from molstride.data.records import Record
from molstride.data.writers.output import Added, Format, Schema, Value, Writer, encoded

_GROUP_BYTES = 8 << 20


@contextmanager
def _open(stream: IO[bytes], schema: Schema) -> Iterator[Writer]:
    import pyarrow as pa
    from pyarrow import parquet

    kinds = [pa.float64() if name in schema.numbers else pa.string() for name in schema.columns]
    fields = pa.schema(zip(schema.columns, kinds, strict=True))
    # Chunks are gathered, since small row groups compress and read badly.
    pending: list[Any] = []
    size = 0

    def array(values: Sequence[Value], kind: Any) -> Any:
        if kind == pa.float64():
            return pa.array([None if v is None or v != v else float(v) for v in values], kind)
        try:
            return pa.array(values, kind)
        except UnicodeEncodeError:
            return pa.array([v and encoded(str(v)) for v in values], kind)

    def flush() -> None:
        nonlocal size
        if pending:
            file.write_table(pa.Table.from_batches(pending))
        pending.clear()
        size = 0

    def write(records: Sequence[Record], added: Added) -> None:
        nonlocal size
        rows = [(*record.cells, *values) for record, values in zip(records, added, strict=True)]
        if rows:
            arrays = list(map(array, zip(*rows, strict=True), kinds))
            pending.append(pa.RecordBatch.from_arrays(arrays, schema=fields))
            size += pending[-1].nbytes
        if size > _GROUP_BYTES:
            flush()

    with parquet.ParquetWriter(stream, fields) as file:
        yield Writer(write)
        flush()


FORMATS = (Format(".parquet", _open),)
