"""Whether a column holds two classes, a quantity, or something that is not supported."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from molstride.data.labels.numbers import quoted
from molstride.errors import MolstrideError, listing
from molstride.targets import Task

CLASS_WORDS = {
    **dict.fromkeys(("true", "yes", "active", "positive", "t", "y", "pos"), 1.0),
    **dict.fromkeys(("false", "no", "inactive", "negative", "f", "n", "neg", "not active"), 0.0),
}
# These say that there is no label, so they count neither for nor against a column.
GAP_WORDS = frozenset(
    {"", "-", "--", "–", "—", "?", ".", "na", "n/a", "n.a.", "nan", "nd", "n.d.", "n.d", "n/d"}
    | {"nt", "n.t.", "none", "null", "<na>", "missing", "unknown", "inconclusive", "unspecified"}
    | {"not determined", "not tested", "pending", "tbd", "#n/a", "#value!", "#div/0!", "#num!"}
)
_MOST_CODES = 5
_ROWS_PER_CODE = 5
_NOT_SUPPORTED = "More than two classes are not supported"
_RECODE = "give each class a 0/1 column of its own (and leave gaps empty)"


def choose_task(
    name: str, numbers: np.ndarray, texts: Mapping[int, str], task: Task | None
) -> Task:
    """The column's task: `task` if its labels allow it, or else the one that they show.

    numbers: its numeric labels, with bounds as infinities. texts: its other cells, by row.
    """
    if task == "regression":
        return task
    spelt = Counter(text.strip().casefold() for text in texts.values())
    named = sum(count for text, count in spelt.items() if text in CLASS_WORDS)
    unknown = Counter(
        {t: n for t, n in spelt.items() if t not in CLASS_WORDS and t not in GAP_WORDS}
    )
    levels, counts = np.unique(numbers, return_counts=True)
    binary = np.isin(levels, (_negative_code(numbers), 1))
    labelled, strays = named + len(numbers), counts[~binary].tolist()

    # Among words, another word is a class; among numbers, it is a remark.
    if named + unknown.total() > len(numbers) and not _typos(list(unknown.values()), labelled):
        found = [text for text, _ in spelt.most_common() if text not in GAP_WORDS]
        if named or not len(numbers):
            raise _unknown_words(name, found)
    if labelled and _typos(strays, labelled):
        return "classification"
    codes = _are_codes(levels, counts)
    shown = listing((f"{level:g}" for level in levels[np.isfinite(levels)]), 6).replace("'", "")
    if task == "classification" and labelled and not codes:
        raise MolstrideError(
            f"{name!r} cannot be classified: its labels are continuous ({shown}). Use "
            "--task regression, or make a 0/1 column with a threshold of your choice."
        )
    if codes and (task or len(numbers) >= _ROWS_PER_CODE * len(levels)):
        cause = _NOT_SUPPORTED if len(levels) > 2 else "Classes must be 0 and 1"
        remedy = _RECODE if len(levels) > 2 else "recode them"
        raise MolstrideError(
            f"{name!r} holds only {shown}, which look like classes. {cause}: {remedy}, "
            "or pass --task regression if these are quantities."
        )
    return task or "regression"


def to_classes(
    values: np.ndarray, relations: np.ndarray, reasons: dict[int, str], cells: list[str]
) -> None:
    """Make a column of numbers one of 0 and 1, in place; any other label gets a reason."""
    exact = ~np.isnan(values) & (relations == 0)
    values[exact & (values == _negative_code(values[exact]))] = 0
    strays = ~np.isnan(values) & ~(exact & np.isin(values, (0, 1)))
    values[strays], relations[strays] = np.nan, 0
    for row in [*reasons, *np.flatnonzero(strays).tolist()]:
        if (text := cells[row].strip().casefold()) in CLASS_WORDS:
            values[row] = CLASS_WORDS[text]
            del reasons[row]
        elif text:
            reasons[row] = f"{quoted(cells[row])} is not one of the two classes"


def _negative_code(numbers: np.ndarray) -> int:
    """-1 where a column has no 0, since beside 0 it is a third class or marks a gap."""
    return 0 if (numbers == 0).any() else -1


def _typos(counts: list[int], labels: int) -> bool:
    """Whether labels with these counts are too few, and too scattered, to be a class."""
    return sum(counts) <= 0.05 * labels and max(counts, default=0) <= max(1, 0.005 * labels)


def _are_codes(levels: np.ndarray, counts: np.ndarray) -> bool:
    """A few whole numbers: a run such as 1, 2, 3, or mostly 0 and 1 beside a mark such as 99."""
    whole = np.isfinite(levels) & (levels == np.floor(levels))
    if not (2 <= len(levels) <= _MOST_CODES and whole.all()):
        return False
    binary = counts[np.isin(levels, (0, 1))]
    run = levels[0] in (-1, 0, 1) and (np.diff(levels) == 1).all()
    return bool(run or (len(binary) == 2 and 2 * binary.sum() > counts.sum()))


def _unknown_words(name: str, found: list[str]) -> MolstrideError:
    shown = listing((text[:40] for text in found), 5)
    if 2 < len(found) <= 20 and not any(text[0].isdigit() for text in found):
        return MolstrideError(f"{name!r} holds {shown}. {_NOT_SUPPORTED}: {_RECODE}.")
    return MolstrideError(
        f"{name!r} holds text ({shown}), not labels. A label is a number without its unit, or "
        "one of 0/1, true/false, yes/no and active/inactive. Recode it, or name another --target."
    )
