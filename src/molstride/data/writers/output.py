"""What the writers share."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from molstride.data.records import Record

Value = float | str | None
Added = Sequence[Sequence[Value]]


@dataclass(frozen=True)
class Writer:
    """`write(records, added)` appends a chunk: each record's cells, then its added values."""

    write: Callable[[Sequence[Record], Added], None]


@dataclass(frozen=True)
class Schema:
    """`numbers` name the columns of numbers. `verbatim` lets text look like a formula."""

    columns: tuple[str, ...]
    numbers: frozenset[str]
    verbatim: bool


@dataclass(frozen=True)
class Format:
    """`open` takes a binary stream. If `text`, the extension may also have .gz after it."""

    extension: str
    open: Callable[[Any, Schema], AbstractContextManager[Writer]]
    text: bool = False


def value_text(value: Value) -> str:
    """Ten digits resolve 0.01 meV at -10,000 eV; more would only be a network's rounding."""
    if isinstance(value, str):
        return value
    return "" if value is None or value != value else f"{value:.10g}"


def encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
