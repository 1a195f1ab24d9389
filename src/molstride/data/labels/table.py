"""A source read whole: each label is a number, a bound, or listed with a reason."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from molstride.data.labels import companions
from molstride.data.labels.advice import NO_LOGARITHM, advice, constant_extras
from molstride.data.labels.choose import by_target, candidates, choose_targets, match_targets
from molstride.data.labels.classes import choose_task, to_classes
from molstride.data.labels.column import Column, read_column
from molstride.data.labels.extras import find_extras, reader_for
from molstride.data.labels.join import file_beside, join
from molstride.data.labels.numbers import EMPTY, quoted
from molstride.data.labels.options import LabelOptions, decimal_mark
from molstride.data.labels.sheet import Sheet, load
from molstride.data.records import Problem, Record, Source, Table
from molstride.data.structures import why_no_compound
from molstride.errors import MolstrideError
from molstride.targets import Target, Task

# With several targets, more empty cells than this are the shape of the data, not slips.
_MOST_GAPS_LISTED = 20


def read_table(source: Source, options: LabelOptions, known: Sequence[Target] = ()) -> Table:
    """Read labels and extra inputs. `Table.source` has the columns of a joined file too.

    `known` are a model's targets. They become the table's, in their order; one that the source
    lacks is missing in every row.
    """
    sheet = _open(source, options)
    decimal = decimal_mark(options.decimal)
    indices = match_targets(sheet, options, known) if known else choose_targets(sheet, options)
    names = [sheet.columns[index] for index in indices if index is not None]
    units = by_target(options.units, names, "--unit")
    logs = by_target(dict.fromkeys(options.log, "log10"), names, "--log")
    relation_columns = by_target(options.relation_columns, names, "--relation-column")
    is_only = cache(lambda: len({*candidates(sheet, options), *indices} - {None}) == 1)

    values = np.full((len(sheet.records), len(indices)), np.nan)
    relations = np.zeros(values.shape, np.int8)
    targets, columns = [], []
    for position, index in enumerate(indices):
        if index is None:
            targets.append(known[position])
            sheet.notes.append(f"There are no labels for {known[position].name!r}.")
            continue
        column = read_column(sheet, index, decimal)
        name = column.name
        target = (
            known[position]
            if known
            else Target(name, transform="log10" if name in logs else "none")
        )
        unit = _stated_unit(target, units.get(name), sheet.source.units.get(name))
        companions.apply_relations(sheet, column, relation_columns.get(name), is_only)
        task = _settle_task(column, target.task if known else options.task)
        if task == "regression":
            unit = companions.apply_units(sheet, column, unit, is_only)
            companions.note_mixed_types(sheet, column)
            companions.note_unit_in_name(sheet, column, unit or target.name)
        if not known:
            target = dataclasses.replace(target, task=task, unit=unit)
        _apply_transform(column, target)
        if not known:
            _require_labels(sheet, column)
            sheet.notes += advice(column, target, sheet.records)
        values[:, position], relations[:, position] = column.values, column.relations
        targets.append(target)
        columns.append(column)

    extra_names = tuple(dict.fromkeys(sheet.columns[i] for i in find_extras(sheet, options.extras)))
    extras, extra_problems = reader_for(sheet, extra_names, decimal)(sheet.records)
    records = _reject_unusable(sheet.records, columns, values, extra_problems)
    usable = np.array([not record.problem for record in records])
    if not known:
        sheet.notes += constant_extras(extra_names, extras[usable])
    problems = _label_problems(sheet, records, columns)
    return Table(
        sheet.source,
        records,
        tuple(targets),
        values,
        relations,
        extra_names,
        extras,
        problems,
        sheet.notes,
    )


def _open(source: Source, options: LabelOptions) -> Sheet:
    source = _with_compounds_only(source)
    if options.labels:
        return join(source, options.labels, options)
    sheet = load(source, options.limit, options.seed)
    if not sheet.records:
        raise MolstrideError(f"{source.name} has no rows. Check that it was saved completely.")
    if all(record.problem for record in sheet.records):
        first = sheet.records[0]
        raise MolstrideError(
            f"No row of {source.name} can be used. Line {first.line}: {first.problem}."
        )
    if (beside := file_beside(source)) and (options.key or not candidates(sheet, options)):
        return join(source, beside, options)
    if options.key:
        raise MolstrideError("--key joins a second file to the structures. Name it with --labels.")
    return sheet


def _with_compounds_only(source: Source) -> Source:
    """Rows of totals or units are rejected first, or one sum would make classes a quantity."""

    def records() -> Iterator[Record]:
        for record in source.records():
            reason = None if record.problem else why_no_compound(record.structure)
            yield record._replace(problem=reason) if reason else record

    return dataclasses.replace(source, records=records)


def _stated_unit(target: Target, declared: str | None, in_file: str | None) -> str | None:
    claims = {"the model": target.unit, "--unit": declared, "the file": in_file}
    stated = {who: unit for who, unit in claims.items() if unit}
    if len(set(map(companions.unit_key, stated.values()))) > 1:
        raise MolstrideError(
            f"The unit of {target.name!r} is "
            + " but ".join(f"{unit!r} by {who}" for who, unit in stated.items())
            + ". Convert the labels: molstride never changes a unit."
        )
    return next(iter(stated.values()), None)


def _settle_task(column: Column, task: Task | None) -> Task:
    labelled = ~np.isnan(column.values)
    numbers = np.where(column.relations == 0, column.values, np.inf)[labelled]
    texts = {row: column.cells[row] for row in column.reasons}
    task = choose_task(column.name, numbers, texts, task)
    if task == "classification":
        to_classes(column.values, column.relations, column.reasons, column.cells)
    return task


def _apply_transform(column: Column, target: Target) -> None:
    if target.transform == "none":
        return
    if target.task == "classification":
        raise MolstrideError(f"{column.name!r} holds two classes. Leave --log out for it.")
    for row in np.flatnonzero(column.values <= 0).tolist():
        column.mask(row, f"{quoted(column.cells[row])} {NO_LOGARITHM}")


def _require_labels(sheet: Sheet, column: Column) -> None:
    if np.isnan(column.values).all():
        row = min(column.reasons, key=lambda row: (column.reasons[row] == EMPTY, row))
        record = sheet.records[row]
        raise MolstrideError(
            f"{column.name!r} has no usable label (line {record.line}: "
            f"{record.problem or column.reasons[row]}). Correct it, or name another --target."
        )


def _reject_unusable(
    records: list[Record], columns: list[Column], values: np.ndarray, extras: list[str | None]
) -> list[Record]:
    """The records, with a problem on each that has no label or lacks an extra input."""
    problems = {row: problem for row, problem in enumerate(extras) if problem}
    for row in np.flatnonzero(np.isnan(values).all(axis=1)).tolist():
        bad = [f"{c.name}: {c.reasons[row]}" for c in columns if c.reasons[row] != EMPTY]
        empty = f"{columns[0].name}: {EMPTY}" if len(columns) == 1 else "every label is empty"
        problems[row] = "; ".join(bad) or empty
    records = records.copy()
    for row, problem in problems.items():
        if not records[row].problem:
            records[row] = records[row]._replace(problem=problem)
    return records


def _label_problems(sheet: Sheet, records: list[Record], columns: list[Column]) -> list[Problem]:
    """The labels lost from rows that are still in use."""
    lost = [
        (row, column, reason)
        for column in columns
        for row, reason in column.reasons.items()
        if not records[row].problem
    ]
    bad = [entry for entry in lost if entry[2] != EMPTY]
    if (gaps := len(lost) - len(bad)) > _MOST_GAPS_LISTED:
        sheet.notes.append(f"{gaps:,} empty cells are missing labels; their rows' others are used.")
        lost = bad
    return [
        Problem(records[row].line, column.cells[row], f"{column.name}: {reason}")
        for row, column, reason in sorted(lost, key=lambda entry: entry[0])
    ]
