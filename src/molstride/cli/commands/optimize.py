"""`molstride optimize`."""

from typing import Annotated, Any

import typer

from molstride.cli.compression import FLAGS, Data, Output, Overrides, show
from molstride.cli.options import Force, Json, ModelArgument, configuration, with_flags


@with_flags(*FLAGS)
def optimize(
    model: ModelArgument,
    output: Output,
    overrides: Overrides = None,
    tolerance: Annotated[
        float, typer.Option(metavar="SHARE", help="How much any validation error may grow.")
    ] = 0.02,
    finetune_epochs: Annotated[
        int | None,
        typer.Option(metavar="N", help="For each smaller network; 0 tries none of them."),
    ] = None,
    data: Data = None,
    as_json: Json = False,
    force: Force = False,
    *,
    flags: dict[str, Any],
) -> None:
    """Write a model's fastest variant within a tolerance."""
    config = configuration(overrides, flags)

    from molstride.workflows.optimize import optimize_model

    result = optimize_model(
        model,
        output,
        tolerance,
        finetune_epochs=finetune_epochs,
        data=data,
        cfg=config,
        force=force,
    )
    show(result, as_json)
