"""SD files: the input's own structure block where it has one, and every column as a field."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from molstride.data.readers.fields import TITLE
from molstride.data.readers.sdf import COUNTS_LINE, FIELD_LINE
from molstride.data.records import Record, Structure
from molstride.data.writers.output import Added, Format, Schema, Writer, encoded, value_text

# Each block here starts at the end of its title line.
_NO_ATOMS = "\n\n\n  0  0  0  0  0  0  0  0  0  0999 V2000\nM  END\n"
_TITLE_COLUMNS = (TITLE, "name", "id", "mol_id")


@contextmanager
def _open(stream: IO[bytes], schema: Schema) -> Iterator[Writer]:
    names = [" ".join(name.splitlines()) for name in schema.columns]
    lowered = [name.lower() for name in names]
    title_at = next((lowered.index(name) for name in _TITLE_COLUMNS if name in lowered), None)

    def entry(record: Record, cells: Sequence[str]) -> str:
        if record.structure.notation == "molblock":
            title, _, rest = record.structure.text.partition("\n")
            rest = "\n" + rest.rstrip("\n").replace("\n$$$$", "\n   $$$$") + "\n"
            block = _NO_ATOMS if record.problem else rest
        else:
            title = "" if title_at is None else cells[title_at][:80]
            block = _NO_ATOMS if record.problem else _drawn(record.structure)
        parts = [_defused(" ".join(title.splitlines())), block]
        for name, text in zip(names, cells, strict=True):
            if name != TITLE or text != title:
                # A blank line would end the value.
                lines = [_defused(line) + "\n" for line in text.splitlines() if line.strip()]
                parts += [f">  <{name}>\n", *lines, "\n"]
        return "".join(parts) + "$$$$\n"

    def write(records: Sequence[Record], added: Added) -> None:
        rows = zip(records, added, strict=True)
        entries = [entry(record, (*record.cells, *map(value_text, more))) for record, more in rows]
        stream.write(encoded("".join(entries)))

    yield Writer(write)


def _defused(line: str) -> str:
    """Indent a line of text that a reader would take for a part of the format."""
    if line.startswith(("$$$$", "M  END")) or FIELD_LINE(line) or COUNTS_LINE(line):
        return "   " + line
    return line


def _drawn(structure: Structure) -> str:
    """A block for a SMILES (a flat drawing) or for coordinates; without atoms if it is invalid."""
    from rdkit import Chem, rdBase

    from molstride.data.structures import parse, parse_whole

    with rdBase.BlockLogs(), suppress(ValueError, RuntimeError, IndexError):
        mol = parse_whole(structure) if structure.notation == "xyz" else parse(structure)
        return "\n" + str(Chem.MolToMolBlock(mol)).partition("\n")[2]
    return _NO_ATOMS


FORMATS = (Format(".sdf", _open, text=True),)
