"""`molstride check`."""

from collections.abc import Sequence
from typing import Annotated, Any

import typer

from molstride.cli.console import print_json, print_table, printable
from molstride.cli.options import (
    LABELS,
    LEARNING,
    READING,
    Json,
    configuration,
    split_arguments,
    with_flags,
)
from molstride.errors import MolstrideError

_MOST_LISTED = 20
_LONGEST_TEXT = 48


@with_flags(*LABELS, *LEARNING, *READING)
def check(
    arguments: Annotated[
        list[str], typer.Argument(metavar="DATA [KEY=VALUE]...", help="A file, or qm9; overrides.")
    ],
    as_json: Json = False,
    *,
    flags: dict[str, Any],
) -> None:
    """Show what training would read, use and reject."""
    from molstride.workflows.check import check_data

    (data,), overrides = split_arguments(arguments, ["DATA"])
    if data is not None:
        flags["training.data_path"] = data
    config = configuration(overrides, flags)
    result = check_data(config.training.data_path, config)
    if as_json:
        print_json(result)
    else:
        _print(result)
    if not result["rows"]["used"]:
        raise MolstrideError(
            f"No row of {result['data']['name']} can be used. Mend the rows listed."
        )


def _print(result: dict[str, Any]) -> None:
    facts = {"file": result["data"]["name"], **result["detected"]}
    facts["rows"] = ", ".join(f"{count:,} {name}" for name, count in result["rows"].items())
    if result["extras"]:
        facts["extra inputs"] = ", ".join(result["extras"])
    if result["split"]:
        facts["split"] = ", ".join(f"{count:,} {name}" for name, count in result["split"].items())
    facts["repeats"] = (
        f"{len(result['repeats']):,} compound(s) more than once, "
        f"with {len(result['conflicts']):,} conflict(s) between labels"
    )
    width = max(map(len, facts))
    for name, fact in facts.items():
        print(printable(f"{name.replace('_', ' ').capitalize():{width}}  {fact}"))

    print()
    figures = ("n", "bounds", "missing", "min", "mean", "max")
    print_table(
        ["Target", "Task", "Unit", "n", *map(str.capitalize, figures[1:])],
        [
            (name, target["task"], target["unit"] or "", *(target[key] for key in figures))
            for name, target in result["targets"].items()
        ],
    )
    rejected = [(p["line"], _short(p["text"]), p["reason"]) for p in result["rejected"]]
    _print_some(["Line", "Text", "Why it is left out"], rejected)
    conflicts = [
        (c["target"], *(_short(", ".join(map(str, c[key]))) for key in ("lines", "labels")))
        for c in result["conflicts"]
    ]
    _print_some(["Conflict in", "Lines", "Labels"], conflicts)
    for note in result["notes"]:
        print(f"\nNote: {printable(note)}")


def _print_some(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    if rows:
        print()
        print_table(header, rows[:_MOST_LISTED])
    if len(rows) > _MOST_LISTED:
        print(f"... and {len(rows) - _MOST_LISTED:,} more, which --json lists.")


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..."
