"""One cell as a number. Its column says what a point and a comma mean."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

Role = Literal["decimal", "thousands", "unclear"]

MARK_NAMES = {".": "point", ",": "comma"}
_OTHER_MARK = {".": ",", ",": "."}
RELATIONS = {
    **dict.fromkeys(("", "=", "=="), 0),
    **dict.fromkeys(("<", "<=", "=<", "<<", "≤", "≦", "⩽", "＜"), -1),
    **dict.fromkeys((">", ">=", "=>", ">>", "≥", "≧", "⩾", "＞"), 1),
}
EMPTY = "the cell is empty"

_LONGEST = 400
_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("\u2212\u2010\u2011\u2012\u2013\ufe63\uff0d", "-")
    | dict.fromkeys("\u00a0\u2009\u202f'’", " ")
)
_CELL = re.compile(
    r"([<>=≤≥≦≧⩽⩾＜＞]{0,2}) *([+-]?) ?([\d.,](?:[\d., ]*[\d.,])?)"
    r"(?:(?:[eE]|\*\^| ?[x×*·] ?10\^)([+-]?\d+))?",
    re.ASCII,
).fullmatch
_UNGROUPED = re.compile(r"(?=.*\d)(\d*)(?:([.,])(\d*))?").fullmatch
_GROUPED = re.compile(r"([1-9]\d{0,2}([., ])\d{3}(?:\2\d{3})*)(?:(?!\2)([.,])(\d+))?").fullmatch
_TYPED = re.compile(r"-?\d+\.\d+(?:[eE][+-]?\d+)?", re.ASCII).fullmatch
_MOST_WITNESSES = 20_000


class Spelling(NamedTuple):
    """A number taken apart. If `either`, it is like 1,234: `decimal` may mark thousands instead."""

    relation: int
    whole: str
    fraction: str
    exponent: str
    decimal: str
    thousands: str
    either: bool


def spell(cell: str) -> Spelling | None:
    """The parts of a number or a bound, or None for any other text."""
    if len(cell) > _LONGEST or not (match := _CELL(cell.translate(_TYPOGRAPHY).strip())):
        return None
    relation, sign, digits, exponent = match.groups("")
    if relation not in RELATIONS:
        return None
    ungrouped, grouped = _UNGROUPED(digits), _GROUPED(digits)
    if ungrouped:
        (whole, decimal, fraction), thousands = ungrouped.groups(""), ""
    elif grouped:
        whole, thousands, decimal, fraction = grouped.groups("")
        whole = whole.replace(thousands, "")
    else:
        return None
    either = bool(ungrouped and grouped and not exponent)
    return Spelling(
        RELATIONS[relation], sign + whole, fraction, exponent, decimal, thousands, either
    )


@dataclass(frozen=True)
class Notation:
    """What each mark means in a cell like 1,234, and which marks can be decimal in the others.

    typed: the format has numeric cells, which come with a point whatever its text cells have.
    """

    roles: Mapping[str, Role]
    decimals: str
    typed: bool

    def read(self, cell: str) -> tuple[float, int, str | None]:
        """The value and its relation, or NaN and why the cell has none."""
        number = spell(cell)
        if number is None:
            return _failed(cell, "is not a number")
        value = float(f"{number.whole}.{number.fraction}e{number.exponent or 0}")
        if self.typed and _TYPED(cell):
            value = float(cell)
        elif number.either and self.roles[number.decimal] != "decimal":
            grouped = float(number.whole + number.fraction)
            if self.roles[number.decimal] == "unclear":
                return _failed(cell, f"could be {value:g} or {grouped:g} (--decimal settles it)")
            value = grouped
        elif number.decimal not in self.decimals:
            name = MARK_NAMES[number.decimal]
            return _failed(cell, f"has a decimal {name}, but here a {name} marks thousands")
        if not math.isfinite(value):
            return _failed(cell, "is too large for a number")
        return value, number.relation, None

    def read_all(self, cells: list[str]) -> tuple[np.ndarray, np.ndarray, dict[int, str]]:
        """float64 values, int8 relations, and a reason for each row whose value is NaN."""
        # Most cells need none of `read`, which is several times slower.
        marks = "".join(mark for mark in ".," if self.roles[mark] == "decimal")
        fraction = rf"(?:[{marks}]\d*)?" if marks else ""
        plain = re.compile(rf"[+-]?\d+{fraction}(?:[eE][+-]?\d+)?", re.ASCII).fullmatch
        values = np.array(
            [float(cell.replace(",", ".")) if plain(cell) else math.nan for cell in cells]
        )
        relations = np.zeros(len(cells), np.int8)
        reasons, seen = {}, {}
        for row in np.flatnonzero(~np.isfinite(values)).tolist():
            if (cell := cells[row]) not in seen:
                seen[cell] = self.read(cell)
            values[row], relations[row], reason = seen[cell]
            if reason:
                reasons[row] = reason
        return values, relations, reasons


def _failed(cell: str, reason: str) -> tuple[float, int, str]:
    return math.nan, 0, f"{quoted(cell)} {reason}" if cell.strip() else EMPTY


def quoted(cell: str) -> str:
    cell = cell.strip()
    return repr(cell if len(cell) <= 40 else cell[:40] + "…")


class Evidence:
    """What the cells that can be read only one way say about a column's marks."""

    def __init__(self, cells: Iterable[str]) -> None:
        self.decimal: Counter[str] = Counter()
        self.thousands: Counter[str] = Counter()
        self.either: dict[str, list[str]] = {".": [], ",": []}
        self.hundreds = 0
        distinct = list(dict.fromkeys(cells))
        for cell in distinct[:: len(distinct) // _MOST_WITNESSES + 1]:
            if not (number := spell(cell)):
                continue
            if number.either:
                self.either[number.decimal].append(cell.strip())
                continue
            self.decimal[number.decimal] += 1
            self.thousands[number.thousands] += 1
            self.hundreds += len(number.whole.lstrip("+-0")) >= 3

    def votes(self, mark: str) -> int:
        """How many cells show `mark` to be the decimal mark."""
        return self.decimal[mark] + self.thousands[_OTHER_MARK[mark]]


def find_notation(
    cells: list[str],
    decimal: str | None,
    detected: Mapping[str, str],
    elsewhere: Callable[[], Collection[str]],
) -> tuple[Notation, Evidence]:
    """A column's notation, from `--decimal`, its own cells, its file's format and its neighbours.

    `elsewhere` gives the decimal marks that the file's columns are seen to use.
    """
    typed = detected.get("decimal") == "."
    evidence = Evidence(_telling(cells, typed))
    if decimal:
        roles: dict[str, Role] = {decimal: "decimal", _OTHER_MARK[decimal]: "thousands"}
    else:
        own = {mark for mark in ".," if evidence.votes(mark)}
        marks = own or {mark for mark in elsewhere() if mark == "," or not typed}
        roles = {mark: _role(mark, evidence, marks) for mark in ".,"}
        separator = detected.get("separator")
        if not own and (separator == "comma" or (separator != "semicolon" and not marks)):
            roles["."] = "decimal"
    grouping = {mark for mark in ".," if (decimal or evidence.thousands[mark])}
    decimals = "".join(m for m in ".," if m not in grouping or roles[m] != "thousands")
    return Notation(roles, decimals, typed), evidence


def _telling(cells: list[str], typed: bool) -> list[str]:
    """The cells worth taking apart. Without a comma in sight, one plain 3.45 settles a column."""
    if typed:
        cells = [cell for cell in cells if not _TYPED(cell)]
    if "," in "".join(cells):
        return cells
    dotted = [cell for cell in cells if "." in cell]
    for cell in dotted:
        if (number := spell(cell)) and number.decimal and not number.either:
            return [cell]
    return cells if dotted else []


def _role(mark: str, evidence: Evidence, marks: set[str]) -> Role:
    """What `mark` means in 1,234, given the decimal `marks` of its column or else of its file."""
    votes, against = evidence.votes(mark), evidence.votes(_OTHER_MARK[mark])
    either = evidence.either[mark]
    if mark in marks and not (evidence.thousands[mark] and against >= votes):
        # One mistyped 12,50 must not shrink a column of 850s and 1,250s.
        lone = mark == "," and 0 < votes < evidence.hundreds and len(either) > 10 * votes
        seen = votes > against or (not against and (mark == "." or len(marks) == 1))
        return "decimal" if seen and not lone and not evidence.thousands[mark] else "unclear"
    # Nor must a mistyped -4,170 among values like -3.45 become four thousand.
    large = evidence.thousands[mark] or evidence.hundreds
    round_numbers = against and either and all(cell.endswith("000") for cell in either)
    return "thousands" if marks and (large or round_numbers) else "unclear"
