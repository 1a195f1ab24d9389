"""Check a local file against the hash that a bucket keeps of the object."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

_BLOCK = 1 << 20


def stamp(info: dict[str, Any]) -> str | None:
    """Text that changes whenever the object does, if the storage gives any."""
    return info.get("md5Hash") or info.get("crc32c") or info.get("ETag")


def matches(file: Path, fs: Any, info: dict[str, Any]) -> bool:
    """Where the storage has no usable hash, only the size is compared."""
    if info.get("contentEncoding") == "gzip":
        # GCS unpacks such an object on the way, and its size and hash are of the packed bytes.
        return True
    size = file.stat().st_size
    if info.get("size") not in (None, size):
        return False
    if "md5Hash" in info:
        return _md5s(file, [size])[0] == base64.b64decode(info["md5Hash"])
    if "crc32c" in info:
        return _crc32c(file) == base64.b64decode(info["crc32c"])
    if "s3" in fs.protocol and info.get("ETag"):
        return _matches_etag(file, fs, info)
    return True


def _matches_etag(file: Path, fs: Any, info: dict[str, Any]) -> bool:
    """An ETag is the MD5 of the object, or with "-N" that of its N parts' MD5s."""
    expected, _, parts = info["ETag"].strip('"').partition("-")
    if not parts and _md5s(file, [info["size"]])[0].hex() == expected:
        return True
    bucket, key, _ = fs.split_path(info["name"])

    def head(**which: int) -> dict[str, Any]:
        return fs.call_s3("head_object", Bucket=bucket, Key=key, **which)

    whole = head()
    if whole["ETag"] != info["ETag"]:
        return False
    if (
        whole.get("ServerSideEncryption", "").startswith("aws:kms")
        or "SSECustomerAlgorithm" in whole
        or whole.get("StorageClass") == "EXPRESS_ONEZONE"
        or len(expected) != 32
    ):
        # These objects' ETags are no hash of their content.
        return True
    if not parts.isdigit():
        return False
    sizes = [head(PartNumber=number + 1)["ContentLength"] for number in range(int(parts))]
    if sum(sizes) != info["size"]:
        # Some servers do not tell the parts' sizes, without which the hash cannot be made.
        return True
    return hashlib.md5(b"".join(_md5s(file, sizes)), usedforsecurity=False).hexdigest() == expected


def _md5s(file: Path, sizes: Sequence[int]) -> list[bytes]:
    digests = [hashlib.md5(usedforsecurity=False) for _ in sizes]
    for part, block in _blocks(file, sizes):
        digests[part].update(block)
    return [digest.digest() for digest in digests]


def _crc32c(file: Path) -> bytes:
    """All that GCS keeps of an object that was composed from parts."""
    import google_crc32c

    checksum = google_crc32c.Checksum()
    for _, block in _blocks(file, [file.stat().st_size]):
        checksum.update(block)
    return checksum.digest()


def _blocks(file: Path, sizes: Sequence[int]) -> Iterator[tuple[int, bytes]]:
    with open(file, "rb") as stream:
        for part, size in enumerate(sizes):
            for start in range(0, size, _BLOCK):
                yield part, stream.read(min(_BLOCK, size - start))
