"""Columns that qualify a target row by row, as ChEMBL's relation, units and type do."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np

from molstride.data.labels.column import Column
from molstride.data.labels.names import is_negative_log, words
from molstride.data.labels.numbers import RELATIONS, quoted
from molstride.data.labels.sheet import Sheet
from molstride.errors import MolstrideError, listing

_RELATION = frozenset({"relation", "qualifier", "operator", "modifier", "prefix", "sign", "rel"})
_UNITS = frozenset({"unit", "units"})
_MOLAR = re.compile(r"(?:^|[(\[_,])([pnum]M)[)\]]?$").search


def apply_relations(
    sheet: Sheet, column: Column, given: str | None, is_only: Callable[[], bool]
) -> None:
    """Turn labels into bounds as their relation column says. `is_only`: no other could be meant."""
    if given is not None and given.casefold() == "none":
        return
    index = _relation_column(sheet, column, is_only) if given is None else sheet.find(given)
    if index is None:
        return
    cells = sheet.cells(index)
    for row in column.labelled():
        relation, own = _relation(cells[row]), column.relations[row]
        if relation is None:
            column.mask(row, f"the relation {quoted(_bare(cells[row]))} is not =, < or >")
        elif relation and own and relation != own:
            column.mask(row, f"its sign contradicts column {sheet.columns[index]!r}")
        elif relation:
            column.relations[row] = relation
    if bounds := np.count_nonzero(column.relations):
        sheet.notes.append(f"{sheet.columns[index]!r} makes {bounds} of {column.name!r} bounds.")


def apply_units(
    sheet: Sheet, column: Column, wanted: str | None, is_only: Callable[[], bool]
) -> str | None:
    """The unit of a target. Labels that its units column puts in another are masked."""
    owners = _owners(sheet, _UNITS)
    own = [index for index, owner in owners.items() if owner == column.index]
    if not own and not is_negative_log(column.name):
        orphans = (index for index, owner in owners.items() if owner is None)
        own = [index for index in orphans if index == column.index + 1 or is_only()]
    if not own:
        return wanted
    cells, rows = sheet.cells(own[0]), column.labelled()
    counts = Counter(cells[row].strip() for row in rows if cells[row].strip())
    if not counts:
        return wanted
    found = {unit_key(unit): unit for unit, _ in reversed(counts.most_common())}
    shown = ", ".join(f"{count} in {unit!r}" for unit, count in counts.most_common(6))
    if wanted is None and len(found) > 1:
        raise MolstrideError(
            f"{column.name!r} mixes units ({shown}, by column {sheet.columns[own[0]]!r}). Convert "
            f'them, or keep one with --unit "{column.name}={counts.most_common(1)[0][0]}".'
        )
    unit = wanted or next(iter(found.values()))
    if unit_key(unit) not in found:
        raise MolstrideError(
            f"No label of {column.name!r} is in {unit!r} ({shown}). Convert them: molstride "
            "never changes a unit."
        )
    matching = {cell for cell in counts if unit_key(cell) == unit_key(unit)}
    for row in rows:
        if (cell := cells[row].strip()) not in matching:
            column.mask(row, f"its unit is {quoted(cell) if cell else 'missing'}, not {unit!r}")
    return unit


def note_mixed_types(sheet: Sheet, column: Column) -> None:
    for index, owner in _owners(sheet, frozenset({"type"})).items():
        if owner == column.index:
            cells = sheet.cells(index)
            kinds = sorted({cells[row].strip() for row in column.labelled()} - {""})
            if len(kinds) > 1:
                sheet.notes.append(
                    f"{column.name!r} mixes kinds of measurement ({listing(kinds, 6)}, by column "
                    f"{sheet.columns[index]!r}). Filter the file if they are not comparable."
                )


def note_unit_in_name(sheet: Sheet, column: Column, expected: str) -> None:
    """`expected` is the target's unit, or else the name that it has in a model."""
    own, other = (_MOLAR(unit_key(text)) for text in (column.name, expected))
    if own and other and own[1] != other[1]:
        sheet.notes.append(
            f"{column.name!r} is in {own[1]} by its name, but its numbers are taken as {other[1]}. "
            "Convert the labels: molstride never changes a unit."
        )


def unit_key(unit: str) -> str:
    """Equal for spellings of one unit. Case counts: mM is not Mm."""
    return re.sub("[µμ]", "u", unit).replace(" ", "")


def _relation_column(sheet: Sheet, column: Column, is_only: Callable[[], bool]) -> int | None:
    owners = {
        index: owner
        for index, owner in _owners(sheet, _RELATION).items()
        if any(_relation(cell) is not None and _bare(cell) for cell in set(sheet.cells(index)))
    }
    for index, owner in owners.items():
        if owner == column.index:
            return index
    for index, owner in owners.items():
        cells, name = sheet.cells(index), sheet.columns[index]
        bounds = sum(bool(_relation(cells[row])) for row in column.labelled())
        if not bounds:
            continue
        flag = f'--relation-column "{column.name}={name}"'
        flipped = is_negative_log(column.name)
        beside = index == column.index - 1 or is_only()
        if owner is not None:
            sheet.notes.append(
                f"{name!r} marks {bounds} rows as bounds, but it belongs to "
                f"{sheet.columns[owner]!r}, so their {column.name!r} counts as exact. If it is a "
                f"bound too, write its sign into the cell{'' if flipped else ' or pass ' + flag}."
            )
        elif (is_only() and words(name) in _RELATION) or (beside and not flipped):
            return index
        else:
            mind = " Mind that a concentration's > is its negative logarithm's <."
            raise MolstrideError(
                f"Column {name!r} marks {bounds} rows as bounds, and may or may not apply to "
                f'{column.name!r}. Pass {flag}, or --relation-column "{column.name}=none".'
                + (mind if flipped else "")
            )
    return None


def _owners(sheet: Sheet, kinds: frozenset[str]) -> dict[int, int | None]:
    """Columns named after one of `kinds`, each with the column that its name ties it to, if any.

    "Standard Units" goes with "Standard Value", and "IC50 unit" with "IC50" or "IC50 (nM)".
    """
    names = [words(name).split() for name in sheet.columns]
    bare = [words(re.sub(r"\(.*\)|\[.*\]", "", name)).split() for name in sheet.columns]
    owners: dict[int, int | None] = {}
    for index, name in enumerate(names):
        if kinds.isdisjoint(name[:1] + name[-1:]) or sheet.holds_labels(index):
            continue
        stem = [word for word in name if word not in kinds]
        owners[index] = next(
            (
                other
                for spellings in (names, bare)
                for other, spelling in enumerate(spellings)
                if spelling and spelling in (stem, [*stem, "value"])
            ),
            None,
        )
    return owners


def _bare(cell: str) -> str:
    return cell.strip(" \t'\"")


def _relation(cell: str) -> int | None:
    return RELATIONS.get(_bare(cell))
