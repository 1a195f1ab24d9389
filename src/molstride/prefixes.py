"""Named arrays that share one mapping, in groups such as `members.0.` or `bonds.`."""

from collections.abc import Mapping
from typing import TypeVar

Array = TypeVar("Array")


def with_prefix(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {prefix + name: array for name, array in arrays.items()}


def without_prefix(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {name[len(prefix) :]: a for name, a in arrays.items() if name.startswith(prefix)}
