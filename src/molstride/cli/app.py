"""The command's entry point: its subcommands, its log, and its exit status."""

import importlib
import os
import pkgutil
import signal
import sys
from typing import Annotated

import typer

from molstride.cli import commands
from molstride.cli.console import start_logging
from molstride.cli.options import Command
from molstride.errors import MolstrideError
from molstride.io.process import tune_process

app = typer.Typer(
    help="Train graph neural networks that predict molecular properties, and use them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in pkgutil.iter_modules(commands.__path__):
    command = getattr(importlib.import_module(f"{commands.__name__}.{module.name}"), module.name)
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=module.name)
    else:
        app.command(cls=Command)(command)


def _show_version(asked: bool) -> None:
    if asked:
        import molstride

        print(f"molstride {molstride.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    start_logging()


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        tune_process()
        # As an exception, so that workers are ended and partial files removed.
        signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        app(arguments, prog_name="molstride")
    except MolstrideError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        # Whatever read our output has enough. Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
