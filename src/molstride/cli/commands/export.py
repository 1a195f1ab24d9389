"""`molstride export`."""

from typing import Any

from molstride.cli.compression import FLAGS, Data, Output, Overrides, show
from molstride.cli.options import Force, Json, ModelArgument, configuration, with_flags


@with_flags(*FLAGS)
def export(
    model: ModelArgument,
    output: Output,
    overrides: Overrides = None,
    data: Data = None,
    as_json: Json = False,
    force: Force = False,
    *,
    flags: dict[str, Any],
) -> None:
    """Write a model as an ONNX file, which predicts without torch."""
    config = configuration(overrides, flags)

    from molstride.workflows.compress import export_model

    show(export_model(model, output, data=data, cfg=config, force=force), as_json)
