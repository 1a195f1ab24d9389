"""Keeps the profiler's hooks out of a model that is copied or saved while they are on it."""

from collections import OrderedDict
from collections.abc import Container, Mapping
from functools import partial
from typing import Any


def keep_out_of_copies(ours: Container[int], table: Any) -> None:
    """`deepcopy` and `torch.save` ask each table of hooks how to copy it. Ours stay behind.

    So do those under a negative key, which PyTorch never gives out. Deleting the table's
    `__reduce_ex__` undoes this.
    """
    table.__reduce_ex__ = partial(_copy_without, ours, table)


def _copy_without(ours: Container[int], table: Mapping[int, Any], protocol: int) -> tuple[Any, ...]:
    theirs = [
        (key, hook)
        for key, hook in table.items()
        if key not in ours and not (isinstance(key, int) and key < 0)
    ]
    return OrderedDict, (), None, None, iter(theirs)
