"""`molstride prune`."""

from typing import Annotated, Any

import typer

from molstride.cli.compression import FLAGS, Data, Output, Overrides, show
from molstride.cli.options import Flag, Force, Json, ModelArgument, configuration, with_flags


@with_flags(Flag("--amount", "pruning.amount", float, "SHARE", "In [0, 1); else 0.1."), *FLAGS)
def prune(
    model: ModelArgument,
    output: Output,
    overrides: Overrides = None,
    structured: Annotated[
        bool, typer.Option("--structured", help="Remove whole channels, which makes it faster.")
    ] = False,
    finetune_epochs: Annotated[
        int, typer.Option(metavar="N", help="Then train for this long on the run's data.")
    ] = 0,
    data: Data = None,
    as_json: Json = False,
    force: Force = False,
    *,
    flags: dict[str, Any],
) -> None:
    """Remove a model's smallest weights, or its weakest channels."""
    config = configuration(overrides, flags)

    from molstride.workflows.compress import prune_model

    result = prune_model(
        model,
        output,
        structured=structured,
        finetune_epochs=finetune_epochs,
        data=data,
        cfg=config,
        force=force,
    )
    show(result, as_json)
