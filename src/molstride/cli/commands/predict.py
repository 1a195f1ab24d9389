"""`molstride predict`."""

import logging
import os
from typing import Annotated, Any

import typer

from molstride.cli.console import Progress
from molstride.cli.options import READING, REGISTRY, Force, ModelArgument, with_flags
from molstride.errors import MolstrideError

logger = logging.getLogger(__name__)


@with_flags(*READING, *REGISTRY)
def predict(
    model: ModelArgument,
    inputs: Annotated[
        list[str] | None, typer.Argument(metavar="[INPUT]", help='A file, or "-" for stdin.')
    ] = None,
    smiles: Annotated[
        list[str] | None, typer.Option(metavar="SMILES...", help="Structures, instead of INPUT.")
    ] = None,
    output: Annotated[
        str | None,
        typer.Option("-o", "--out", metavar="FILE", help="Its extension picks the format."),
    ] = None,
    interval: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Add bounds that hold this share of labels, as 0.9."),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each atom's contribution, and draw them.")
    ] = False,
    drawing: Annotated[
        str | None,
        typer.Option(metavar="FILE.html", help="Where --explain draws; else beside the output."),
    ] = None,
    shard: Annotated[
        str,
        typer.Option(
            metavar="I/N", help="Only this share of the rows: 0/N to N-1/N.", show_default=False
        ),
    ] = "0/1",
    strict: Annotated[bool, typer.Option("--strict", help="Exit 2 if any row fails.")] = False,
    verbatim: Annotated[
        bool, typer.Option("--verbatim", help="Leave text that looks like a formula as it is.")
    ] = False,
    force: Force = False,
    *,
    flags: dict[str, Any],
) -> None:
    """Predict for each row of a file, or for SMILES. Without -o, CSV goes to stdout."""
    from molstride.workflows.predict import predict_file

    inputs = inputs or []
    if smiles and any(text == "-" or ("." in text and os.path.isfile(text)) for text in inputs):
        raise MolstrideError("Give either INPUT or --smiles, not both.")
    if smiles and len(smiles) > 1 and inputs:
        raise MolstrideError("Give --smiles once before all structures, or once before each.")
    if not smiles and len(inputs) != 1:
        raise MolstrideError(
            'Give one INPUT file, "-" for stdin, or --smiles CCO ... '
            "Settings are flags here, not KEY=VALUE."
        )
    if not smiles and _names_no_file(inputs[0]):
        raise MolstrideError(f"There is no file {inputs[0]!r}. For a SMILES, put --smiles first.")
    data = smiles + inputs if smiles else inputs[0]
    with Progress("Predicting", "rows") as progress:
        counts = predict_file(
            *(model, data, output, flags),
            interval=interval,
            explain=explain,
            drawing=drawing,
            shard=shard,
            strict=strict,
            verbatim=verbatim,
            force=force,
            progress=progress.advance,
        )
    logger.info(
        "%s row(s): %s ok, %s with a warning, %s with an error%s",
        *(f"{count:,}" for count in (sum(counts.values()), *counts.values())),
        f". Written to {output}" if output else "",
    )


def _names_no_file(text: str) -> bool:
    return not (set(text) & set("./:") or text.lower() in ("-", "qm9") or os.path.exists(text))
