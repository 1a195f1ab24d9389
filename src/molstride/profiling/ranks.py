"""This process's place in a distributed job. Asking does not import torch."""

import os
import sys


def launched_as() -> tuple[int, int]:
    """The rank and the number of ranks, if a launcher such as torchrun started this process."""
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return _from_environment()
    return 0, 1


def rank_and_size() -> tuple[int, int]:
    """From the process group, and before that is made, from the launcher."""
    return _from_group() or launched_as()


def rank_and_size_of_trace() -> tuple[int, int]:
    """Here `RANK` alone counts too: every rank writes a trace, and no two may share its name."""
    return _from_group() or _from_environment()


def in_process_group() -> bool:
    return _from_group() is not None


def _from_group() -> tuple[int, int] | None:
    dist = sys.modules.get("torch.distributed")
    if dist is not None and dist.is_available() and dist.is_initialized():
        return dist.get_rank(), dist.get_world_size()
    return None


def _from_environment() -> tuple[int, int]:
    return int(os.environ.get("RANK") or 0), int(os.environ.get("WORLD_SIZE") or 1)
