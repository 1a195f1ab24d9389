"""SMILES strings, RDKit molecules and DataFrames that a Python caller already holds."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from molstride.data.readers.cells import cell_text, detected_decimal
from molstride.data.readers.columns import structure_column, unique_names
from molstride.data.readers.options import DETECT, ReadOptions
from molstride.data.readers.table import SAMPLE_ROWS
from molstride.data.records import Record, Source, Structure
from molstride.errors import MolstrideError

_ACCEPTED = "Pass SMILES strings, RDKit molecules or a pandas DataFrame."


def from_objects(inputs: Any, options: ReadOptions = DETECT) -> Source:
    """Exactly one record for each input, in order. A record's line counts them from 1."""
    at: int | None
    if hasattr(inputs, "columns") and hasattr(inputs, "iloc"):
        name, columns = "the DataFrame", unique_names(map(str, inputs.columns))
        values = [_values(inputs.iloc[:, index]) for index in range(len(columns))]
        sample = [
            [_text(v) for v in row] for row in zip(*(c[:SAMPLE_ROWS] for c in values), strict=True)
        ]
        at = structure_column(name, columns, sample, options)
    else:
        name, columns, values, at = "the input", ("smiles",), [_sequence(inputs)], 0

    def records() -> Iterator[Record]:
        for line, row in enumerate(zip(*values, strict=True), 1):
            cells = tuple(map(_text, row))
            if at is None:
                yield Record(line, cells, Structure(""))
            else:
                yield Record(line, cells, *_structure(row[at], cells[at]))

    column = None if at is None else columns[at]
    detected = {"format": "python"} | ({} if column is None else {"structure": column})
    detected |= detected_decimal(value for series in values for value in series[:SAMPLE_ROWS])
    return Source(name, columns, records, column, {}, detected)


def _values(series: Any) -> Sequence[Any]:
    # NumPy's scalars keep float32's short spelling, which Python's floats would not.
    values = series.to_numpy() if str(series.dtype) == "float32" else series.tolist()
    return [None if gap else v for v, gap in zip(values, series.isna().tolist(), strict=True)]


def _sequence(inputs: Any) -> Sequence[Any]:
    if isinstance(inputs, str) or _is_mol(inputs):
        return [inputs]
    if hasattr(inputs, "iloc"):
        return _values(inputs)
    shape = getattr(inputs, "shape", None)
    if shape is not None and len(shape) != 1:
        if len(shape) == 0 or shape[1:] == (1,):
            return list(inputs.reshape(-1))
        raise MolstrideError(f"Cannot read molecules from a table of shape {shape}. {_ACCEPTED}")
    unordered = (bytes, Mapping, set, frozenset, os.PathLike)
    if isinstance(inputs, unordered) or not isinstance(inputs, Iterable):
        raise MolstrideError(f"Cannot read molecules from a {type(inputs).__name__}. {_ACCEPTED}")
    return list(inputs)


def _is_mol(value: Any) -> bool:
    chem = sys.modules.get("rdkit.Chem")
    return chem is not None and isinstance(value, chem.Mol)


def _text(value: Any) -> str:
    if isinstance(value, str) or not _is_mol(value):
        return cell_text(value)
    from rdkit import Chem, rdBase

    try:
        with rdBase.BlockLogs():
            return str(Chem.MolToSmiles(value))
    except (ValueError, RuntimeError):
        return ""


def _structure(value: Any, text: str) -> tuple[Structure, str | None]:
    if isinstance(value, str | bytes) or not text:
        return Structure(text), None
    if not _is_mol(value):
        return Structure(text), f"a {type(value).__name__} is not a SMILES or an RDKit molecule"
    if not value.GetNumConformers() or not value.GetConformer().Is3D():
        return Structure(text), None
    from rdkit import Chem, rdBase

    try:
        with rdBase.BlockLogs():
            return Structure(Chem.MolToMolBlock(value), "molblock"), None
    except (ValueError, RuntimeError):
        return Structure(text), None
