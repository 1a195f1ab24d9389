"""The flags that commands share. Each is shorthand for a configuration key."""

import functools
import inspect
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from molstride.errors import MolstrideError

if TYPE_CHECKING:
    from molstride.config.schema import Config

_OVERRIDE = re.compile(r"[+~]{0,2}[A-Za-z_][\w.]*=|~[\w.]+$").match

ModelArgument = Annotated[
    str,
    typer.Argument(metavar="MODEL", help="A run folder, a model file, a URL or NAME@production."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON document.")]
Force = Annotated[bool, typer.Option("--force", help="Allow overwriting.")]


class Command(TyperCommand):
    """Its help has the arguments as they are written here. Typer would bracket them again, and
    add their Python types."""

    def _described(self, kind: str, ctx: Any) -> list[Any]:
        return [each for each in self.get_params(ctx) if each.param_type_name == kind]

    def _arguments(self, ctx: Any) -> list[tuple[str, str]]:
        found = self._described("argument", ctx)
        return [(str(each.metavar or each.name).upper(), each.help or "") for each in found]

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(name for name, _ in self._arguments(ctx))]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = [each.get_help_record(ctx) for each in self._described("option", ctx)]
        for title, rows in (("Arguments", self._arguments(ctx)), ("Options", options)):
            if shown := [row for row in rows if row]:
                with formatter.section(title):
                    formatter.write_dl(shown)


@dataclass(frozen=True)
class Flag:
    names: str
    key: str
    kind: Any
    metavar: str | None
    help: str


THREADS = (Flag("--threads", "training.threads", int, "N", "Most threads and worker processes."),)
REGISTRY = (
    Flag("--registry", "registry.url", str, "URL", "A folder or bucket; else MOLSTRIDE_REGISTRY."),
)
READING = (
    Flag("--smiles-column", "data.smiles_column", str, "COLUMN", "The column of structures."),
    Flag("--format", "data.format", str, "NAME", "The file's format, if its name misleads."),
    Flag("--separator", "data.separator", str, "NAME", "comma, semicolon, tab or a character."),
    Flag("--encoding", "data.encoding", str, "NAME", "The text's encoding, such as cp1252."),
    Flag("--header/--no-header", "data.header", bool, None, "Whether a row names the columns."),
    Flag("--sheet", "data.sheet", str, "NAME", "The sheet of a workbook."),
    Flag("--decimal", "data.decimal", str, "MARK", "point or comma."),
    Flag("--embed", "data.embed", bool, None, "For a 3D model: make any missing conformers."),
)
LABELS = (
    Flag(
        "--target", "data.targets", list[str], "NAME", "A target, a pattern or 'all'. Repeatable."
    ),
    Flag("--unit", "data.units", dict, "TARGET=UNIT", "A target's unit. Repeatable."),
    Flag("--extra", "data.extras", list[str], "COLUMN", "A numeric input column. Repeatable."),
    Flag(
        "--relation-column",
        "data.relation_columns",
        dict,
        "TARGET=COLUMN",
        "The column that has a target's <, = or >.",
    ),
    Flag("--labels", "data.labels", str, "FILE", "A second file with the labels."),
    Flag("--key", "data.key", str, "COLUMN", "The column that joins --labels to the structures."),
)
LEARNING = (
    Flag("--task", "data.task", str, "TASK", "regression or classification; else detected."),
    Flag("--log", "data.log", list[str], "TARGET", "Learn this target's logarithm. Repeatable."),
    Flag("--split", "data.split", str, "HOW", "random, scaffold, time:COLUMN or group:COLUMN."),
    Flag(
        "--split-column",
        "data.split_column",
        str,
        "COLUMN",
        "The column that says train, val or test.",
    ),
)


def with_flags(*flags: Flag) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add these flags and --threads to a command, which gets those given as `flags`, by key."""
    by_parameter = {flag.key.replace(".", "_"): flag for flag in (*flags, *THREADS)}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            given = {flag: arguments.pop(parameter) for parameter, flag in by_parameter.items()}
            values = {f.key: _value(f, v) for f, v in given.items() if v is not None and v != []}
            _limit_threads(values.get("training.threads"))
            command(**arguments, flags=values)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "flags"]
        added = [_parameter(name, flag) for name, flag in by_parameter.items()]
        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
        return run

    return decorate


def split_arguments(
    arguments: Sequence[str] | None, names: Sequence[str]
) -> tuple[list, list[str]]:
    """The positional arguments `names` (None where left out), and the KEY=VALUE overrides."""
    overrides = [text for text in arguments or () if _OVERRIDE(text) and not os.path.exists(text)]
    places = [text for text in arguments or () if text not in overrides]
    if len(places) > len(names):
        raise MolstrideError(
            f"Unexpected argument {places[len(names)]!r}. After {' and '.join(names)} come only "
            "KEY=VALUE overrides; repeat a flag to give it several values."
        )
    return places + [None] * (len(names) - len(places)), overrides


def configuration(overrides: Sequence[str] | None, flags: dict[str, Any]) -> "Config":
    from molstride.config.compose import compose

    [(config, _)] = compose(overrides or (), flags)
    return config


def _parameter(name: str, flag: Flag) -> inspect.Parameter:
    option = typer.Option(
        *flag.names.split(), metavar=flag.metavar, help=flag.help, show_default=False
    )
    kind = list[str] if flag.kind is dict else flag.kind
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _value(flag: Flag, value: Any) -> Any:
    if flag.kind is not dict:
        return value
    # Without a name before it, the value is meant for every target.
    pairs = (text.rpartition("=") for text in value)
    return {name or "all": setting for name, _, setting in pairs}


def _limit_threads(threads: int | None) -> None:
    """Numerical libraries read these when they are imported, which is still to come."""
    if threads is not None and threads > 0:
        from molstride.io.parallel import ONE_THREAD

        os.environ.update(dict.fromkeys(ONE_THREAD, str(threads)))
