"""Which reader opens which input."""

import importlib
import os
from pathlib import Path

from molstride.data.readers.options import DETECT, ReadOptions
from molstride.data.readers.reader import Reader
from molstride.data.readers.stream import GZIP_MARK, Input, empty_file
from molstride.data.readers.xyz import open_folder
from molstride.data.records import Source
from molstride.errors import MolstrideError, suggest

# The modules of this package that declare a `READER`. Content is tried in this order.
_MODULES = (
    "xlsx",
    "parquet",
    "sdf",
    "xyz",
    "smi",
    "delimited",
)
_READERS: list[Reader] = [
    importlib.import_module(f"{__package__}.{module}").READER for module in _MODULES
]
_BY_NAME = {name: reader for reader in _READERS for name in reader.names}

_UNPACK = "Unpack it, or compress it with gzip"
_NOT_READ = {
    b"\xd0\xcf\x11\xe0": ("an old (.xls) or password-protected workbook", "Save it as xlsx"),
    b"BZh91AY&SY": ("compressed with bzip2", _UNPACK),
    b"\xfd7zXZ": ("compressed with xz", _UNPACK),
    b"\x28\xb5\x2f\xfd": ("compressed with Zstandard", _UNPACK),
    b"%PDF-": ("a PDF", "Save the table as CSV or xlsx"),
    b"$RXN": ("a reaction file", "Reactions are not supported: give one molecule a record"),
    b"$RDFILE": ("an RD file", "Export its molecules as SDF"),
    b"<!DOCTYPE": ("a web page", "If it was downloaded, use the address of the raw file"),
    b"<!doctype": ("a web page", "If it was downloaded, use the address of the raw file"),
    b"<?xml": ("XML", "Save it as CSV, xlsx or SDF"),
    b'{"': ("JSON", "Save it as CSV or Parquet"),
    b"[{": ("JSON", "Save it as CSV or Parquet"),
    b"version https://git-lfs": ("a Git LFS pointer", "Fetch the file with `git lfs pull`"),
}


def open_source(location: str | Path, options: ReadOptions = DETECT) -> Source:
    """Open a local file, a folder of XYZ files, or "-" for standard input."""
    path = None if str(location) == "-" else Path(os.path.expanduser(location))
    if path is not None and os.path.isdir(path):
        return open_folder(path, options)
    file = Input(path, options.encoding)
    if not file.start:
        raise empty_file(file.name)
    return _reader_of(file, options).open(file, options)


def expected_rows(source: Source) -> int | None:
    """A count that is near enough for a progress bar. None for a pipe or a packed file."""
    reader = _BY_NAME.get(source.detected.get("format", ""))
    if reader is None or reader.record_end is None or not os.path.isfile(source.name):
        return None
    with open(source.name, "rb") as file:
        if file.peek(2).startswith(GZIP_MARK):
            return None
        blocks = iter(lambda: file.read(1 << 20), b"")
        ends = sum(block.count(reader.record_end) for block in blocks)
    has_header = source.detected.get("header", "").startswith("line")
    return max(ends - has_header, 0) or None


def _reader_of(file: Input, options: ReadOptions) -> Reader:
    """The user's word, then a signature, then the extension, then the text."""
    if options.format is not None:
        name = options.format.lower().lstrip(".")
        if name not in _BY_NAME:
            raise MolstrideError(f"There is no --format {name!r}. {suggest(name, _BY_NAME)}")
        return _BY_NAME[name]
    for reader in _READERS:
        if file.start.startswith(reader.signatures):
            return reader
    for magic, (what, remedy) in _NOT_READ.items():
        if file.start.lstrip().startswith(magic):
            raise MolstrideError(f"{file.name} is {what}, which molstride does not read. {remedy}.")
    if named := _BY_NAME.get(file.extension.lstrip(".")):
        return named
    fitting = (reader for reader in _READERS if reader.fits and reader.fits(file))
    return next(fitting, _BY_NAME["csv"])
