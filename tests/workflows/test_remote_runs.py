import json
import subprocess
import sys
from pathlib import Path

import pytest
from werkzeug.wrappers import Response

from molstride.config.compose import as_config
from molstride.errors import MolstrideError
from molstride.io import remote
from molstride.io.remote import faults
from molstride.workflows import run_place

QUICK = ("--epochs", 1, "model.hidden_dim=8", "model.num_layers=1", "kernel.enable=false")
QUICK += ("--threads", 1)


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(faults, "PAUSES", (0.001,) * len(faults.PAUSES))


@pytest.fixture
def place(s3_url, tmp_path):
    return f"{s3_url}/runs-{tmp_path.name}"


def names(url):
    fs, path = remote.filesystem(url)
    return {name.removeprefix(f"{path}/") for name in fs.find(path)}


@pytest.mark.parametrize("cloud", ["s3_url", "gcs_url"])
def test_a_run_in_a_bucket_is_the_run_on_disk(cli, toy_csv, cloud, request, monkeypatch, tmp_path):
    place = f"{request.getfixturevalue(cloud)}/whole"
    remote.write_bytes(f"{place}/toy.csv", toy_csv.read_bytes())
    here = cli("train", toy_csv, "--out", "here", "--json", *QUICK).json
    there = cli("train", f"{place}/toy.csv", "--out", f"{place}/run/", "--json", *QUICK).json
    assert there["test"] == here["test"] and there["run"] == f"{place}/run"
    assert names(f"{place}/run") == {path.name for path in Path("here").iterdir()}
    assert json.loads(remote.read_bytes(f"{place}/run/metrics.json")) == there
    assert [path.name for path in tmp_path.iterdir()] == ["here"]

    monkeypatch.setenv("MOLSTRIDE_CACHE", str(tmp_path / "another machine"))
    assert cli("evaluate", f"{place}/run", "--json").json["test"] == here["test"]
    assert (
        cli("predict", f"{place}/run", f"{place}/toy.csv").out
        == cli("predict", "here", toy_csv).out
    )
    assert cli("check", f"{place}/toy.csv", "--json").json["data"]["name"] == f"{place}/toy.csv"


def test_gcs_bucket_resolves_the_data_and_the_run(cli, toy_csv, gcs_url):
    remote.write_bytes(f"{gcs_url}/team/data/toy.csv", toy_csv.read_bytes())
    bucket = f"training.gcs_bucket={gcs_url.removeprefix('gs://')}/team"
    named = cli("train", "data/toy.csv", "--out", "models/a", bucket, "--json", *QUICK).json
    assert named["run"] == f"{gcs_url}/team/models/a"
    assert (
        cli("evaluate", "training.model_dir=models/a", bucket, "--json").json["test"]
        == named["test"]
    )
    unnamed = cli("train", "./data/toy.csv", bucket, "--json", *QUICK).json["run"]
    assert unnamed.startswith(f"{gcs_url}/team/runs/") and "model.safetensors" in names(unnamed)
    assert not list(Path().iterdir())


def test_gcs_bucket_leaves_qm9_and_urls_alone():
    given = {"training": {"gcs_bucket": "gs://b/", "model_dir": "s3://other/run"}}
    training = as_config(as_config(given)).training
    assert (training.data_path, training.model_dir) == ("qm9", "s3://other/run")
    assert "data_path" not in training.model_fields_set
    with pytest.raises(MolstrideError, match="bucket's name"):
        as_config({"training.gcs_bucket": "s3://b"})


def test_a_failed_upload_leaves_the_run_on_disk(cli, toy_csv, s3, place):
    s3.interfere = lambda request, serve: (
        Response(status=503) if request.path.endswith("metrics.json") else serve()
    )
    message = cli("train", toy_csv, "--out", place, *QUICK, status=2).err
    kept = run_place.local_folder(f"{place}/")
    assert f"It is kept in {kept}" in message and "--resume" in message
    assert "model.safetensors" not in names(place)
    assert cli("evaluate", kept, "--json").json["test"]["y"]["n"] > 0

    s3.interfere = None
    message = cli("train", toy_csv, "--out", place, *QUICK, status=2).err
    assert "never uploaded" in message and "--resume" in message
    model = (kept / "model.safetensors").read_bytes()
    assert "Epoch" not in cli("train", toy_csv, "--out", place, *QUICK, "--resume").err
    assert remote.read_bytes(f"{place}/model.safetensors") == model


def test_a_run_in_a_bucket_is_replaced_only_by_force(cli, toy_csv, place):
    cli("train", toy_csv, "--out", place, *QUICK)
    first = remote.read_bytes(f"{place}/model.safetensors")
    assert "is in use" in cli("train", toy_csv, "--out", place, *QUICK, status=2).err
    again = ("train", toy_csv, "--out", place, "--force", *QUICK)
    assert "overwrite its input" in cli(*again, f"training.init_from={place}", status=2).err
    assert remote.read_bytes(f"{place}/model.safetensors") == first

    remote.write_bytes(f"{place}/notes.txt", b"mine")
    cli(*again, "seed=1")
    assert remote.read_bytes(f"{place}/model.safetensors") != first
    # The old model must not pass for the result of a run that failed.
    assert "not finite" in cli(*again, "training.learning_rate=1e30", status=2).err
    assert names(place) == {"config.yaml", "state.safetensors", "notes.txt"}


def test_a_place_that_cannot_be_written_is_refused_before_training(cli, toy_csv, s3, place):
    assert "no bucket" in cli("train", toy_csv, "--out", "s3://absent/run", status=2).err
    s3.interfere = lambda request, serve: (
        Response(status=403) if request.method == "PUT" else serve()
    )
    message = cli("train", toy_csv, "--out", place, *QUICK, status=2).err
    assert "permissions" in message and "Epoch" not in message


def test_a_grid_goes_under_its_url(cli, toy_csv, place):
    result = cli("train", toy_csv, "--out", place, "--multirun", "seed=1,2", "--json", *QUICK).json
    assert [run["run"] for run in result["runs"]] == [f"{place}/0", f"{place}/1"]
    assert {"0/model.safetensors", "1/model.safetensors"} <= names(place)


def test_labels_by_url_and_beside_an_sdf(cli, place):
    from rdkit import Chem

    blocks = [f"m{n}{Chem.MolToMolBlock(Chem.MolFromSmiles('C' * n))}$$$$\n" for n in (1, 2, 3)]
    remote.write_bytes(f"{place}/set.sdf", "".join(blocks).encode())
    remote.write_bytes(f"{place}/set.sdf.csv", b"mol_id,y\nm1,0.5\nm2,1.5\nm3,2.5\n")
    remote.write_bytes(f"{place}/other.csv", b"mol_id,z\nm1,3.5\nm2,4.5\nm3,5.5\n")
    assert cli("check", f"{place}/set.sdf", "--json").json["targets"]["y"]["mean"] == 1.5
    joined = cli("check", f"{place}/set.sdf", "--labels", f"{place}/other.csv", "--json").json
    assert joined["targets"]["z"]["mean"] == 4.5


def test_messages_name_the_url(cli, place):
    remote.write_bytes(f"{place}/empty.csv", b"")
    assert f"{place}/empty.csv is empty" in cli("check", f"{place}/empty.csv", status=2).err
    assert f"nothing at {place}/no.csv" in cli("check", f"{place}/no.csv", status=2).err


def test_a_local_run_loads_no_client(toy_csv, tmp_path):
    script = """
import sys, molstride
molstride.train({"training": {"data_path": sys.argv[1], "model_dir": sys.argv[2], "epochs": 1,
                 "threads": 1}, "kernel.enable": False, "model.hidden_dim": 8})
assert not {"wandb", "s3fs", "gcsfs", "botocore"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, toy_csv, tmp_path / "run"], check=True)
