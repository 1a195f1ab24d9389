"""One file at a location: is it there, read it, write it, delete it."""

from contextlib import suppress
from pathlib import Path

from molstride.io import atomic
from molstride.io.remote import stored_hash
from molstride.io.remote.faults import Damaged, NotFound, explained, retrying
from molstride.io.remote.locations import Location, filesystem, is_local


def exists(location: Location) -> bool:
    """False only if the storage says so: fsspec's own `exists` takes any fault for a no."""
    fs, path = filesystem(location)
    try:
        with explained(location):
            retrying(fs.info)(path)
    except NotFound:
        return False
    return True


def read_bytes(location: Location) -> bytes:
    """For small files that change. `fetch` is for those that are worth keeping."""
    fs, path = filesystem(location)
    with explained(location):
        return retrying(fs.cat_file)(path)


def write_bytes(location: Location, content: bytes) -> None:
    """Write the whole file or nothing, in place of any that is there."""
    fs, path = filesystem(location)
    if is_local(fs):
        atomic.write_bytes(path, content)
        return
    with explained(location, "write"):
        retrying(fs.pipe_file)(path, content)


def upload(file: Path, url: str) -> None:
    """Copy a file to a bucket, and check it against the hash that the bucket then has."""
    fs, path = filesystem(url)

    def put() -> None:
        fs.put_file(str(file), path)
        if not stored_hash.matches(file, fs, fs.info(path)):
            raise Damaged("the upload does not match the file's hash")

    with explained(url, "write"):
        retrying(put)()


def remove(location: Location) -> None:
    """Delete one file, if it is there."""
    fs, path = filesystem(location)
    with suppress(NotFound), explained(location, "delete"):
        retrying(fs.rm_file)(path)
