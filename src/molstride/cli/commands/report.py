"""`molstride report`."""

from typing import Annotated, Any

import typer

from molstride.cli.console import print_json, printable
from molstride.cli.options import Force, Json, with_flags


@with_flags()
def report(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run's folder or URL.")],
    output: Annotated[
        str | None,
        typer.Option("-o", "--out", metavar="FILE.html", help="Else report.html in the run."),
    ] = None,
    as_json: Json = False,
    force: Force = False,
    *,
    flags: dict[str, Any],
) -> None:
    """Show a finished run on one page, which works offline."""
    from molstride.workflows.report import report as write_report

    result = write_report(run, output, force=force)
    if as_json:
        print_json(result)
    else:
        print(printable(result["output"]))
