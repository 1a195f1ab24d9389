"""`registry list`, `show` and `rollback`."""

import logging
from typing import Any

from molstride.config.compose import as_config
from molstride.config.schema import Config
from molstride.errors import MolstrideError, listing
from molstride.registry import PRODUCTION, Entry, Registry, names
from molstride.tracking.trackers import Trackers

logger = logging.getLogger(__name__)


def list_versions(name: str | None = None, cfg: Any = None) -> dict[str, Any]:
    """The aliases and versions of `name`, or of every name, in the registry `registry.url`."""
    location = as_config(cfg).registry.url
    chosen = [name] if name else names(location)
    return {"models": [_summary(Registry(location, each)) for each in chosen]}


def show_history(name: str | None, reference: str | None = None, cfg: Any = None) -> dict[str, Any]:
    """Each decision with its evidence: all of them, or those about one version or alias."""
    registry = _open(name, as_config(cfg))
    only = registry.resolve(reference) if reference else None
    entries = [e for e in registry.existing_history().entries if only in (None, e.version)]
    return _summary(registry) | {"history": [_decision(entry) for entry in entries]}


def roll_back(
    name: str | None, to: int | None = None, cfg: Any = None, reason: str = ""
) -> dict[str, Any]:
    """Return production to the version before, or `to` any that has been production."""
    config = as_config(cfg)
    registry = _open(name, config)
    entry = registry.rollback(to, reason)
    mirror(registry, entry, config)
    return outcome(registry, entry)


def outcome(registry: Registry, entry: Entry) -> dict[str, Any]:
    production = entry.previous if entry.action == "reject" else entry.version.number
    return {"name": registry.name, PRODUCTION: production, **_decision(entry)}


def mirror(registry: Registry, entry: Entry, config: Config) -> None:
    """Tell the trackers where production is. The registry alone is the record."""
    if not (trackers := Trackers(config)):
        return
    mirrored, current = None, entry.version
    try:
        # Of two promotions, the earlier may reach a tracker last.
        while current != mirrored:
            metadata = {"version": current.number, "sha256": current.sha256}
            file = registry.model_path(current)
            trackers.mirror_alias(file, registry.name, PRODUCTION, metadata)
            mirrored, current = current, registry.history().production or current
    except MolstrideError as error:
        logger.warning("Production has moved, but a tracker may not show it. %s", error)


def _open(name: str | None, config: Config) -> Registry:
    """The name may be left out where the registry has only one."""
    known = [name] if name else names(config.registry.url)
    if not known:
        raise MolstrideError("The registry has no model yet. Add one with `molstride promote`.")
    if len(known) > 1:
        raise MolstrideError(f"Choose a model with --name: {listing(known)}.")
    return Registry(config.registry.url, known[0])


def _summary(registry: Registry) -> dict[str, Any]:
    history = registry.existing_history()
    added = {entry.version.number: entry.time for entry in reversed(history.entries)}
    versions = [
        {"version": number, "time": added[number], **version.model_dump(exclude={"number"})}
        for number, version in history.versions.items()
    ]
    return {"name": registry.name, "aliases": history.aliases, "versions": versions}


def _decision(entry: Entry) -> dict[str, Any]:
    shown = entry.model_dump(include={"time", "action", "previous", "reason", "evidence"})
    return {"version": entry.version.number, **shown}
