import base64
import functools
import http.server
import os
import socket
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from werkzeug.wrappers import Response

from molstride.errors import MolstrideError
from molstride.io import remote
from molstride.io.remote import faults, stored_hash


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(faults, "PAUSES", (0.001,) * len(faults.PAUSES))


@pytest.fixture(params=["disk", "s3", "gcs"])
def place(request, tmp_path):
    if request.param == "disk":
        return str(tmp_path)
    return f"{request.getfixturevalue(f'{request.param}_url')}/{tmp_path.name}"


def flip_a_bit(request, serve):
    response = serve()
    if request.method == "GET" and response.status_code in (200, 206):
        body = response.get_data()
        response.set_data(bytes([body[0] ^ 1]) + body[1:])
        # Without these the client cannot notice, as for objects stored by older tools.
        for name in [name for name, _ in response.headers if "checksum" in name.lower()]:
            del response.headers[name]
    return response


def test_what_is_a_url():
    assert all(map(remote.is_url, ["s3://b/k", "gs://b", "file:///tmp/x", "S3://b"]))
    assert not any(map(remote.is_url, ["a.csv", "C://data/a.csv", "a/b://c", "m@3", None]))


def test_round_trip_and_absence(place):
    url = f"{place}/a folder/größe 50%.csv"
    assert not remote.exists(url)
    for read in (remote.read_bytes, remote.fetch):
        with pytest.raises(remote.NotFound, match="nothing at"):
            read(url)
    remote.write_bytes(url, b"one")
    assert remote.exists(url) and remote.exists(f"{place}/a folder")
    assert remote.read_bytes(url) == remote.fetch(url).read_bytes() == b"one"
    remote.write_bytes(url, b"two")
    assert remote.fetch(url).read_bytes() == b"two"
    assert remote.fetch(url).name == "größe 50%.csv"


def test_a_folder_is_fetched_as_it_now_is(place):
    for name in ("set/a.xyz", "set/deep/b.xyz", "set2/c.xyz"):
        remote.write_bytes(f"{place}/{name}", name.encode())

    def content():
        folder = remote.fetch(f"{place}/set/")
        return {p.relative_to(folder).as_posix(): p.read_text() for p in folder.rglob("*.xyz")}

    assert content() == {"a.xyz": "set/a.xyz", "deep/b.xyz": "set/deep/b.xyz"}
    fs, path = remote.filesystem(f"{place}/set/a.xyz")
    fs.rm_file(path)
    assert content() == {"deep/b.xyz": "set/deep/b.xyz"}


def test_any_bytes_come_back(s3_url, gcs_url):
    @given(st.binary(max_size=200), st.sampled_from([s3_url, gcs_url]))
    def check(content, bucket):
        remote.write_bytes(f"{bucket}/any", content)
        assert remote.fetch(f"{bucket}/any").read_bytes() == content

    check()


def test_an_unchanged_file_is_downloaded_once_unless_the_copy_rots(s3, s3_url):
    url = f"{s3_url}/once"
    remote.write_bytes(url, b"content")
    copy = remote.fetch(url)
    s3.requests.clear()
    assert remote.fetch(url) == copy
    assert [method for method, _ in s3.requests] == ["HEAD"]
    copy.write_bytes(b"c0ntent")
    assert remote.fetch(url).read_bytes() == b"content"


def test_gcs_hashes_are_checked(gcs_url, tmp_path):
    remote.write_bytes(f"{gcs_url}/hashed", b"123456789")
    copy = remote.fetch(f"{gcs_url}/hashed")
    copy.write_bytes(b"123456780")
    assert remote.fetch(f"{gcs_url}/hashed").read_bytes() == b"123456789"
    # The check value that defines CRC-32C, as a composed object would carry it.
    composed = {"size": 9, "crc32c": base64.b64encode(bytes.fromhex("e3069283"))}
    assert stored_hash.matches(copy, None, composed)
    copy.write_bytes(b"123456780")
    assert not stored_hash.matches(copy, None, composed)


@pytest.mark.parametrize("parts", [1, 2])
def test_a_damaged_download_is_refused(s3, s3_url, parts):
    url, content = f"{s3_url}/damaged{parts}", os.urandom(6 << 20 if parts > 1 else 100)
    fs, path = remote.filesystem(url)
    with fs.open(path, "wb", block_size=5 << 20) as file:
        file.write(content[: 5 << 20])
        file.write(content[5 << 20 :])
    assert fs.info(path)["ETag"].endswith('-2"') == (parts == 2)
    s3.interfere = flip_a_bit
    with pytest.raises(remote.Unreachable, match="does not match its stored hash"):
        remote.fetch(url)
    s3.interfere = None
    assert remote.fetch(url).read_bytes() == content


def test_an_etag_that_is_no_hash_is_not_held_against_the_file(s3, s3_url):
    def encrypted(request, serve):
        response = serve()
        response.headers["ETag"] = f'"{"0" * 32}"'
        response.headers["x-amz-server-side-encryption"] = "aws:kms"
        return response

    remote.write_bytes(f"{s3_url}/kms", b"content")
    s3.interfere = encrypted
    assert remote.fetch(f"{s3_url}/kms").read_bytes() == b"content"


@pytest.mark.parametrize("status", [500, 503])
def test_passing_faults_are_retried(s3, s3_url, status):
    def disturbed(call, failing, *arguments):
        s3.requests.clear()
        s3.interfere = lambda _, serve: (
            Response(status=status) if len(s3.requests) in failing else serve()
        )
        result = call(f"{s3_url}/flaky{status}", *arguments)
        assert len(s3.requests) > max(failing)
        return result

    disturbed(remote.write_bytes, {1, 2}, b"content")
    assert disturbed(remote.exists, {1, 2})
    assert disturbed(remote.read_bytes, {1, 2}) == b"content"
    assert disturbed(remote.fetch, {1, 3}).read_bytes() == b"content"


@pytest.mark.parametrize(
    ("status", "tries", "words"), [(503, 5, "cannot be reached"), (403, 1, "credentials")]
)
def test_a_fault_is_never_taken_for_absence(s3, s3_url, status, tries, words):
    s3.interfere = lambda *_: Response(status=status)
    for call in (remote.exists, remote.fetch):
        s3.requests.clear()
        with pytest.raises(remote.Unreachable, match=words):
            call(f"{s3_url}/anything")
        assert len(s3.requests) == tries


def test_a_server_that_is_down(s3_url, monkeypatch):
    kind = type(remote.filesystem(s3_url)[0])
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", address)
        monkeypatch.setattr(kind, "cachable", False)
        monkeypatch.setattr(kind, "_cache", {})
        for url in (f"{s3_url}/anything", f"{address}/a.csv"):
            with pytest.raises(remote.Unreachable, match="cannot be reached"):
                remote.exists(url)


def test_a_web_server(tmp_path):
    (tmp_path / "a.csv").write_text("one")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a.csv?raw=1"
        assert (remote.fetch(url).name, remote.fetch(url).read_text()) == ("a.csv", "one")
        (tmp_path / "a.csv").write_text("two")
        assert remote.fetch(url).read_text() == "two"
        assert not remote.exists(url.replace("a.csv", "b.csv"))
        server.shutdown()


def test_a_key_cannot_lead_out_of_the_cache(s3_url):
    remote.write_bytes(f"{s3_url}/odd/..\\..\\x.xyz", b"content")
    with pytest.raises(MolstrideError, match="Rename it"):
        remote.fetch(f"{s3_url}/odd")


def test_bad_locations(s3_url, monkeypatch):
    with pytest.raises(remote.NotFound, match="no bucket"):
        remote.write_bytes("s3://no-such-bucket/a", b"")
    with pytest.raises(MolstrideError, match="names no bucket"):
        remote.exists("s3://")
    with pytest.raises(MolstrideError, match="no known storage"):
        remote.exists("s4://bucket/a")
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(MolstrideError, match=r'pip install ".+\[s3\]"'):
        remote.exists(s3_url)
