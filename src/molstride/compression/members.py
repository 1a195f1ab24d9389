"""Taking a network out of a model file, and putting a changed one back."""

from collections.abc import Mapping

import numpy as np
from torch import nn

from molstride.models.int8 import linear_layers
from molstride.models.network_member import build_network
from molstride.prefixes import with_prefix
from molstride.store.encodings import encode
from molstride.store.manifest import Encoding, Member
from molstride.store.model_file import ModelFile
from molstride.store.onnx_file import graph_name


def networks_of(file: ModelFile) -> dict[int, Member]:
    return {i: m for i, m in enumerate(file.manifest.members) if m.kind == "network"}


def float_network(file: ModelFile, index: int) -> nn.Module:
    """A member as an ordinary module that can be trained, however it is stored or run."""
    return build_network(file.manifest.members[index], file.member_arrays(index))


def with_network(
    file: ModelFile, index: int, member: Member, network: nn.Module, *, sparse: bool = True
) -> ModelFile:
    """`file` with `network` as a member, stored as `member.compression` asks and run by PyTorch."""
    arrays = {name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()}
    encodings = {}
    for layer in linear_layers(network):
        name = f"{layer}.weight"
        int8 = member.compression.int8 is not None
        # The mask takes a bit for each entry, which the zeros must pay for.
        pays = (arrays[name] == 0).mean() > 1 / (8 if int8 else 8 * arrays[name].itemsize)
        masked = bool(sparse and member.compression.pruned and pays)
        if int8 or masked:
            encodings[name] = Encoding(shape=arrays[name].shape, sparse=masked, int8=int8)
            arrays |= encode(name, arrays.pop(name), encodings[name])
    member = member.model_copy(update={"encodings": encodings, "runtime": "python"})
    prefix = f"members.{index}."
    others = {
        name: array
        for name, array in file.arrays.items()
        if not name.startswith(prefix) and name != graph_name(index)
    }
    return with_member(file, index, member, others | with_prefix(prefix, arrays))


def with_member(
    file: ModelFile, index: int, member: Member, arrays: Mapping[str, np.ndarray]
) -> ModelFile:
    members = (*file.manifest.members[:index], member, *file.manifest.members[index + 1 :])
    manifest = file.manifest.model_copy(update={"members": members})
    return ModelFile(manifest, arrays)


def compressed(member: Member, **settings: object) -> Member:
    return member.model_copy(update={"compression": member.compression.model_copy(update=settings)})
