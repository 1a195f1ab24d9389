"""`molstride registry list`, `show` and `rollback`."""

from typing import Annotated, Any

import typer

from molstride.cli.comparison import print_comparison
from molstride.cli.console import print_json, print_table
from molstride.cli.options import REGISTRY, Command, Json, configuration, with_flags
from molstride.errors import MolstrideError

registry = typer.Typer(
    help="List versions, show their history, or roll back.", no_args_is_help=True
)

Name = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="The model's name in the registry.")
]


@registry.command("list", cls=Command)
@with_flags(*REGISTRY)
def list_(name: Name = None, as_json: Json = False, *, flags: dict[str, Any]) -> None:
    """List the versions and aliases of one name, or of all."""
    from molstride.workflows.versions import list_versions

    result = list_versions(name, flags)
    if as_json:
        print_json(result)
        return
    rows = [
        (
            f"{model['name']}@{version['version']}",
            ", ".join(alias for alias, to in model["aliases"].items() if to == version["version"]),
            *(version[key] for key in ("time", "file_bytes", "source")),
        )
        for model in result["models"]
        for version in model["versions"]
    ]
    print_table(["Version", "Aliases", "Added", "File (bytes)", "From"], rows)


@registry.command(cls=Command)
@with_flags(*REGISTRY)
def show(
    name: Name = None,
    version: Annotated[
        str | None,
        typer.Option(metavar="N", help="A number or an alias: only its decisions, with evidence."),
    ] = None,
    as_json: Json = False,
    *,
    flags: dict[str, Any],
) -> None:
    """Show each decision that was taken, and why."""
    from molstride.workflows.versions import show_history

    result = show_history(name, version, flags)
    if as_json:
        print_json(result)
        return
    aliases = (f"{result['name']}@{alias} is version {n}" for alias, n in result["aliases"].items())
    print("; ".join(aliases) + "\n")
    columns = ("time", "action", "version", "previous", "reason")
    print_table(
        ["Time", "Decision", "Version", "Production before", "Why"],
        [[entry[column] for column in columns] for entry in result["history"]],
    )
    for entry in result["history"] if version else ():
        if comparison := entry["evidence"].get("comparison"):
            print(f"\nEvidence of {entry['time']}")
            print_comparison(comparison)
        elif scores := entry["evidence"].get("scores"):
            print(f"\nEvidence of {entry['time']}")
            keys = list(dict.fromkeys(key for figures in scores.values() for key in figures))
            print_table(["Target", *keys], [[n, *map(s.get, keys)] for n, s in scores.items()])


@registry.command(cls=Command)
@with_flags(*REGISTRY)
def rollback(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="Overrides, such as wandb.enable=true."),
    ] = None,
    name: Name = None,
    to: Annotated[
        int | None, typer.Option(metavar="N", help="Any version that has been in production.")
    ] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Kept in the history.")] = "",
    as_json: Json = False,
    *,
    flags: dict[str, Any],
) -> None:
    """Return production to the version that it was before."""
    from molstride.workflows.versions import roll_back

    if stray := [text for text in arguments or () if "=" not in text]:
        raise MolstrideError(f"Unexpected argument {stray[0]!r}. Use --name NAME and --to N.")
    result = roll_back(name, to, configuration(arguments, flags), reason)
    if as_json:
        print_json(result)
    else:
        name = result["name"]
        print(f"Production is now {name}@{result['version']}, and was {name}@{result['previous']}.")
