"""The one error type that users see, and helpers that word it."""

import difflib
import importlib
import sys
from collections.abc import Iterable
from types import ModuleType


class MolstrideError(ValueError):
    """Bad input or usage. The message names the cause and the remedy; commands exit with 2."""


def suggest(name: str, known: Iterable[str], most: int = 20) -> str:
    """A sentence that offers the nearest of the `known` names, or else lists them."""
    choices = list(known)
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.lower(), by_lower, n=1)
    if nearest:
        return f"Did you mean {by_lower[nearest[0]]!r}?"
    return f"Choose from: {listing(choices, most)}."


def listing(names: Iterable[str], most: int = 20) -> str:
    """Quoted names, cut short after `most`."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def missing_extra(extra: str, purpose: str) -> MolstrideError:
    """The command names this very Python, where pip finds molstride and adds only the extra."""
    return MolstrideError(
        f"{purpose} needs molstride's {extra!r} extra. "
        f'Install it with: "{sys.executable}" -m pip install "molstride[{extra}]"'
    )


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(extra, purpose) from error
