"""`evaluate` and `predict`, from the model file alone."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import safetensors
import safetensors.numpy
import torch
from rdkit import Chem

import molstride


@pytest.fixture
def model(toy_run, tmp_path):
    return shutil.copy(toy_run.model_path, tmp_path / "alone.safetensors")


def test_evaluate_reproduces_the_runs_figures(cli, model, toy_run):
    assert cli("evaluate", model, "--json").json["test"] == toy_run.metrics["test"]
    by_key = cli("evaluate", f"training.model_dir='{toy_run.folder}'", "--part", "val", "--json")
    assert by_key.json["test"] == toy_run.metrics["val"]
    assert cli("evaluate", model).out.split()[:6] == ["Test", "n", "MSE", "RMSE", "MAE", "R²"]


def test_evaluate_says_how_many_rows_the_model_has_seen(cli, model, toy_run, toy_csv):
    table = pd.read_csv(toy_csv)
    table["smiles"] = [Chem.CanonSmiles(text) + ".Cl" for text in table.smiles]
    table[::-1].to_csv("salts.csv", index=False)
    result, sizes = cli("evaluate", model, "salts.csv", "--json"), toy_run.metrics["split"]
    assert result.json["seen"] == {"train": sizes["train"], "val": sizes["val"]}
    assert f"trained on {sizes['train']}" in result.err


def test_the_saved_split_is_never_applied_to_changed_data(cli, toy_csv, tmp_path):
    shutil.copy(toy_csv, "data.csv")
    result = cli("train", "data.csv", "--epochs", 1, "--out", "a", "--json").json
    shutil.move("data.csv", "moved.csv")
    assert "--part test" in cli("evaluate", "a", status=2).err
    assert (
        cli("evaluate", "a", "moved.csv", "--part", "test", "--json").json["test"] == result["test"]
    )
    pd.read_csv(toy_csv)[::-1].to_csv("data.csv", index=False)
    assert "differs" in cli("evaluate", "a", status=2).err


def test_awkward_structures_keep_their_rows_and_their_text(cli, model, shared):
    rows = cli("predict", model, shared / "inputs/odd-structures.csv").rows
    assert [row["id"] for row in rows[:4] + rows[-1:]] == ["007", "NA", "1e3", "0010", "'=1+1"]
    errors = [row["smiles"] for row in rows if row["pred_status"].startswith("error: ")]
    assert errors == ["", "C1CC", "CC O", "CCO₂", "*CC*"]
    assert errors == [row["smiles"] for row in rows if not row["y_pred"]]
    statuses = "\n".join(row["pred_status"] for row in rows)
    assert re.findall(r"warning: training never saw .*?(\w+)(?:;|\n)", statuses) == [
        "Na",
        "Na",
        "Pt",
    ]
    assert len(rows) == 14


def test_six_spellings_of_one_molecule_get_one_prediction(cli, model, shared):
    rows = cli("predict", model, shared / "inputs/same-molecule.csv").rows
    assert len(rows) == 6 and np.ptp([float(row["y_pred"]) for row in rows]) < 1e-5


def test_stereo_that_training_never_saw_changes_nothing(model):
    values = molstride.load_model(model).predict(["CC(N)CO", "C[C@H](N)CO", "C[C@@H](N)CO"])
    assert np.ptp(values) < 1e-5


def test_exit_status_and_overwriting(cli, model):
    cli("predict", model, "--smiles", "CCO", "C1CC", "-o", "out.csv")
    assert "--force" in cli("predict", model, "--smiles", "CCN", "-o", "out.csv", status=2).err
    assert pd.read_csv("out.csv").smiles.tolist() == ["CCO", "C1CC"]
    cli("predict", model, "--smiles", "CCO", "C1CC", "--strict", status=2)
    cli("predict", model, "--smiles", "C1CC", status=2)
    assert "absent.csv" in cli("predict", model, "absent.csv", status=2).err


def test_python_takes_strings_molecules_and_frames(model):
    loaded, smiles = molstride.load_model(model), ["CCO", "C1CC", "c1ccccc1N"]
    values = loaded.predict(smiles)
    assert values.shape == (3, 1) and np.isnan(values[:, 0]).tolist() == [False, True, False]
    np.testing.assert_allclose(loaded.predict(map(Chem.MolFromSmiles, smiles)), values, atol=1e-5)
    np.testing.assert_allclose(loaded.predict("CCO"), values[:1], atol=1e-5)
    table = loaded.predict_table(pd.DataFrame({"id": list("abc"), "SMILES": smiles}, [7, 8, 9]))
    assert list(table.columns) == ["id", "SMILES", "y_pred", "pred_status"]
    assert table.pred_status[8] == "error: not a valid SMILES"
    assert loaded.predict([]).shape == (0, 1)


def from_a_newer_format(path):
    with safetensors.safe_open(path, "np") as file:
        manifest = json.loads(file.metadata()["molstride"]) | {"format_version": 99, "new": 1}
    metadata = {"molstride": json.dumps(manifest)}
    safetensors.numpy.save_file({"x": np.zeros(1)}, path, metadata)


def with_a_changed_byte(path):
    content = bytearray(path.read_bytes())
    content[-2000] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "no model at"),
        (lambda path: path.write_bytes(path.read_bytes()[:-10]), "cut short"),
        (lambda path: path.write_bytes(b""), "cut short"),
        (lambda path: torch.save({"a": torch.zeros(1)}, path), "not a molstride model"),
        (lambda path: safetensors.numpy.save_file({"x": np.zeros(1)}, path), "no manifest"),
        (from_a_newer_format, "Upgrade molstride"),
        (with_a_changed_byte, "damaged"),
    ],
)
def test_a_bad_model_file_is_refused(cli, model, spoil, message):
    spoil(model)
    assert message in cli("predict", model, "--smiles", "CCO", status=2).err
    assert message in cli("evaluate", model, status=2).err


def test_the_real_command_reads_stdin_and_keeps_stdout_for_results(model):
    command = [sys.executable, "-m", "molstride", "predict", model, "-"]
    done = subprocess.run(
        command, input="smiles\nCCO\n", capture_output=True, text=True, check=True
    )
    header, row = done.stdout.splitlines()
    assert header == "smiles,y_pred,pred_status"
    assert float(row.split(",")[1]) == pytest.approx(
        molstride.load_model(model).predict("CCO")[0, 0]
    )


def test_help_loads_neither_torch_nor_rdkit():
    command = [sys.executable, "-X", "importtime", "-m", "molstride", "train", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--budget" in done.stdout and "typer" in imported
    assert not imported & {"torch", "rdkit", "numpy", "hydra"}


def test_an_option_that_would_have_no_effect_is_refused(toy_run, toy_csv):
    model = molstride.load_model(toy_run)
    with pytest.raises(molstride.MolstrideError, match="no option 'limit'"):
        model.predict(["C", "CC"], limit=1)
    with pytest.raises(molstride.MolstrideError, match=r"data\.split to train"):
        molstride.load_dataset(toy_csv, split="scaffold")
    with pytest.raises(molstride.MolstrideError, match="molstride quantize"):
        molstride.quantize_full_model(model)


def test_a_smiles_in_the_place_of_a_file_is_recognised(cli, toy_run):
    assert "--smiles" in cli("predict", toy_run.folder, "CCO", status=2).err
