"""`train --ensemble` and `--folds`."""

import json
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_error

import molstride
from molstride.prefixes import with_prefix
from molstride.store.model_file import ModelFile, read_model, save_model

SMALL = ("model.hidden_dim=8", "model.num_layers=1", "training.batch_size=128", "--epochs", 2)
ALONE = (*SMALL, "kernel.enable=false")
SMILES = ["CCO", "c1ccccc1N", "ClCCS"]


def learnt(run):
    arrays = read_model(f"{run}/model.safetensors").arrays
    return {name: array.tobytes() for name, array in arrays.items()}


def test_an_ensemble_is_the_mean_of_different_networks_and_begins_with_the_single_run(cli, toy_csv):
    cli("train", toy_csv, "--out", "one", *ALONE)
    result = cli("train", toy_csv, "--out", "three", "--ensemble", 3, "--json", *ALONE).json
    file, each = read_model("three/model.safetensors"), []
    for index, member in enumerate(file.manifest.members):
        arrays = {name: a for name, a in file.arrays.items() if name.startswith("scaling.")}
        alone = {"members": (member.model_copy(update={"weights": (1.0,)}),)}
        arrays |= with_prefix("members.0.", file.member_arrays(index))
        save_model("m.safetensors", ModelFile(file.manifest.model_copy(update=alone), arrays))
        each.append(molstride.load_model("m.safetensors").predict(SMILES))
    assert len({values.tobytes() for values in each}) == 3 == result["members"][0]["count"]
    np.testing.assert_array_equal(each[0], molstride.load_model("one").predict(SMILES))
    np.testing.assert_allclose(molstride.load_model("three").predict(SMILES), np.mean(each, 0))
    assert cli("evaluate", "three", "--json").json["test"] == result["test"]
    assert sorted(p.name for p in Path("three").iterdir()) == sorted(
        p.name for p in Path("one").iterdir()
    )
    cli("compare", "three", "one")


def test_other_processes_give_the_same_bits_and_know_the_users_network(cli, toy_csv, additive):
    for threads in (1, 2):
        arguments = (additive, "--epochs", 1, "--folds", 2, "kernel.max_rows=60")
        log = cli("train", toy_csv, "--out", threads, "--threads", threads, *arguments).err
        assert f"Training 3 networks, {threads} at a time" in log
    assert Path("1/fold_predictions.csv").read_text() == Path("2/fold_predictions.csv").read_text()


@pytest.mark.parametrize("out", ["stopped", "memory://bucket/stopped"])
def test_a_run_stopped_in_a_later_network_resumes_to_the_same_bits(cli, toy_csv, out, monkeypatch):
    import fsspec

    fsspec.filesystem("memory").pipe("bucket/keep", b"")
    settings = {
        "training": {"data_path": toy_csv, "epochs": 2, "batch_size": 128, "ensemble": 3},
        "model": {"hidden_dim": 8, "num_layers": 1},
        "kernel.max_rows": 60,
    }
    steps = []

    def count(ctx, stage):
        if stage.name == "AFTER_BATCH":
            steps.append(ctx.step)
            if len(steps) == 10:
                signal.raise_signal(signal.SIGINT)

    whole = molstride.train(settings | {"training.model_dir": "whole"})
    with pytest.raises(KeyboardInterrupt):
        molstride.train(settings | {"training.model_dir": out}, [count])
    monkeypatch.setenv("MOLSTRIDE_CACHE", "another-machine")
    with pytest.raises(molstride.MolstrideError, match="ensemble was 3 and is now 2"):
        molstride.train(settings | {"training.model_dir": out, "training.ensemble": 2}, resume=True)
    run = molstride.train(settings | {"training.model_dir": out}, [count], resume=True)
    assert steps == [1, 2, 3, 4, 5, 6] * 3
    assert learnt(run.folder) == learnt(whole.folder)
    assert not list(run.folder.glob("state.*.*"))
    assert not fsspec.filesystem("memory").glob("bucket/stopped/state.*.*")


def test_a_budget_is_shared_between_the_networks(toy_csv, tmp_path):
    seconds = []
    settings = {
        "training": {"data_path": toy_csv, "model_dir": tmp_path, "budget": 1, "ensemble": 4},
        "training.patience": 1000,
        "kernel.enable": False,
        "model": {"hidden_dim": 8, "num_layers": 1},
    }

    def note(ctx, stage):
        if stage.name == "AFTER_TRAINING":
            seconds.append(ctx.seconds)

    run = molstride.train(settings, [note])
    assert len(seconds) == len(read_model(run.model_path).manifest.members) == 4
    assert sum(seconds) < 3.5


def test_folds_predict_each_row_once_from_models_that_never_saw_it(cli, toy_csv):
    """Each compound is there twice with one random label, which a kernel that saw it recalls."""
    table = pd.read_csv(toy_csv)[::3].assign(y=np.random.default_rng(0).normal(size=128))
    pd.concat([table, table.assign(smiles=table.smiles + ".Cl")]).to_csv("in.csv", index=False)
    shown = cli("train", "in.csv", "--out", "a", "--folds", 3, *SMALL).out
    folds = json.loads(Path("a/metrics.json").read_text())["folds"]
    rows = pd.read_csv("a/fold_predictions.csv")
    assert rows.line.tolist() == list(range(2, 258))
    assert rows.fold[:128].tolist() == rows.fold[128:].tolist()
    assert folds["pooled"]["y"]["r2"] < 0.2
    errors = [root_mean_squared_error(each.y, each.y_pred) for _, each in rows.groupby("fold")]
    assert [each["y"]["rmse"] for each in folds["each"]] == pytest.approx(errors)
    assert folds["mean"]["y"]["rmse"] == pytest.approx(np.mean(errors))
    assert folds["std"]["y"]["rmse"] == pytest.approx(np.std(errors, ddof=1))
    assert "3 folds" in shown and f" ± {np.std(errors, ddof=1):.2g}" in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--folds", 1], "training.folds=1"),
        (["--ensemble", 0], "training.ensemble=0"),
        (["--folds", 1000], "too few for 1000 folds"),
        (["--folds", 2, "--split-column", "part"], "Give one"),
        (["--folds", 2, "--split", "time:day"], "later rows"),
        (["--ensemble", 2, "training.ranks=2"], "side by side"),
    ],
)
def test_what_cannot_work_is_refused_before_a_folder_is_made(cli, toy_csv, arguments, message):
    table = pd.read_csv(toy_csv).assign(part=["train", "val", "test"] * 128, day=range(384))
    table.to_csv("in.csv", index=False)
    assert message in cli("train", "in.csv", "--target", "y", *arguments, status=2).err
    assert not Path("runs").exists()
