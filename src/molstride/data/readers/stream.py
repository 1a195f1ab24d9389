"""The bytes and lines of a file or a pipe, gzipped or not, in bounded memory."""

import gzip
import io
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import IO, Any

from molstride.data.readers.encoding import choose_encoding
from molstride.data.records import MAX_RECORD_CHARS
from molstride.errors import MolstrideError

GZIP_MARK = b"\x1f\x8b"
TOO_LONG = f"the record has more than {MAX_RECORD_CHARS:,} characters"

_BLOCK = 1 << 16
_HEAD_CHARS = 4 * MAX_RECORD_CHARS


def empty_file(name: str) -> MolstrideError:
    return MolstrideError(f"{name} is empty. Check that it was saved or copied in full.")


class _Rejoined(io.RawIOBase):
    """A stream with the bytes that were already taken from it put back in front."""

    def __init__(self, start: bytes, rest: Any) -> None:
        self._start, self._rest = io.BytesIO(start), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._start.readinto(buffer) or self._rest.readinto1(buffer)


class Input:
    """A file, which can be read again and again, or a pipe (`once`), which cannot."""

    def __init__(self, path: Path | None, encoding: str | None = None) -> None:
        self.path = path
        self.name = "standard input" if path is None else str(path)
        self._given_encoding = encoding
        self._head: list[str] = []
        self._spent = False
        self._kept = ExitStack()
        weakref.finalize(self, self._kept.close)
        with self._explained():
            self.once = path is None or not path.is_file()
            if self.once:
                self.start, self._pipe = self._open(self._kept)
            else:
                with ExitStack() as stack:
                    self.start, _ = self._open(stack)

    @property
    def extension(self) -> str:
        name = self.path.name.lower().removesuffix(".gz") if self.path else ""
        return Path(name).suffix

    @cached_property
    def _codec(self) -> tuple[str, str]:
        return choose_encoding(self.name, self.start, self._given_encoding)

    @property
    def encoding(self) -> str:
        return self._codec[0]

    def head(self, count: int) -> tuple[list[str], bool]:
        """The first `count` lines, fewer if they are huge, and whether they are all there is."""
        lines: list[str] = []
        size = 0
        for line in self._replay() if self.once else self.lines():
            if len(lines) == count or size > _HEAD_CHARS:
                return lines, False
            lines.append(line)
            size += len(line)
        return lines, True

    def lines(self) -> Iterator[str]:
        """Lines without their ends. One that is too long is cut to just above the limit."""
        if not self.once:
            return chain.from_iterable(self._blocks())
        if self._spent:
            raise MolstrideError(f"{self.name} can be read only once. Save it to a file first.")
        self._spent = True
        return chain(self._head, self._unread)

    def seekable(self) -> Path:
        """A plain file with the same bytes, for the formats whose index is at the end."""
        if self.path is not None and not self.once and not self._gzipped:
            return self.path
        copy = Path(self._kept.enter_context(tempfile.TemporaryDirectory())) / "input"
        with self._bytes() as stream, open(copy, "wb") as target:
            shutil.copyfileobj(stream, target)
        return copy

    @cached_property
    def _unread(self) -> Iterator[str]:
        return chain.from_iterable(self._blocks())

    def _replay(self) -> Iterator[str]:
        yield from self._head
        for line in self._unread:
            self._head.append(line)
            yield line

    def _blocks(self) -> Iterator[list[str]]:
        with self._bytes() as stream:
            text = io.TextIOWrapper(stream, *self._codec)
            rest = text.read(1).lstrip("\ufeff")
            while block := text.read(_BLOCK):
                lines = (rest + block).split("\n")
                lines[0] = lines[0][: MAX_RECORD_CHARS + 1]
                rest = lines.pop()
                yield lines
            # DOS ends a file with Ctrl-Z, and some instruments pad it with zeros.
            if rest := rest.rstrip("\x1a\0\n"):
                yield [rest]

    @contextmanager
    def _bytes(self) -> Iterator[IO[bytes]]:
        with self._explained(), ExitStack() as stack:
            yield self._pipe if self.once else self._open(stack)[1]

    def _open(self, stack: ExitStack) -> tuple[bytes, IO[bytes]]:
        stream: Any = stack.enter_context(self.path.open("rb")) if self.path else sys.stdin.buffer
        start = stream.read(_BLOCK)
        self._gzipped = start.startswith(GZIP_MARK)
        if self._gzipped:
            stream = gzip.GzipFile(fileobj=io.BufferedReader(_Rejoined(start, stream)))
            start = stream.read(_BLOCK)
        return start, io.BufferedReader(_Rejoined(start, stream), _BLOCK)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise MolstrideError(
                f"{self.name} is a damaged or cut-short gzip file ({error}). Copy it again."
            ) from None
        except UnicodeError as error:
            raise MolstrideError(
                f"{self.name} is not in {self.encoding} ({error}). Name another --encoding."
            ) from None
        except OSError as error:
            raise MolstrideError(
                f"Cannot read {self.name}: {error.strerror or error}. "
                "Check the path and its permissions."
            ) from None
