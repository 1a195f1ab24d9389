"""URLs in what gets passed on, such as a report or a registry's history."""

import os
import re

_URL = re.compile(r"://(?:[^/\s]*@)?([^\n?]*)(?:\?[^\s'\"]*)?")


def without_secrets(text: str | os.PathLike) -> str:
    """Each line's URL without its password and its query, which may be a signature."""
    return _URL.sub(r"://\1", os.fspath(text))
