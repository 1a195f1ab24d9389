"""`molstride evaluate`."""

from typing import Annotated, Any

import typer

from molstride.cli.console import print_json
from molstride.cli.metrics import print_metrics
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


@with_flags(*LABELS, *READING, *REGISTRY)
def evaluate(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[MODEL [DATA]] [KEY=VALUE]...",
            help="A model; labelled data, else the run's test rows; overrides.",
        ),
    ] = None,
    part: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="train, val or test of the run's saved split."),
    ] = None,
    as_json: Json = False,
    *,
    flags: dict[str, Any],
) -> None:
    """Print a model's errors on its own test rows, or on other data."""
    from molstride.workflows.evaluate import evaluate_model

    (model, data), overrides = split_arguments(arguments, ["MODEL", "DATA"])
    config = configuration(overrides, flags)
    model = model or config.training.model_dir
    if model is None:
        raise MolstrideError("Name the model: molstride evaluate RUN_FOLDER [DATA].")
    if data is None and "data_path" in config.training.model_fields_set:
        # The key that told `train` where its data is, given again, still means that run's data.
        data, part = config.training.data_path, part or "test"
    result = evaluate_model(model, data, config, part=part)
    if as_json:
        print_json(result)
    else:
        print_metrics(result, (result["data"]["part"] or "target").capitalize())
