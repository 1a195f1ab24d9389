"""`molstride compare`."""

from typing import Annotated, Any

import typer

from molstride.cli.comparison import Confidence, Metric, Part, print_comparison
from molstride.cli.console import print_json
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


@with_flags(*REGISTRY, *LABELS, *READING)
def compare(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="CHALLENGER CHAMPION [DATA] [KEY=VALUE]...",
            help="Two models; labelled data, else the challenger's test rows; overrides.",
        ),
    ],
    metric: Metric = "rmse",
    confidence: Confidence = 0.95,
    part: Part = None,
    as_json: Json = False,
    *,
    flags: dict[str, Any],
) -> None:
    """Evaluate two models on the same rows that neither has seen."""
    from molstride.workflows.compare import compare_models

    places, overrides = split_arguments(arguments, ["CHALLENGER", "CHAMPION", "DATA"])
    challenger, champion, data = places
    if champion is None:
        raise MolstrideError("Name two models: molstride compare CHALLENGER CHAMPION [DATA].")
    config = configuration(overrides, flags)
    result = compare_models(
        challenger, champion, data, config, part=part, metric=metric, confidence=confidence
    )
    if as_json:
        print_json(result)
    else:
        print_comparison(result)
