"""What the module of an input format declares."""

from collections.abc import Callable
from dataclasses import dataclass

from molstride.data.readers.options import ReadOptions
from molstride.data.readers.stream import Input
from molstride.data.records import Source


@dataclass(frozen=True)
class Reader:
    """`names` serve for --format and as extensions.

    signatures: first bytes that prove the format, whatever the file is named.
    fits: guesses from the text, for a file whose extension is no format's.
    record_end: bytes that occur once in each record, by which a progress bar gets its total.
    """

    names: tuple[str, ...]
    open: Callable[[Input, ReadOptions], Source]
    signatures: tuple[bytes, ...] = ()
    fits: Callable[[Input], bool] | None = None
    record_end: bytes | None = None
