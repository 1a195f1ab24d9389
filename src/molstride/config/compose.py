"""Defaults, then a preset, a file, Hydra overrides and flags: each later one wins.

This uses Hydra's override grammar and OmegaConf's interpolation, but none of Hydra's global
state, so it also works inside a user's own Hydra application.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from molstride.config.schema import Config
from molstride.errors import MolstrideError, suggest

Tree = dict[str, Any]
_NETWORK_KEYS = ("model.hidden_dim", "model.num_layers", "model.dropout")


def as_config(cfg: Any) -> Config:
    """From the typed configuration, a dict (nested, or with dotted keys) or a `DictConfig`."""
    cfg = {} if cfg is None else cfg
    if isinstance(cfg, Config):
        return _build(cfg.model_dump(exclude_unset=True))
    if not isinstance(cfg, Mapping):
        raise MolstrideError(
            f"A configuration is a dict or a DictConfig, not {type(cfg).__name__}."
        )
    if hasattr(cfg, "_get_node"):
        cfg = _interpolate(cfg)
    return _build(_nest(cfg.items()))


def compose(
    overrides: Sequence[str] = (),
    flags: Mapping[str, Any] | None = None,
    file: str | Path | None = None,
    multirun: bool = False,
) -> list[tuple[Config, list[str]]]:
    """Each configuration of the grid, with the swept `KEY=VALUE`s that set it apart.

    Flags are set as they are: their values never pass through the override grammar.
    """
    base = _read_yaml(Path(file)) if file else {}
    choices = [_parse_override(text, multirun) for text in overrides]
    swept = {choice[0][0] for choice in choices if len(choice) > 1}
    grid = []
    for point in itertools.product(*choices):
        tree = _merge(base, _nest(point))
        if "${" in repr(tree):
            resolved = _interpolate(_merge(Config().model_dump(), tree))
            tree = _only_keys_of(tree, resolved)
        config = _build(_merge(tree, _nest((flags or {}).items())))
        grid.append((config, [f"{key}={value}" for key, value in point if key in swept]))
    return grid


def to_yaml(config: Config) -> str:
    """Text that `--config` reads back to the same configuration."""
    return yaml.safe_dump(_escaped(config.model_dump()), sort_keys=False)


def _escaped(value: Any) -> Any:
    """With each `${` marked as text rather than as the start of an interpolation."""
    if isinstance(value, dict):
        return {key: _escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_escaped, value))
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def explain(error: ValidationError, known: Iterable[str], prefix: str = "") -> MolstrideError:
    """pydantic's first complaint, in our words."""
    first = error.errors()[0]
    key = prefix + ".".join(str(part) for part in first["loc"] if isinstance(part, str))
    if first["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        if isinstance(first["input"], dict) and first["input"]:
            key += f".{next(iter(first['input']))}"
        known = list(known)
        same_name = [name for name in known if name.split(".")[-1] == key.split(".")[-1]]
        hint = f"Did you mean {same_name[0]!r}?" if same_name else suggest(key, known)
        return MolstrideError(f"Unknown configuration key {key!r}. {hint}")
    reason = first["msg"].removeprefix("Value error, ")
    given = "" if isinstance(first["input"], dict) else f"={first['input']!r}"
    return MolstrideError(f"Bad setting {key}{given}: {reason[0].lower()}{reason[1:]}.")


def keys(schema: type[BaseModel] = Config, prefix: str = "") -> Iterator[str]:
    for name, field in schema.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from keys(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name


def _build(tree: Tree) -> Config:
    if preset := tree.get("preset"):
        presets = _presets()
        if str(preset) not in presets:
            raise MolstrideError(f"Unknown preset {preset!r}. {suggest(str(preset), presets)}")
        tree = _merge(presets[preset], tree)
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        raise explain(error, [*keys(), *_NETWORK_KEYS]) from None


def _presets() -> dict[str, Tree]:
    """A QM9 recipe goes by the name of each of its targets."""
    presets: dict[str, Tree] = {}
    for file in (resources.files(__package__) / "presets").iterdir():
        tree = yaml.safe_load(file.read_text())
        names = [f"qm9-{target}" for target in tree.get("data", {}).get("targets", ())]
        presets |= dict.fromkeys(names or [file.name.removesuffix(".yaml")], tree)
    return dict(sorted(presets.items()))


def _parse_override(text: str, multirun: bool) -> list[tuple[str, Any]]:
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    try:
        override = OverridesParser.create().parse_override(text)
    except HydraException:
        raise MolstrideError(
            f"Cannot read the override {text!r}. Write KEY=VALUE, and quote a value with spaces, "
            "commas, brackets or non-ASCII letters: \"KEY='VALUE'\"."
        ) from None
    key = override.key_or_group
    if override.is_delete():
        return [(key, None)]
    if not override.is_sweep_override():
        return [(key, override.value())]
    if not (multirun and override.is_discrete_sweep()):
        raise MolstrideError(
            f"{text!r} has several values. Add --multirun to run each of a list, "
            f"or write {key}=[A,B] for one setting with several."
        )
    values = [getattr(value, "text", value) for value in override.sweep_iterator()]
    if not values:
        raise MolstrideError(f"{text!r} has no values to run. Give it at least one.")
    return [(key, value) for value in values]


def _read_yaml(path: Path) -> Tree:
    try:
        tree = yaml.safe_load(path.read_bytes()) or {}
    except OSError as error:
        raise MolstrideError(f"Cannot read {path}: {error.strerror}. Check --config.") from None
    except yaml.YAMLError as error:
        raise MolstrideError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(tree, dict):
        raise MolstrideError(f"{path} must hold keys and values, as `train --cfg` prints them.")
    return _nest(tree.items())


def _interpolate(tree: Any) -> Any:
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    try:
        node = tree if OmegaConf.is_config(tree) else OmegaConf.create(tree)
        return OmegaConf.to_container(node, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        reason = str(error).splitlines()[0]
        raise MolstrideError(f"Cannot resolve the configuration: {reason}.") from None


def _nest(pairs: Iterable[tuple[Any, Any]]) -> Tree:
    tree: Tree = {}
    for key, value in pairs:
        if key == "model" and isinstance(value, str):
            value = {"name": value}
        for part in reversed(str(key).split(".", 2)):
            value = {part: value}
        tree = _merge(tree, value)
    return tree


def _merge(under: Mapping[str, Any], over: Mapping[str, Any]) -> Tree:
    merged = dict(under)
    for key, value in over.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = _merge(merged[key], value) if both else value
    return merged


def _only_keys_of(shape: Tree, tree: Tree) -> Tree:
    return {
        key: _only_keys_of(value, tree[key]) if isinstance(value, dict) else tree[key]
        for key, value in shape.items()
    }
