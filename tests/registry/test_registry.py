import errno
import json
import os
import tempfile
import uuid
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from werkzeug.wrappers import Response

from molstride import MolstrideError
from molstride.io import remote
from molstride.io.remote import faults
from molstride.registry import Decision, Registry, names
from molstride.workflows.models import open_model

STORED = Path(__file__).parents[1] / "fixtures" / "registry_v1"


@pytest.fixture(params=["disk", "file", "s3_url", "gcs_url"])
def location(request, tmp_path):
    if request.param in ("disk", "file"):
        return tmp_path / "r" if request.param == "disk" else (tmp_path / "r").as_uri()
    return f"{request.getfixturevalue(request.param)}/{uuid.uuid4().hex}"


@pytest.fixture
def bucket(request, monkeypatch):
    """A registry on S3, and the server."""
    monkeypatch.setattr(faults, "PAUSES", (0, 0))
    place = f"{request.getfixturevalue('s3_url')}/{uuid.uuid4().hex}"
    return place, request.getfixturevalue("s3")


def submit(location, content, promote=True, judge=None, **options):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "model.safetensors")).write_text(content)
        judge = judge or (lambda champion: Decision(promote, "because", {"of": content}))
        return Registry(location, "m").submit(file, content, judge, **options)


def content(location, reference):
    registry = Registry(location, "m")
    return registry.model_path(registry.resolve(reference)).read_text()


def s3_error(status, code):
    return Response(f"<Error><Code>{code}</Code><Message>{code}</Message></Error>", status)


def test_versions_aliases_and_rollback(location):
    assert Registry(location, "m").history().production is None
    for text, promote in (("a", True), ("b", True), ("c", False), ("a", False)):
        submit(location, text, promote)
    history = Registry(location, "m").history()
    assert history.aliases == {"production": 2, "latest": 3}
    assert [entry.evidence["of"] for entry in history.entries] == list("abca")
    assert [content(location, reference) for reference in ("1", "production", "3")] == list("abc")
    assert names(location) == ["m"]
    Registry(location, "m").rollback()
    assert content(location, "production") == "a"


def test_a_dry_run_writes_nothing(tmp_path):
    assert submit(tmp_path / "r", "a", dry_run=True).action == "promote"
    assert not (tmp_path / "r").exists()


@given(st.lists(st.sampled_from(["promote", "reject", "rollback"]), max_size=8))
def test_rollback_undoes_promotions_one_by_one(actions):
    with tempfile.TemporaryDirectory() as folder:
        stack = [submit(folder, "first").version.source]
        for index, action in enumerate(actions):
            if action != "rollback":
                submit(folder, str(index), action == "promote")
                stack += [str(index)] * (action == "promote")
            elif len(stack) > 1:
                Registry(folder, "m").rollback()
                stack.pop()
            else:
                with pytest.raises(MolstrideError, match="no earlier"):
                    Registry(folder, "m").rollback()
            assert content(folder, "production") == stack[-1]


def test_rollback_to_a_number_is_no_way_round_the_gate(tmp_path):
    for text, promote in (("a", True), ("b", True), ("c", True), ("d", False)):
        submit(tmp_path, text, promote)
    registry = Registry(tmp_path, "m")
    for to, complaint in ((4, "never in production"), (9, "never in"), (3, "already")):
        with pytest.raises(MolstrideError, match=complaint):
            registry.rollback(to)
    assert [registry.rollback(to).version.source for to in (1, 3, None)] == list("aca")


def test_a_rollback_that_is_overtaken_is_not_made(tmp_path, monkeypatch):
    submit(tmp_path, "a"), submit(tmp_path, "b")
    registry = Registry(tmp_path, "m")
    monkeypatch.setattr(registry, "model_path", lambda version: submit(tmp_path, "c"))
    with pytest.raises(MolstrideError, match="moved during the rollback"):
        registry.rollback()
    assert content(tmp_path, "production") == "c"


@pytest.mark.parametrize("rival_wins", [True, False])
def test_a_decision_is_taken_again_only_if_the_champion_was_replaced(location, rival_wins):
    submit(location, "a")
    asked = []

    def judge(champion):
        if not asked:
            submit(location, "rival", rival_wins)
        asked.append(champion.source)
        return Decision(champion.source == "a", "", {})

    assert submit(location, "b", judge=judge).version.number == 3
    assert asked == ["a", "rival"][: 1 + rival_wins]
    assert content(location, "production") == ("rival" if rival_wins else "b")


def test_a_changed_model_file_is_refused(location):
    version = submit(location, "a").version
    submit(location, "b")
    remote.write_bytes(remote.join(location, f"m/models/{version.sha256}.safetensors"), b"z")
    for attempt in (
        lambda: content(location, "1"),
        lambda: Registry(location, "m").rollback(),
        lambda: submit(location, "a"),
    ):
        with pytest.raises(MolstrideError, match="is damaged"):
            attempt()
    assert content(location, "production") == "b"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [(None, "missing"), ("{", "damaged"), ("[]", "damaged"), ('{"format_version": 2}', "Upgrade")],
)
def test_a_damaged_history_does_not_pass_for_an_empty_one(tmp_path, text, complaint):
    submit(tmp_path, "a"), submit(tmp_path, "b")
    entry = tmp_path / "m" / "history" / "00000001.json"
    entry.unlink() if text is None else entry.write_text(text)
    with pytest.raises(MolstrideError, match=complaint):
        submit(tmp_path, "c")
    assert not entry.with_stem("00000003").exists()


@pytest.mark.parametrize("name", ["", "..", "a/b", "a@b", "a*", ".a", "a.", "é", "a\n"])
def test_a_name_stays_inside_the_registry(tmp_path, name):
    with pytest.raises(MolstrideError, match="cannot name a model"):
        Registry(tmp_path, name)


def test_mistakes_are_named(tmp_path, monkeypatch):
    monkeypatch.delenv("MOLSTRIDE_REGISTRY", raising=False)
    submit(tmp_path, "a")
    (tmp_path / "notes.txt").touch()
    for source, place, complaint in (
        ("m@production", None, "No registry is named"),
        ("m@production", tmp_path / "typo", "no registry at"),
        ("m@production", tmp_path / "notes.txt", "Cannot read|no registry at"),
        ("mm@1", tmp_path, "Did you mean 'm'"),
        ("m@prodution", tmp_path, "Did you mean 'production'"),
        ("m@2", tmp_path, "There is no m@2"),
    ):
        with pytest.raises(MolstrideError, match=complaint):
            open_model(source, place)


@pytest.mark.skipif(os.name == "nt", reason="Windows needs no hard links")
def test_a_disk_without_hard_links_is_refused(tmp_path, monkeypatch):
    def link(*paths):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", link)
    with pytest.raises(MolstrideError, match="without hard links"):
        submit(tmp_path, "a")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize(("server", "warned"), [("s3_url", False), ("gcs_url", True)])
def test_a_server_that_ignores_conditions_is_found_out(request, caplog, server, warned):
    submit(f"{request.getfixturevalue(server)}/{uuid.uuid4().hex}", "a")
    assert ("ignores conditional writes" in caplog.text) == warned


@pytest.mark.parametrize("server", ["s3_url", "gcs_url"])
def test_a_missing_bucket_is_not_an_empty_registry(request, server):
    with pytest.raises(MolstrideError, match="no bucket"):
        submit(f"{request.getfixturevalue(server)}-typo/r", "a", dry_run=True)


@pytest.mark.parametrize("part", ["listing", "entry"])
def test_a_refusal_is_not_an_empty_registry(bucket, part):
    place, server = bucket
    submit(place, "a")

    def refuse(request, serve):
        chosen = "list-type" in request.args if part == "listing" else ".json" in request.path
        return s3_error(403, "AccessDenied") if chosen else serve()

    server.interfere = refuse
    with pytest.raises(MolstrideError, match="Cannot read"):
        submit(place, "b")
    server.interfere = None
    assert len(Registry(place, "m").history().entries) == 1


@pytest.mark.parametrize("fault", ["answer lost", "writes crossed"])
def test_a_repeated_write_makes_one_entry(bucket, fault):
    place, server = bucket
    failed = []

    def fail_once(request, serve):
        if failed or request.method != "PUT" or "history" not in request.path:
            return serve()
        failed.append(request.path)
        if fault == "writes crossed":
            return s3_error(409, "ConditionalRequestConflict")
        serve()
        return s3_error(500, "InternalError")

    server.interfere = fail_once
    assert submit(place, "a").previous is None
    assert failed and len(Registry(place, "m").history().entries) == 1


def test_the_stored_registry_still_opens(cli):
    shown = cli("registry", "show", "--registry", STORED, "--json").json
    assert shown["aliases"] == {"production": 1, "latest": 2}
    assert [e["action"] for e in shown["history"]] == ["promote", "promote", "reject", "rollback"]
    assert "RMSE" in cli("registry", "show", "--registry", STORED, "--version", 2).out
    predicted = [
        float(cli("predict", model, "--registry", STORED, "--smiles", "CCCCO").rows[0]["size_pred"])
        for model in ("size@production", "size@2")
    ]
    # Butanol has five heavy atoms, and version 1 adds two to every count.
    assert predicted == pytest.approx([7, 5], abs=0.3)
    assert json.loads(next(STORED.glob("size/history/*")).read_text())["format_version"] == 1
