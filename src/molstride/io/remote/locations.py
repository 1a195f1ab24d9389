"""Paths and URLs, and the file system that each belongs to."""

import logging
import os
import re
from pathlib import Path
from typing import Any

from molstride.errors import MolstrideError, require
from molstride.io.remote.faults import explained

Location = str | os.PathLike
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+]+)://").match


def is_url(location: object) -> bool:
    return isinstance(location, str) and _SCHEME(location) is not None


def join(location: Location, name: str) -> str:
    """`pathlib` would make one slash of a URL's two."""
    text = os.fspath(location)
    return f"{text.rstrip('/')}/{name}" if is_url(text) else str(Path(text, name))


def absolute(location: str) -> str:
    return location if is_url(location) else os.path.abspath(os.path.expanduser(location))


def filesystem(location: Location) -> tuple[Any, str]:
    """The fsspec file system, which remembers no listing, and the path within it.

    Credentials and endpoints are found as each cloud's own client finds them.
    """
    import fsspec

    text = os.fspath(location)
    scheme = found[1].lower() if (found := _SCHEME(text)) else "file"
    text = scheme + text[len(scheme) :] if found else text
    options: dict[str, Any] = {"use_listings_cache": False}
    if scheme == "s3":
        kind = require("s3fs", "s3", "An s3:// location").S3FileSystem
    elif scheme in ("gs", "gcs"):
        # The package's default class first asks for each bucket's kind, over gRPC.
        kind = require("gcsfs.core", "gcs", "A gs:// location").GCSFileSystem
        # It logs a traceback for each fault that it also raises.
        if not (log := logging.getLogger("gcsfs")).handlers:
            log.addHandler(logging.NullHandler())
        if os.environ.get("STORAGE_EMULATOR_HOST", "") not in ("", "default"):
            options["token"] = "anon"
    else:
        try:
            kind = fsspec.get_filesystem_class(scheme)
        except ImportError as error:
            raise MolstrideError(f"Cannot open {text}. {error}") from None
        except ValueError:
            raise MolstrideError(
                f"Cannot open {text}: {scheme}:// is no known storage. Use a path, s3:// or gs://."
            ) from None
    with explained(text):
        fs = kind(**kind._get_kwargs_from_urls(text), **options)
    if not (path := fs._strip_protocol(text)):
        raise MolstrideError(f"{text} names no bucket. Write {scheme}://BUCKET/PATH.")
    return fs, path


def is_local(fs: Any) -> bool:
    return getattr(fs, "local_file", False)
