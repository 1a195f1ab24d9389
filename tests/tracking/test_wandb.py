"""The real client, read back from its own files. Calls that need the service meet a mock that
has the client's signatures."""

import csv
import http.server
import json
import logging
import math
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path
from unittest import mock

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import molstride
from molstride.config.compose import as_config
from molstride.errors import MolstrideError
from molstride.io import remote
from molstride.tracking.trackers import Trackers
from molstride.tracking.wandb.artifacts import fetch_artifact
from molstride.workflows.run_tracking import keyed
from tests.cloud import wandb_records

pytestmark = pytest.mark.usefixtures("offline_wandb")
QUICK = ("--out", "run", "--epochs", 3, "--threads", 1, "--json", "wandb.enable=true")
QUICK += ("model.hidden_dim=8", "model.num_layers=1")
NO_KERNEL = "kernel.enable=false"
RUN = Path("run")
ON = as_config({"wandb.enable": True})


def unpacked(items):
    return {item.key or "/".join(item.nested_key): json.loads(item.value_json) for item in items}


def history(folder=RUN):
    rows = [unpacked(record.item) for record in wandb_records(folder, "history")]
    return [{key: value for key, value in row.items() if key[0] != "_"} for row in rows]


def table(name):
    return list(csv.DictReader((RUN / name).read_text().splitlines()))


@pytest.fixture
def warnings(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("molstride"), "propagate", True)
    return lambda: " ".join(
        r.getMessage() for r in caplog.records if r.name.startswith("molstride")
    )


@pytest.fixture
def online(offline_wandb, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "online")
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    return offline_wandb


@pytest.fixture
def logged_in(online, monkeypatch):
    monkeypatch.setattr(online, "login", mock.create_autospec(online.login, return_value=True))


@pytest.fixture
def mock_run(online, logged_in, monkeypatch):
    run = mock.create_autospec(online.Run, instance=True)
    run.configure_mock(offline=False, disabled=False, id="abc", dir="wandb/run/files")
    run.summary = {}
    run.log_artifact.return_value = mock.create_autospec(online.Artifact, instance=True)
    monkeypatch.setattr(online, "init", mock.create_autospec(online.init, return_value=run))
    return run


def test_what_a_run_logs(cli, toy_csv):
    result = cli("train", toy_csv, *QUICK, "wandb.project=solubility", "wandb.name=first")
    test, (*epochs, last) = result.json["test"]["y"], history()
    best = (math.inf, 0)
    for logged, row in zip(epochs, table("history.csv"), strict=True):
        row = {key: float(value) for key, value in row.items()}
        best = min(best, (row["val_loss"], row["epoch"]))
        assert logged == pytest.approx(
            {
                "epoch": row["epoch"],
                "loss/train": row["train_loss"],
                "loss/val": row["val_mse"],
                **{f"val/{key}": row[f"val_{key}"] for key in ("mse", "rmse", "mae", "r2")},
                "early_stopping/patience_counter": row["epoch"] - best[1],
                "early_stopping/best_val_loss": best[0],
            },
            rel=1e-4,
        )
    del test["n"]
    expected = {"loss/test": test["mse"]} | {f"test/{key}": test[key] for key in test}
    assert len(epochs) == 3 and last == pytest.approx(expected, rel=1e-4)

    run = wandb_records(RUN, "run")[0]
    assert (run.project, run.display_name) == ("solubility", "first")
    assert run.run_id == (RUN / "wandb_id.txt").read_text().strip()
    config = unpacked(run.config.update)
    del config["_wandb"]
    assert config == yaml.safe_load((RUN / "config.yaml").read_text())
    summary = unpacked(item for record in wandb_records(RUN, "summary") for item in record.update)
    assert summary["profile"] == json.loads((RUN / "profile.json").read_text())

    (artifact,) = wandb_records(RUN, "artifact")
    assert (artifact.name, artifact.type, artifact.aliases) == ("toy-gnn", "model", ["latest"])
    (entry,) = artifact.manifest.contents
    assert Path(entry.local_path).read_bytes() == (RUN / entry.path).read_bytes()
    assert json.loads(artifact.metadata) == {
        "targets": ["y"],
        "target_indices": None,
        "best_val_loss": pytest.approx(best[0], rel=1e-4),
        **{f"test_{key}": pytest.approx(value) for key, value in test.items()},
    }
    assert "not linked" in result.err


def test_qm9_with_two_targets(cli):
    options = ("data.limit=100", "training.target_indices=[4,0]", NO_KERNEL)
    test = cli("train", *QUICK, *options).json["test"]
    first, *_, last = history()
    assert first["val/gap/mae"] == pytest.approx(
        float(table("history.csv")[0]["val_gap_mae"]), 1e-4
    )
    assert last["test/mu/r2"] == test["mu"]["r2"]
    assert last["test/r2"] == pytest.approx((test["mu"]["r2"] + test["gap"]["r2"]) / 2)
    (artifact,) = wandb_records(RUN, "artifact")
    assert (artifact.name, json.loads(artifact.metadata)["target_indices"]) == ("qm9-gnn", [4, 0])


def test_classification_without_an_artifact(cli, toy_csv):
    rows = [line.split(",") for line in toy_csv.read_text().splitlines()[1:]]
    Path("c.csv").write_text("smiles,y\n" + "".join(f"{s},{int(float(y) > 0)}\n" for s, y in rows))
    test = cli("train", "c.csv", *QUICK, NO_KERNEL, "wandb.log_artifacts=false").json["test"]["y"]
    right = [abs(1 - float(r["y"]) - float(r["y_pred"])) for r in table("test_predictions.csv")]
    last = history()[-1]
    assert last["loss/test"] == pytest.approx(-sum(map(math.log, right)) / len(right), rel=1e-3)
    assert last["test/roc_auc"] == test["roc_auc"] and "test/mse" not in last
    assert not wandb_records(RUN, "artifact")


def test_an_undefined_figure_is_left_out():
    @given(st.lists(st.none() | st.floats(-9, 1), min_size=2, max_size=4))
    def check(scores):
        figures = keyed("val", {f"t{n}": {"r2": score} for n, score in enumerate(scores)})
        assert ("val/r2" in figures) == (None not in scores)
        assert [figures.get(f"val/t{n}/r2") for n in range(len(scores))] == scores

    check()


@pytest.mark.parametrize("fault", ["not logged in", "down"])
def test_without_the_service_the_run_is_tracked_offline(
    toy_csv, online, monkeypatch, tmp_path, fault
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WANDB_INIT_TIMEOUT", "1")
    if fault == "not logged in":
        monkeypatch.delenv("WANDB_API_KEY")
    # A process of its own, because the client prints at exit.
    command = [sys.executable, "-m", "molstride", "train", toy_csv, *map(str, QUICK), NO_KERNEL]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert "Warning: W&B is not available" in result.stderr and "wandb sync" in result.stderr
    assert ("not logged in" in result.stderr) == (fault == "not logged in")
    assert history()[-1]["test/mae"] == json.loads(result.stdout)["test"]["y"]["mae"]


class FailsOnceStarted(http.server.BaseHTTPRequestHandler):
    """Answers just enough GraphQL for a run to start."""

    def do_POST(self):
        asked = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        name = json.loads(asked)["variables"]["name"] if b"upsertBucket" in asked else None
        project = {"name": "molstride", "entity": {"name": "lab"}}
        data = {
            "viewer": {"id": "1", "entity": "lab", "username": "lab"},
            "upsertBucket": {"bucket": {"id": "1", "name": name, "project": project}},
        }
        answer = json.dumps({"data": data}).encode()
        self.send_response(503 if self.server.down else 200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


def test_an_outage_in_the_middle_does_not_cost_the_run(
    toy_csv, online, tmp_path, monkeypatch, warnings
):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), FailsOnceStarted) as server:
        server.down = False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("WANDB_FINISH_TIMEOUT", "2")
        training = {"data_path": toy_csv, "model_dir": tmp_path, "epochs": 1, "threads": 1}
        settings = {"wandb.enable": True, "kernel.enable": False, "model.hidden_dim": 8}
        run = molstride.train(
            settings | {"training": training}, [lambda *_: setattr(server, "down", True)]
        )
        online.teardown()
        server.shutdown()
    assert "not available" not in warnings()
    assert "could not store or link" in warnings()
    assert f"wandb sync {next(tmp_path.glob('wandb/run-*'))}" in warnings()
    assert history(tmp_path)[-1]["test/mae"] == run.metrics["test"]["y"]["mae"]


def test_a_client_that_breaks_does_not_cost_the_run(cli, toy_csv, mock_run):
    for call in (mock_run.log, mock_run.log_artifact, mock_run.finish):
        call.side_effect = BrokenPipeError("gone")
    result = cli("train", toy_csv, *QUICK, NO_KERNEL)
    assert result.err.count("Warning: W&B could not") == 3
    assert result.json["training"]["epochs"] == 3 and (RUN / "model.safetensors").exists()


def test_a_failed_run_is_marked(cli, toy_csv):
    cli("train", toy_csv, *QUICK, NO_KERNEL, "training.learning_rate=1e30", status=2)
    assert [record.exit_code for record in wandb_records(RUN, "exit")] == [1]


def test_a_missing_client_is_named_before_any_work(cli, toy_csv):
    with mock.patch.dict(sys.modules, wandb=None):
        assert "molstride[wandb]" in cli("train", toy_csv, *QUICK, status=2).err
    assert not RUN.exists()


@pytest.mark.parametrize(("place", "stop"), [("one folder", 3), ("two machines", 2)])
def test_an_interrupted_run_continues_the_same_wandb_run(
    cli, toy_csv, tmp_path, monkeypatch, request, place, stop
):
    out = "run" if place == "one folder" else f"{request.getfixturevalue('s3_url')}/tracked"
    command = ("train", toy_csv, *QUICK, NO_KERNEL, "--out", out, "--resume")
    log = Trackers.log

    def log_and_stop(tracker, figures, step=None):
        log(tracker, figures, step)
        if step == stop:
            signal.raise_signal(signal.SIGINT)

    def start(name, *more, status=0):
        monkeypatch.setenv("WANDB_DIR", str(tmp_path / name))
        monkeypatch.setenv("MOLSTRIDE_CACHE", str(tmp_path / name))
        return cli(*more, status=status), wandb_records(tmp_path / name, "run")[0].run_id

    with mock.patch.object(Trackers, "log", log_and_stop):
        _, first = start("first", *command, status=130)
    result, second = start("second", *command)
    assert first == second == remote.read_bytes(f"{out}/wandb_id.txt").decode().strip()

    folders = tmp_path / "first", tmp_path / "second"
    *epochs, last = history(folders[0]) + history(folders[1])
    rows = csv.DictReader(remote.read_bytes(f"{out}/history.csv").decode().splitlines())
    assert [row["epoch"] for row in epochs] == [1, 2, 3]
    losses = [float(row["val_loss"]) for row in rows]
    assert [row["loss/val"] for row in epochs] == pytest.approx(losses, rel=1e-4)
    assert last["test/mae"] == result.json["test"]["y"]["mae"]
    steps = [record.step.num for each in folders for record in wandb_records(each, "history")]
    assert steps == [1, 2, 3, 4]
    assert [wandb_records(each, "exit")[0].exit_code for each in folders] == [1, 0]
    assert [len(wandb_records(each, "artifact")) for each in folders] == [0, 1]

    assert start("third", *command[:-1], "--force")[1] != first


def test_a_run_of_the_users_own_is_left_open(offline_wandb, tmp_path):
    with offline_wandb.init(dir=tmp_path / "own") as own:
        with Trackers(ON).following(tmp_path) as trackers:
            trackers.log({"ours": 1}, 0)
        own.log({"theirs": 2})
    assert (history(tmp_path), history(tmp_path / "own")) == ([{"ours": 1}], [{"theirs": 2}])


def test_the_model_is_linked_as_latest(cli, toy_csv, mock_run):
    assert "Warning: W&B" not in cli("train", toy_csv, *QUICK, NO_KERNEL).err
    mock_run.link_artifact.assert_called_once_with(
        mock_run.log_artifact.return_value, "wandb-registry-model/molstride", aliases=["latest"]
    )


def test_an_alias_is_mirrored(toy_run, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_DIR", str(tmp_path))
    Trackers(as_config({})).mirror_alias(toy_run.model_path, "off", "production", {})
    Trackers(ON).mirror_alias(toy_run.model_path, "logS", "production", {"version": 3})
    (artifact,) = wandb_records(tmp_path, "artifact")
    assert artifact.name == "logS" and "production" in artifact.aliases
    assert json.loads(artifact.metadata) == {"version": 3}


def test_a_mirror_that_hangs_is_given_up(toy_run, mock_run, monkeypatch, warnings):
    monkeypatch.setenv("WANDB_FINISH_TIMEOUT", "0.1")
    released = threading.Event()
    mock_run.log_artifact.return_value.wait.side_effect = released.wait
    Trackers(ON).mirror_alias(toy_run.model_path, "logS", "production", {})
    released.set()
    assert "could not mirror logS@production" in warnings()
    mock_run.finish.assert_called_once_with(exit_code=1)


def test_an_artifact_is_fetched_and_verified(toy_run, online, logged_in, monkeypatch):
    artifact = mock.create_autospec(online.Artifact, instance=True)
    artifact.configure_mock(digest="d1", manifest=mock.Mock(entries={"model.safetensors": None}))
    artifact.download.side_effect = lambda root: shutil.copytree(toy_run, root, dirs_exist_ok=True)
    api = mock.create_autospec(online.Api)
    api.return_value.artifact.return_value = artifact
    monkeypatch.setattr(online, "Api", api)

    name = "wandb://lab/molstride/logS:production"
    assert fetch_artifact(name).read_bytes() == toy_run.model_path.read_bytes()
    api.return_value.artifact.assert_called_once_with("lab/molstride/logS:production")
    artifact.verify.side_effect = ValueError("Digest mismatch")
    with pytest.raises(MolstrideError, match="Digest mismatch"):
        fetch_artifact(name)
    artifact.manifest.entries = {"best_model.pt": None}
    with pytest.raises(MolstrideError, match=r"holds no model\.safetensors"):
        fetch_artifact(name)


def test_an_artifact_that_cannot_be_fetched(cli):
    assert "NAME:ALIAS" in cli("evaluate", "wandb://logS", status=2).err
    assert "offline" in cli("evaluate", "wandb://lab/molstride/logS:v1", status=2).err
