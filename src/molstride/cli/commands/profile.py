"""`molstride profile run` and `diff`."""

import os
import sys
from typing import Annotated, Any

import typer

from molstride.cli.console import leads, print_json, print_table
from molstride.cli.options import Command, Force, Json, with_flags

profile = typer.Typer(
    help="Find where a PyTorch script's time goes, and compare profiles.", no_args_is_help=True
)

# The command is about to tune this for its own process. A profiled script must run as it would.
_NOT_THE_USERS = {"GOMP_SPINCOUNT"} - os.environ.keys()
_MODULES_SHOWN = 15


@profile.command(cls=Command, context_settings={"allow_interspersed_args": False})
@with_flags()
def run(
    command: Annotated[
        list[str],
        typer.Argument(
            metavar="SCRIPT [ARGS]...",
            help="A Python file, or a program such as torchrun. All that follows is its own.",
        ),
    ],
    out: Annotated[
        str | None,
        typer.Option("-o", "--out", metavar="DIR", help="Else a new one in profiling_results/."),
    ] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="Stop the script after N timed steps.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
    *,
    flags: dict[str, Any],
) -> None:
    """Run a script as it is, and say where its time goes and what to change."""
    from molstride.profiling.summary import NO_STEPS, format_summary
    from molstride.workflows.profile import profile_script

    environment = {name: text for name, text in os.environ.items() if name not in _NOT_THE_USERS}
    result = profile_script(
        command,
        out,
        steps=steps,
        force=force,
        environment=environment,
        stdout=2 if as_json else None,
    )
    if result.report is not None:
        print(format_summary(result.report, result.folder), file=sys.stderr)
    elif leads():
        print(f"Warning: {NO_STEPS}", file=sys.stderr)
    if as_json and leads():
        print_json(result.report)
    raise typer.Exit(result.status)


@profile.command(cls=Command)
@with_flags()
def diff(
    before: Annotated[str, typer.Argument(help="A profile.json, or a folder that holds one.")],
    after: Annotated[str, typer.Argument(help="Another.")],
    fail_above: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Exit with 3 if the step is this much slower: 0.1."),
    ] = None,
    as_json: Json = False,
    *,
    flags: dict[str, Any],
) -> None:
    """Compare two profiles by phase and module, and tell change from noise."""
    from molstride.workflows.profile import compare_profiles

    result = compare_profiles(before, after, fail_above)
    if as_json:
        print_json(result)
    else:
        _print_diff(result)
    if result["failed"]:
        raise typer.Exit(3)


def _print_diff(result: dict[str, Any]) -> None:
    _print_rows("Phase", [*result["phases"].items(), ("whole step", result["step"])])
    changed = [item for item in result["modules"].items() if item[1]["verdict"] != "noise"]
    changed.sort(key=lambda item: -abs((item[1]["after_ms"] or 0) - (item[1]["before_ms"] or 0)))
    if changed:
        print()
        _print_rows("Module", changed[:_MODULES_SHOWN])
    print()
    if result["modules"]:
        print(f"{len(changed)} of {len(result['modules'])} modules changed beyond the noise.")
    step = result["step"]
    if step["verdict"] == "noise":
        print(f"The step's change of {step['change']:+.1%} is within the noise.")
    else:
        way = "more" if step["change"] > 0 else "less"
        print(f"The step takes {abs(step['change']):.1%} {way} time.")
    for note in result["notes"]:
        print(note)
    if result["failed"]:
        print(f"The step is above the limit of {100 * result['fail_above']:g}%.")
    elif result["fail_above"] is not None:
        print(f"The step is not shown to be above the limit of {100 * result['fail_above']:g}%.")


def _print_rows(heading: str, rows: list[tuple[str, dict[str, Any]]]) -> None:
    def cells(row: dict[str, Any]) -> list[Any]:
        change = None if row["change"] is None else f"{row['change']:+7.1%}"
        return [row["before_ms"], row["after_ms"], row["noise_ms"], change, row["verdict"]]

    header = [heading, "Before (ms)", "After (ms)", "Noise (ms)", "Change", "Verdict"]
    print_table(header, [[name, *cells(row)] for name, row in rows])
