"""Which writer makes which file."""

import gzip
import importlib
import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

from molstride.data.writers.delimited import CSV
from molstride.data.writers.output import Format, Schema, Writer
from molstride.errors import MolstrideError
from molstride.io.atomic import atomic_path

# The modules of this package that declare `FORMATS`.
_MODULES = (
    "delimited",
    "sdf",
    "parquet",
    "xlsx",
)
_BY_EXTENSION: dict[str, Format] = {
    known.extension: known
    for module in _MODULES
    for known in importlib.import_module(f"{__package__}.{module}").FORMATS
}
_BY_EXTENSION |= {f"{name}.gz": known for name, known in _BY_EXTENSION.items() if known.text}


def open_writer(
    path: str | Path | None,
    columns: Sequence[str],
    number_columns: Iterable[str],
    *,
    verbatim: bool = False,
) -> AbstractContextManager[Writer]:
    """The file appears when the block ends cleanly. Without a path, CSV goes to stdout.

    An unknown extension is refused by this call, and nothing is opened until the block starts.
    """
    schema = Schema(distinct_columns(columns), frozenset(number_columns), verbatim)
    if path is None:
        return CSV.open(_Stdout(), schema)
    for extension, known in _BY_EXTENSION.items():
        if str(path).lower().endswith(extension):
            return _to_file(Path(path), known, extension.endswith(".gz"), schema)
    raise MolstrideError(
        f"Cannot tell which format to write from the name {path}. "
        f"End it with one of: {', '.join(_BY_EXTENSION)}."
    )


def distinct_columns(columns: Sequence[str]) -> tuple[str, ...]:
    """An input that is itself an earlier output gives its names up to the new columns."""
    taken, later, names = set(columns), set(), []
    for name in reversed(columns):
        if name in later:
            while name in taken:
                name += "_input"
            taken.add(name)
        later.add(name)
        names.append(name)
    return tuple(reversed(names))


@contextmanager
def _to_file(path: Path, known: Format, zipped: bool, schema: Schema) -> Iterator[Writer]:
    with ExitStack() as stack:
        stream: Any = stack.enter_context(open(stack.enter_context(atomic_path(path)), "wb"))
        if zipped:
            stream = stack.enter_context(gzip.GzipFile("", "wb", 4, stream, mtime=0))
        yield stack.enter_context(known.open(stream, schema))


class _Stdout(io.RawIOBase):
    """UTF-8 whatever the locale, and each chunk at once. A notebook's stdout takes only text."""

    def write(self, content: Any) -> int:
        sys.stdout.flush()
        if hasattr(sys.stdout, "buffer"):
            sys.stdout.buffer.write(content)
        else:
            sys.stdout.write(content.decode())
        sys.stdout.flush()
        return len(content)
