"""Which encoding a text file is in."""

import codecs
import re

from molstride.errors import MolstrideError

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_WESTERN = "windows-1252"
_OR_WESTERN = "molstride-or-western"
# Western text has an accent here and there. Whole words of high bytes are another script.
_OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{4}").search
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]").findall


def _as_western(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode(_WESTERN, "replace"), error.end


codecs.register_error(_OR_WESTERN, _as_western)


def choose_encoding(name: str, start: bytes, given: str | None) -> tuple[str, str]:
    """The encoding and the error handler for a file that begins with `start`.

    A file whose first accent comes after `start` is taken for UTF-8, so there the bytes that
    are not UTF-8 are read as Windows-1252.
    """
    if given is not None:
        try:
            "".encode(given)
        except (LookupError, ValueError):
            raise MolstrideError(
                f"There is no text encoding {given!r}. "
                "Give --encoding a name such as utf-8, utf-16, cp1252 or shift_jis."
            ) from None
        return given, "strict"
    encoding = _detect(name, start)
    return encoding, _OR_WESTERN if encoding == "utf-8" else "replace"


def _detect(name: str, start: bytes) -> str:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 and min(even, odd) <= len(start) / 40:
        return "utf-16-le" if odd > even else "utf-16-be"
    if len(_CONTROL(start.rstrip(b"\0"))) > 8 + len(start) / 20:
        raise MolstrideError(f"{name} is not a text file. Save it as CSV, or name its --format.")
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(start)
    broken = len(re.findall("[\udc80-\udcff]", text))
    if broken <= (len(re.findall("[^\0-\x7f]", text)) - broken) / 2:
        return "utf-8"
    if found := _OTHER_SCRIPT(start):
        line = len(start[: found.end()].splitlines())
        raise MolstrideError(
            f"{name} is not in UTF-8, and line {line} does not look like Windows-1252 either. "
            "Name its encoding with --encoding (cp1251, shift_jis, gbk, euc_kr...), "
            "or save it as UTF-8."
        )
    return _WESTERN
