"""Files by location: a local path, or a URL such as s3://BUCKET/KEY or gs://BUCKET/KEY."""

from molstride.io.remote.downloads import fetch
from molstride.io.remote.faults import NotFound, Unreachable, explained, retrying
from molstride.io.remote.files import exists, read_bytes, remove, upload, write_bytes
from molstride.io.remote.locations import absolute, filesystem, is_url, join

__all__ = [
    "NotFound",
    "Unreachable",
    "absolute",
    "exists",
    "explained",
    "fetch",
    "filesystem",
    "is_url",
    "join",
    "read_bytes",
    "remove",
    "retrying",
    "upload",
    "write_bytes",
]
