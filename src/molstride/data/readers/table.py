"""From rows of cells to records: where the header is, and which rows do not fit under it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile, takewhile

from molstride.data.readers import columns as names
from molstride.data.readers.options import ReadOptions
from molstride.data.readers.stream import empty_file
from molstride.data.records import MAX_RECORD_CHARS, Record, Source, Structure

SAMPLE_ROWS = 200

# The line on which a row starts, its cells, and what is wrong with it.
Row = tuple[int, list[str], str | None]

_DEEPEST_HEADER = 50
_FENCE = re.compile(r"```\w*\s*").fullmatch


@dataclass(frozen=True)
class Layout:
    """`width` is a whole row's number of cells. Those past `columns` are always empty."""

    columns: tuple[str, ...]
    header_line: int
    width: int
    structure: int | None


def filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def usual_width(rows: Iterable[Sequence[str]]) -> int:
    """The commonest number of cells; of two as common, the one met first."""
    widths = Counter(map(len, rows))
    return widths.most_common(1)[0][0] if widths else 0


def find_layout(name: str, sample: list[Row], complete: bool, options: ReadOptions) -> Layout:
    """The layout of a table that begins with `sample`, which is all of it if `complete`."""
    sample = [row for row in sample if filled(row[1])]
    if not sample:
        raise empty_file(name)
    at = _header_row(sample, options)
    body = [cells for _, cells, problem in sample[0 if at is None else at + 1 :] if not problem]
    if at is None:
        width = usual_width([row for row in body if any(map(names.is_smiles, row))] or body) or 1
        header = [""] * width
    else:
        header = list(sample[at][1])
        width = usual_width(body) or len(header)
        # Rows may all end with a separator that the header lacks, or the other way round.
        usual = [header, *(row for row in body if len(row) == width)]
        overhang = any(filled(row[min(width, len(header)) :]) for row in usual)
        if overhang or (width > len(header) and all(map(_has_split_number, usual[1:]))):
            width = len(header)
        del header[width:]
    body = [row for row in body if len(row) == width] or [_fit(row, width) for row in body]
    while complete and len(header) > 1 and not header[-1].strip():
        if any(row[len(header) - 1].strip() for row in body):
            break
        header.pop()
    columns = names.unique_names(header)
    structure = names.structure_column(name, columns, [r[: len(columns)] for r in body], options)
    return Layout(columns, 0 if at is None else sample[at][0], width, structure)


def _header_row(sample: list[Row], options: ReadOptions) -> int | None:
    """The most header-like of the rows above the first molecule, if any is like one at all."""
    if options.header is False:
        return None
    rows = [cells for _, cells, _ in sample]
    wanted = names.fold(options.smiles_column or "")

    def named(cells: Sequence[str]) -> bool:
        if wanted and wanted in map(names.fold, cells):
            return True
        return has(names.names_smiles, cells, structures or range(len(cells)))

    later = rows[len(rows) // 2 :]
    width = usual_width(later)
    whole = [row for row in later if len(row) == width]
    numeric = [i for i in range(width) if _mostly(names.is_measurement, (r[i] for r in whole))]
    structures = names.smiles_columns(later) or names.smiles_columns(rows)

    def has(test: Callable[[str], bool], cells: Sequence[str], where: Iterable[int]) -> bool:
        return any(test(cells[index]) for index in where if index < len(cells))

    def above_data(at: int) -> bool:
        if structures:
            return named(rows[at]) or not has(names.is_smiles, rows[at], structures)
        return at == 0 or not all(has(names.is_measurement, r, numeric) for r in rows[at : at + 3])

    def could_be(cells: Sequence[str]) -> bool:
        if named(cells):
            return True
        if has(names.resembles_smiles, cells, structures):
            return False
        if has(names.is_measurement, cells, numeric):
            return False
        # A lone cell is a title, unless it names the labels beside an index of SMILES.
        beside_index = len(cells) == width == 2 and not cells[0]
        return beside_index or filled(cells) >= min(2, filled(whole[0]))

    top = list(takewhile(above_data, range(min(len(rows), _DEEPEST_HEADER))))
    # An empty row parts a title, or the details of an export, from the table.
    block = [0]
    for at in top[1:]:
        gap = sample[at][0] - sample[at - 1][0] > 1 + "".join(rows[at - 1]).count("\n")
        block.append(block[-1] + gap)

    def likeness(at: int) -> tuple[bool, int, bool, int]:
        cells = rows[at]
        return (
            named(cells) and filled(cells) >= min(2, width),
            min(filled(cells), width),
            not cells[0].startswith("#"),
            block[at] if structures or numeric else 0,
        )

    usable = [at for at in top if not sample[at][2] and could_be(rows[at])]
    return max(usable, key=likeness, default=0 if options.header else None)


def _has_split_number(cells: Sequence[str]) -> bool:
    """Whether a decimal comma, and not a closing separator, may have made the extra cell."""
    row = "\0".join(cells)
    return bool(re.search(r"(^|\0)[-−]?\d+\0\d+\0", row)) and not re.search(r"\d[.,]\d", row)


def _mostly(test: Callable[[str], bool], cells: Iterable[str]) -> bool:
    results = [test(cell) for cell in cells if cell.strip()]
    return 2 * sum(results) >= len(results) > 0


def _fit(cells: list[str], width: int) -> list[str]:
    return cells[:width] + [""] * (width - len(cells))


def _same_names(cells: Sequence[str], columns: Sequence[str]) -> bool:
    return list(map(names.fold, names.unique_names(cells))) == list(map(names.fold, columns))


def table_source(
    name: str,
    layout: Layout,
    rows: Callable[[], Iterator[Row]],
    detected: Mapping[str, str],
    separator: str = " ",
) -> Source:
    """`separator` rejoins the cells that a ragged row has too many, so that no text is lost."""
    count, width, at = len(layout.columns), layout.width, layout.structure
    column = None if at is None else layout.columns[at]
    headings = {"smiles", "Smiles", "SMILES"}
    if column is not None and not names.is_smiles(column):
        headings.add(column)

    def mend(cells: list[str], problem: str | None) -> tuple[list[str], str | None]:
        if problem is None and (len(cells) not in (count, width) or filled(cells[count:])):
            problem = f"the table has {count} columns, but this row has {len(cells)}"
            if len(cells) > count and separator == ",":
                problem += " (a comma in a number or a name needs quotes around the cell)"
        if filled(cells[count:]):
            cells = [*cells[: count - 1], separator.join(cells[count - 1 :])]
        return [cell[:MAX_RECORD_CHARS] for cell in _fit(cells, count)], problem

    def records() -> Iterator[Record]:
        new = tuple.__new__  # Twice as fast as a named tuple's own constructor.
        begun, foreign = False, None
        for line, cells, problem in dropwhile(lambda row: row[0] <= layout.header_line, rows()):
            if problem or len(cells) != count:
                # A table copied from a chat or a README comes with its code fence.
                if not problem and (not filled(cells) or _FENCE("".join(cells))):
                    continue
                cells, problem = mend(cells, problem)
            text = "" if at is None else cells[at]
            if not begun:
                begun = names.is_smiles(text)
            elif text in headings:
                # Two exports pasted together need not have the same columns in the same order.
                same = not layout.header_line or _same_names(cells, layout.columns)
                foreign = None if same else f"the header on line {line} names other columns"
                problem = foreign or "the header again"
            if problem or text.strip() or filled(cells):
                structure = new(Structure, (text, "smiles", 0, False, None))
                yield new(Record, (line, tuple(cells), structure, problem or foreign))

    found = {**detected, "header": f"line {layout.header_line}" if layout.header_line else "none"}
    if column is not None:
        found["structure"] = column
    return Source(name, layout.columns, records, column, {}, found)
