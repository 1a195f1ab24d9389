"""`molstride quantize`."""

from typing import Annotated, Any

import typer

from molstride.cli.compression import FLAGS, Data, Output, Overrides, show
from molstride.cli.options import Force, Json, ModelArgument, configuration, with_flags


@with_flags(*FLAGS)
def quantize(
    model: ModelArgument,
    output: Output,
    overrides: Overrides = None,
    scheme: Annotated[
        str,
        typer.Option(metavar="NAME", help="Weights only, or torch_ao_dynamic: activations too."),
    ] = "torchao_int8_weight_only",
    data: Data = None,
    as_json: Json = False,
    force: Force = False,
    *,
    flags: dict[str, Any],
) -> None:
    """Store a model's linear layers as INT8."""
    config = configuration(overrides, flags)

    from molstride.workflows.compress import quantize_model

    show(quantize_model(model, output, scheme, data=data, cfg=config, force=force), as_json)
