"""`molstride promote`."""

from typing import Annotated, Any

import typer

from molstride.cli.comparison import Confidence, Metric, Part, print_comparison
from molstride.cli.console import print_json, printable
from molstride.cli.options import (
    LABELS,
    READING,
    REGISTRY,
    Json,
    configuration,
    split_arguments,
    with_flags,
)
from molstride.errors import MolstrideError


def _option(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, show_default=False)


@with_flags(*REGISTRY, *LABELS, *READING)
def promote(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL [DATA] [KEY=VALUE]...",
            help="The challenger; labelled data, else its test rows; overrides.",
        ),
    ],
    name: Annotated[str, _option("--name", "NAME", "The model's name in the registry.")],
    data: Annotated[str | None, _option("--data", "DATA", "The same as the argument DATA.")] = None,
    margin: Annotated[
        float | None,
        _option("--margin", "SHARE", "The error must fall by more than this. [default: 0.01]"),
    ] = None,
    tolerance: Annotated[
        float | None,
        _option("--tolerance", "SHARE", "Accept an error up by this, if faster or smaller."),
    ] = None,
    champion: Annotated[
        str | None,
        _option("--champion", "MODEL", "The model to beat while NAME has none in production."),
    ] = None,
    metric: Metric = "rmse",
    confidence: Confidence = 0.95,
    part: Part = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Decide, but write nothing.")] = False,
    as_json: Json = False,
    *,
    flags: dict[str, Any],
) -> None:
    """Put a model into production if it is really better.

    Else the exit status is 3. Either way, it is kept as a version.
    """
    from molstride.workflows.promote import promote_model

    (model, rows), overrides = split_arguments(arguments, ["MODEL", "DATA"])
    if rows and data:
        raise MolstrideError("Give either DATA or --data, not both.")
    if model is None:
        raise MolstrideError("Name the model: molstride promote MODEL --name NAME.")
    result = promote_model(
        model,
        name,
        rows or data,
        configuration(overrides, flags),
        champion=champion,
        margin=margin,
        tolerance=tolerance,
        part=part,
        metric=metric,
        confidence=confidence,
        dry_run=dry_run,
    )
    if as_json:
        print_json(result)
    else:
        _print(result)
    if not result["promoted"]:
        raise typer.Exit(3)


def _print(result: dict[str, Any]) -> None:
    if comparison := result["evidence"].get("comparison"):
        print_comparison(comparison)
        print()
    name, reason, promoted = result["name"], printable(result["reason"]), result["promoted"]
    if result["dry_run"]:
        print(f"Would {'not ' * (not promoted)}promote: {reason}. Nothing was written.")
    elif promoted:
        print(f"Promoted {name}@{result['version']} to production: {reason}.")
    else:
        stays = f"stays {name}@{result['production']}" if result["production"] else "is not set"
        print(f"Not promoted: {reason}.")
        print(f"The model is kept as {name}@{result['version']}, and production {stays}.")
