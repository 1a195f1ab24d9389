"""SMILES files: a molecule a line, and after a space or tab its name."""

import re
from collections.abc import Iterator

from molstride.data.readers.columns import (
    find_column,
    is_measurement,
    is_smiles,
    names_smiles,
    unique_names,
)
from molstride.data.readers.delimited import choose_separator, open_delimited
from molstride.data.readers.options import ReadOptions
from molstride.data.readers.reader import Reader
from molstride.data.readers.stream import TOO_LONG, Input
from molstride.data.readers.table import SAMPLE_ROWS
from molstride.data.records import MAX_RECORD_CHARS, Record, Source, Structure

_NOT_DATA = ("#", "```")
_WITH_EXTENSION = re.compile(r"\s*(\S+ \|[^|]*\|)(?:\s+(.*))?").fullmatch


def _fits(file: Input) -> bool:
    """SMILES and names with spaces between them."""
    lines = _content(file.head(SAMPLE_ROWS)[0])
    return choose_separator(lines, None) == " " and not _is_table(lines)


def _open(file: Input, options: ReadOptions) -> Source:
    head = file.head(SAMPLE_ROWS)[0]
    lines = _content(head)
    if not lines or options.separator is not None or _is_table(lines):
        return open_delimited(file, options)
    header = _is_header(lines[0]) if options.header is None else options.header
    skipped = head.index(lines[0]) + 1 if header else 0
    smiles, rest = _split(lines[0]) if header else ("smiles", "")
    columns = unique_names([smiles, rest or "name"])
    at = 0 if options.smiles_column is None else find_column(options.smiles_column, columns)

    def records() -> Iterator[Record]:
        new = tuple.__new__
        for number, line in enumerate(file.lines(), 1):
            if len(line) > MAX_RECORD_CHARS:
                yield Record(number, (line[:200], ""), Structure(""), TOO_LONG)
            elif (
                number > skipped
                and (cells := _split(line))[0]
                and not cells[0].startswith(_NOT_DATA)
            ):
                structure = new(Structure, (cells[at], "smiles", 0, False, None))
                yield new(Record, (number, cells, structure, None))

    detected = {
        "format": "smi",
        "encoding": file.encoding,
        "header": f"line {skipped}" if header else "none",
        "structure": columns[at],
    }
    return Source(file.name, columns, records, columns[at], {}, detected)


def _split(line: str) -> tuple[str, str]:
    if "|" in line and (found := _WITH_EXTENSION(line)):
        return found[1], (found[2] or "").rstrip()
    words = line.split(None, 1)
    if len(words) == 2:
        return words[0], words[1].rstrip()
    return words[0] if words else "", ""


def _content(lines: list[str]) -> list[str]:
    return [line for line in lines if line.strip() and not line.lstrip().startswith(_NOT_DATA)]


def _is_header(line: str) -> bool:
    word = _split(line)[0]
    return names_smiles(word) or word.lower() in ("structure", "molecule", "mol")


def _is_table(lines: list[str]) -> bool:
    """Whether the lines hold more than a SMILES and a name, or hold them in another order."""
    if not lines:
        return False
    pairs = [_split(line) for line in lines]
    leading = sum(is_smiles(smiles) for smiles, _ in pairs)
    if _is_header(lines[0]):
        return len(pairs[0][1].split()) > 1
    if 2 * leading < len(pairs) and any(
        is_smiles(word) for line in lines for word in re.split(r"[\s,;]+", line)[:20]
    ):
        return leading == 0 or choose_separator(lines, None) in ",;|"
    if all(rest.count("\t") == pairs[0][1].count("\t") > 0 for _, rest in pairs):
        return True
    labels = [rest.split() for _, rest in pairs]
    return all(len(words) > 1 and all(map(is_measurement, words)) for words in labels)


READER = Reader(("smi", "smiles", "cxsmiles", "ism"), _open, fits=_fits, record_end=b"\n")
