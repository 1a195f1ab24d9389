import json
import math
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pandas as pd
import pytest

import molstride
from molstride.store.model_file import ModelFile, read_model, save_model
from molstride.tracking.wandb.tracker import WandbTracker
from molstride.workflows import promote as workflow
from molstride.workflows.models import model_path
from tests.registry.kernels import train_kernel, variant


@pytest.fixture
def promote(cli, monkeypatch):
    monkeypatch.setenv("MOLSTRIDE_REGISTRY", "registry")
    return lambda *arguments, **status: cli("promote", *arguments, "--name", "m", **status)


@pytest.fixture
def worse(good, tmp_path):
    return variant(good, tmp_path / "worse.safetensors", 1)


def snapshot():
    return {path: path.read_bytes() for path in Path("registry").rglob("*") if path.is_file()}


@pytest.mark.parametrize("server", [None, "s3_url", "gcs_url"])
def test_from_the_first_model_to_a_rollback(cli, good, worse, tmp_path, request, server):
    place = f"{request.getfixturevalue(server)}/{uuid.uuid4().hex}" if server else "models"
    where = ("--registry", place, "--name", "m")
    assert "first model" in cli("promote", worse, *where).out
    assert "Promoted m@2" in cli("promote", good.parent, *where).out
    almost = variant(good, tmp_path / "almost.safetensors", 1e-4)
    refused = cli("promote", almost, *where, "--json", status=3).json
    assert (refused["promoted"], refused["version"], refused["production"]) == (False, 3, 2)
    assert "in production already" in cli("promote", good, *where, status=3).out

    (listed,) = cli("registry", "list", "--registry", place, "--json").json["models"]
    assert listed["aliases"] == {"production": 2, "latest": 3}
    history = cli("registry", "show", *where, "--json").json["history"]
    assert history[2]["evidence"] == refused["evidence"]
    assert history[0]["evidence"]["scores"]["y"]["rmse"] == pytest.approx(1, abs=0.2)
    first = cli("registry", "show", *where, "--version", 1).out
    assert f"{history[0]['evidence']['scores']['y']['rmse']:#.4g}" in first
    assert "better" in cli("compare", "m@production", "m@1", "--registry", place).out

    assert "now m@1" in cli("registry", "rollback", "--registry", place, "--reason", "drift").out
    assert model_path("m@production", place).read_bytes() == worse.read_bytes()
    assert "drift" in cli("registry", "show", *where).out


def test_a_name_works_wherever_a_model_does(cli, promote, good):
    promote(good)
    for command, *rest in (["predict", "--smiles", "CCO"], ["evaluate", "--json"]):
        assert cli(command, "m@production", *rest).out == cli(command, good, *rest).out
    assert molstride.load_model("m@1").predict("CCO") == molstride.load_model(good).predict("CCO")


def test_a_dry_run_decides_and_writes_nothing(promote, good, worse):
    assert "Would promote" in promote(worse, "--dry-run").out
    assert not Path("registry").exists()
    promote(worse)
    before = snapshot()
    assert promote(good, "--dry-run", "--json").json["promoted"]
    assert "Would not promote" in promote(good, "--dry-run", "--margin", 0.99, status=3).out
    assert snapshot() == before


@pytest.mark.parametrize("fault", ["lost", "changed", "other target", "bad data"])
def test_without_a_comparison_nothing_is_written(promote, good, worse, fault):
    promote(variant(worse, worse, name="z") if fault == "other target" else worse)
    (stored,) = Path("registry/m/models").iterdir()
    if fault == "lost":
        stored.unlink()
    if fault == "changed":
        stored.write_bytes(variant(good, Path("other.safetensors"), 5).read_bytes())
    before = snapshot()
    promote(good, *(["--data", "absent.csv"] if fault == "bad data" else []), status=2)
    assert snapshot() == before


def test_the_first_model_must_load_and_predict(promote, good):
    Path("cut.safetensors").write_bytes(good.read_bytes()[:-9])
    assert "Error: cut.safetensors is" in promote("cut.safetensors", status=2).err
    assert "no finite number" in promote(variant(good, "nan.safetensors", math.nan), status=2).err
    assert not Path("registry").exists()


def test_the_first_model_needs_no_data(promote, toy_csv, tmp_path):
    model = train_kernel(shutil.copy(toy_csv, "gone.csv"), tmp_path / "run")
    Path("gone.csv").unlink()
    assert "no scores are recorded" in promote(model).err


def test_a_smaller_model_passes_on_a_tolerance_only(promote, good):
    file = read_model(good)
    name = "members.0.coefficients"
    smaller = ModelFile(file.manifest, {**file.arrays, name: file.arrays[name].astype("float32")})
    tokens = "members.0.tokens"
    smaller.arrays[tokens] = smaller.arrays[tokens].astype("int16")
    save_model("small.safetensors", smaller)
    promote(good)
    promote("small.safetensors", status=3)
    variant("small.safetensors", "bad.safetensors", 1)
    assert "beyond the tolerance" in promote("bad.safetensors", "--tolerance", 0.02, status=3).out
    assert "% smaller" in promote("small.safetensors", "--tolerance", 0.02).out


def test_what_is_stored_is_what_was_judged(promote, good, worse, monkeypatch):
    promote(worse)
    shutil.copy(good, "run.safetensors")
    try_out = workflow.Contender.at

    def replace_the_file_first(path, name):
        shutil.copy(worse, "run.safetensors")
        return try_out(path, name)

    monkeypatch.setattr(workflow.Contender, "at", replace_the_file_first)
    promote("run.safetensors")
    assert model_path("m@production").read_bytes() == good.read_bytes()


def test_a_change_of_unit_is_announced(promote, good, worse):
    promote(variant(worse, worse, times=4.184, unit="kJ/mol"))
    assert "changes from kJ/mol to kcal/mol" in promote(good).err


def test_other_targets_are_announced_and_unjudged_ones_recorded(promote, toy_csv, tmp_path):
    frame = pd.read_csv(toy_csv)
    frame.assign(z=2 * frame.y).to_csv("two.csv", index=False)
    old, new = (
        train_kernel("two.csv", tmp_path / order, data={"targets": list(order)})
        for order in ("zy", "yz")
    )
    promote(variant(old, old, 1))
    result = promote(new, "--target", "y", "--json")
    assert "targets change from 'z', 'y' to 'y', 'z'" in result.err
    assert result.json["reason"].endswith("--target left 'z' unjudged")


def test_a_slip_in_the_name_is_pointed_out(cli, good, worse):
    where = ("--registry", "models", "--name")
    assert "no champion in models" in cli("promote", good, *where, "solubility").err
    assert "Did you mean 'solubility'?" in cli("promote", worse, *where, "solubilty").err
    assert not cli("promote", worse, *where, "logP").err


def test_artifacts_compete_and_the_alias_is_mirrored(cli, promote, good, worse, monkeypatch):
    artifacts = {"wandb://e/p/m:new": good, "wandb://e/p/m:old": worse}
    mirrored = []
    monkeypatch.setattr("molstride.tracking.wandb.artifacts.fetch_artifact", artifacts.__getitem__)
    monkeypatch.setattr(
        WandbTracker,
        "mirror_alias",
        lambda self, file, *names: mirrored.append((file.read_bytes(), *names[:2])),
    )
    on = "wandb.enable=true"
    refused = promote("wandb://e/p/m:old", "--champion", "wandb://e/p/m:new", on, status=3)
    assert "production is not set" in refused.out
    promote(worse)
    promote("wandb://e/p/m:new", on, "--dry-run")
    assert not mirrored
    promote("wandb://e/p/m:new", on)
    cli("registry", "rollback", on)
    assert mirrored == [(model.read_bytes(), "m", "production") for model in (good, worse)]


@pytest.mark.parametrize(
    "flags",
    [
        ["--margin", "5"],
        ["--tolerance", "nan"],
        ["--margin", "0.1", "--tolerance", "0.1"],
        ["--confidence", "95"],
        ["--metric", "r2"],
        ["--part", "train"],
        ["--registry", "memory://models"],
    ],
)
def test_bad_settings_stop_even_a_first_promotion(promote, good, flags):
    assert promote(good, *flags, status=2).err.startswith("Error: ")
    assert not Path("registry").exists()


@pytest.mark.skipif(not shutil.which("sh"), reason="needs a POSIX shell")
def test_the_manuals_ci_job(promote, good, worse):
    manual = (Path(__file__).parents[2] / "docs" / "promotion.md").read_text(encoding="utf-8")
    job = manual.partition("## In CI\n\n```sh\n")[2].partition("```")[0]
    # Training is tested elsewhere, and would take longer than all the rest.
    command = 'molstride() { [ "$1" = train ] || "$PYTHON" -m molstride "$@"; }\n'
    Path("run").mkdir()
    for model, said in ((good, "Promoted: deploy"), (worse, "Not better")):
        shutil.copy(model, "run/model.safetensors")
        environment = os.environ | {"PYTHON": sys.executable}
        done = subprocess.run(
            ["sh", "-c", command + job], env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0 and said in done.stdout, done.stderr
    assert json.loads(Path("decision.json").read_text())["production"] == 1
