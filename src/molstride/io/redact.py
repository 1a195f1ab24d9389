"""URLs in what gets passed on, such as a report or a registry's history."""

import os
import re

_URL = re.compile(r"://(?:[^/\s]*@)?([^\n?]*)(?:\?.*?(?=['\"]?$))?", re.MULTILINE)


def without_secrets(text: str | os.PathLike) -> str:
    """Each line's URL without its password and its query, which may be a signature.

    A quote that ends the line stays, as it may close a value in YAML.
    """
    return _URL.sub(r"://\1", os.fspath(text))
