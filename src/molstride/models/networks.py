"""The networks that `model=NAME` can choose, with their settings. This loads no torch."""

import dataclasses
import pkgutil
from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from molstride.config.compose import explain
from molstride.config.schema import Count, Section
from molstride.errors import MolstrideError, suggest
from molstride.store.manifest import Readout, Shape

if TYPE_CHECKING:
    from torch import nn

ENTRY_POINT_GROUP = "molstride.networks"
HEADS = 8
Share = Annotated[float, Field(ge=0, lt=1)]


class WithReadouts(Section):
    """The settings of a network that heeds `Shape.readouts`, which a user may choose by target."""

    readouts: dict[str, Readout] = Field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Network:
    """`schema` and `builder` may be "module:name", which is imported only when it is needed."""

    name: str
    schema: type | str
    builder: Callable[[Any, Shape], "nn.Module"] | str
    featuriser: str
    defaults: Callable[[int], Mapping[str, Any]]
    training: Callable[[int], Mapping[str, Any]]

    @property
    def config(self) -> type:
        return _resolved(self.schema)

    def readouts(self, settings: Mapping[str, Any]) -> dict[str, Readout]:
        """Those that `settings` ask for, by target."""
        return settings.get("readouts", {}) if issubclass(self.config, WithReadouts) else {}

    def configure(self, settings: Mapping[str, Any]) -> Any:
        """The network's own typed configuration, or an error in the user's terms."""
        fields = getattr(self.config, "model_fields", None) or self.config.__dataclass_fields__  # type: ignore[attr-defined]
        known = [f"model.{name}" for name in (*fields, "num_node_features")]
        for key in settings.keys() - fields.keys():
            hint = suggest(f"model.{key}", known)
            raise MolstrideError(f"Unknown configuration key 'model.{key}' for {self.name}. {hint}")
        try:
            return TypeAdapter(self.config).validate_python(dict(settings))
        except ValidationError as error:
            raise explain(error, known, "model.") from None

    def complete(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """`settings` with every default filled in, as JSON values."""
        return TypeAdapter(self.config).dump_python(self.configure(settings), mode="json")

    def build(self, settings: Mapping[str, Any], shape: Shape) -> "nn.Module":
        return _resolved(self.builder)(self.configure(settings), shape)


def _resolved(named: Any) -> Any:
    return pkgutil.resolve_name(named) if isinstance(named, str) else named


NETWORKS: dict[str, Network] = {}


def register_network(
    name: str,
    config: type | str,
    build: Callable[[Any, Shape], "nn.Module"] | str,
    *,
    featuriser: str = "bonds",
    defaults: Callable[[int], Mapping[str, Any]] = lambda rows: {},
    training: Callable[[int], Mapping[str, Any]] = lambda rows: {},
) -> None:
    """Make a network available as `model=NAME`.

    config: a dataclass or pydantic model, or its "module:name". Its fields become the keys
        under `model`.
    build: `build(config, shape)`, or its "module:name", gives a module that maps a batch to
        [molecules, shape.outputs]; `batch.x` has `shape.atom_features` columns.
    defaults: the settings that depend on the number of training rows.
    training: likewise, the keys under `training` whose usual defaults do not suit the network.
    """
    if name in NETWORKS and isinstance(NETWORKS[name].builder, str):
        raise MolstrideError(f"A network named {name!r} exists already. Choose another name.")
    if not (
        isinstance(config, str)
        or dataclasses.is_dataclass(config)
        or hasattr(config, "model_fields")
    ):
        raise MolstrideError("A network's config must be a dataclass or a pydantic model.")
    NETWORKS[name] = Network(name, config, build, featuriser, defaults, training)


def find_network(name: str) -> Network:
    if name not in NETWORKS:
        plugins = entry_points(group=ENTRY_POINT_GROUP)
        for plugin in plugins.select(name=name):
            # The entry point names a module that registers on import, or a function that does.
            loaded = plugin.load()
            if name not in NETWORKS and callable(loaded):
                loaded()
        if name not in NETWORKS:
            hint = suggest(name, sorted({*NETWORKS, *plugins.names}))
            raise MolstrideError(
                f"Unknown network {name!r}. {hint} For one of your own, call register_network "
                "first or install the package that has it."
            )
    return NETWORKS[name]


class GineConfig(Section):
    hidden_dim: Annotated[int, Field(ge=2)] = 64
    num_layers: Count = 4
    dropout: Share = 0.0


class GraphConvConfig(Section):
    hidden_dim: Count = 128
    num_layers: Count = 3
    dropout: Share = 0.1


class EquivariantConfig(WithReadouts):
    hidden_dim: Annotated[int, Field(ge=HEADS, multiple_of=HEADS)] = 96
    pair_dim: Count = 48
    num_layers: Count = 4
    dropout: Share = 0.0


def _equivariant_training(rows: int) -> dict[str, Any]:
    if rows < 20_000:
        return {}
    epochs = min(20, max(2, round(1_000_000 / rows)))
    return {"epochs": epochs, "batch_size": 128, "learning_rate": 8e-3, "weight_decay": 0.05}


def _gine_defaults(rows: int) -> dict[str, Any]:
    if rows < 20_000:
        return {"dropout": 0.1}
    return {"hidden_dim": 64, "num_layers": 6}


register_network("gine", GineConfig, "molstride.models.gine:Gine", defaults=_gine_defaults)
register_network(
    "graphconv", GraphConvConfig, "molstride.models.graphconv:build", featuriser="reference"
)
register_network(
    *("equivariant", EquivariantConfig, "molstride.models.equivariant:Equivariant"),
    featuriser="positions",
    training=_equivariant_training,
)
