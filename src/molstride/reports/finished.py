"""A finished run, read back from its files."""

import csv
import json
import re
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from molstride.data.records import MAX_RECORD_CHARS
from molstride.errors import MolstrideError
from molstride.profiling.stored import refuse_newer
from molstride.store import run_folder
from molstride.store.manifest import Manifest
from molstride.store.model_file import read_model

# The apostrophe that keeps a spreadsheet from running a cell.
_GUARD = re.compile(r"^'(?=[\t\r]|\s*[-+=@])")


@dataclass(frozen=True)
class Predictions:
    """`which` has the columns that name a row. The arrays are [targets, rows], as in a `Table`."""

    which: dict[str, tuple[str, ...]]
    values: np.ndarray
    relations: np.ndarray
    predicted: np.ndarray

    def cell(self, column: str, row: int) -> str:
        return _GUARD.sub("", self.which[column][row]) if column in self.which else ""


@dataclass(frozen=True)
class Finished:
    metrics: dict[str, Any]
    manifest: Manifest
    settings: str
    history: dict[str, list[float]]
    test: Predictions
    rejected: list[tuple[str, str, str]]
    profile: dict[str, Any]


def read_run(find: Callable[[str], Path]) -> Finished:
    """`find` gives the local path of a run's file, by its name."""
    with _reading(find(run_folder.METRICS)) as path:
        metrics = json.loads(path.read_bytes())
        if metrics["format_version"] > run_folder.FORMAT_VERSION:
            raise MolstrideError(
                f"{path} has format version {metrics['format_version']}, and this molstride reads "
                f"up to {run_folder.FORMAT_VERSION}. Upgrade molstride."
            )
    manifest = read_model(find(run_folder.MODEL)).manifest
    with _reading(find(run_folder.CONFIG)) as path:
        settings = path.read_text(encoding="utf-8")
    with _reading(find(run_folder.HISTORY)) as path:
        columns = zip(*_rows(path), strict=True)
        history = {name: list(map(_number, cells)) for name, *cells in columns}
    with _reading(find(run_folder.TEST_PREDICTIONS)) as path:
        test = _predictions(_rows(path), [target.name for target in manifest.targets])
        if test.values.shape[1] != metrics["split"]["test"]:
            raise ValueError("rows are missing")
    with _reading(find(run_folder.REJECTED)) as path:
        rejected = [(line, _GUARD.sub("", text), reason) for line, text, reason in _rows(path)][1:]
    with _reading(find(run_folder.PROFILE)) as path:
        profile = json.loads(path.read_bytes())
        refuse_newer(profile, path)
    return Finished(metrics, manifest, settings, history, test, rejected, profile)


@contextmanager
def _reading(path: Path) -> Iterator[Path]:
    remedy = "Put back the file that the run wrote, or train again."
    try:
        yield path
    except MolstrideError:
        raise
    except OSError as error:
        raise MolstrideError(f"Cannot read {path}: {error.strerror}. {remedy}") from error
    except (ValueError, LookupError, TypeError, csv.Error) as error:
        raise MolstrideError(f"{path} is damaged, or was edited. {remedy}") from error


def _rows(path: Path) -> Iterator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_CHARS))
    with open(path, encoding="utf-8", newline="") as file:
        yield from csv.reader(file)


def _predictions(rows: Iterator[list[str]], names: list[str]) -> Predictions:
    """By position, since a target may have the name of another column."""
    header = list(map(_plain, next(rows, [])))
    first = len(header) - 2 * len(names)
    if header[first::2] != list(map(_plain, names)):
        raise ValueError("other columns")
    which, numbers, bounds = [], array("d"), {}
    for at, row in enumerate(rows):
        which.append(row[:first])
        try:
            numbers.fromlist(list(map(float, row[first:])))
        except ValueError:
            numbers.fromlist([_number(cell.lstrip("<>")) for cell in row[first:]])
            bounds[at] = [cell.startswith(">") - cell.startswith("<") for cell in row[first::2]]
    values, predicted = np.array(numbers).reshape(len(which), len(names), 2).T
    relations = np.zeros(values.shape, np.int8)
    for at, signs in bounds.items():
        relations[:, at] = signs
    columns = dict(zip(header[:first], zip(*which, strict=True), strict=True))
    return Predictions(columns, values, relations, predicted)


def _plain(column: str) -> str:
    """Without what the writer adds to make a name harmless and distinct."""
    return re.sub("(_input)+$", "", _GUARD.sub("", column))


def _number(cell: str) -> float:
    return float(cell) if cell else np.nan
