import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from molstride.config.compose import as_config
from molstride.data.dataset import digest
from molstride.workflows import datasets
from tests.fixtures.make_run import STORED


@pytest.fixture
def expected(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    figures = json.loads((STORED / "finished/metrics.json").read_text())["test"]
    return {name: pytest.approx(values, rel=1e-3, abs=1e-6) for name, values in figures.items()}


def test_a_version_1_run_gives_its_stored_figures_and_predictions(cli, expected):
    assert cli("evaluate", "finished", "--json").json["test"] == expected
    cli("predict", "finished/model.safetensors", "chains.csv", "-o", "all.csv")
    stored, columns = pd.read_csv("finished/test_predictions.csv"), ["amount_pred", "polar_pred"]
    again = pd.read_csv("all.csv").loc[stored.line - 2, columns]
    assert again.to_numpy() == pytest.approx(stored[columns].to_numpy(), rel=1e-4)


def test_a_version_1_state_resumes(cli, expected):
    result = cli("train", "--config", Path("stopped/config.yaml"), "--resume", "--json")
    assert "Resuming after step" in result.err
    ours, stored = (pd.read_csv(f"{run}/history.csv").train_loss for run in ("stopped", "finished"))
    assert ours.tolist() == pytest.approx(stored.tolist(), rel=1e-3)


def test_a_version_1_model_keeps_its_calibration_and_its_domain(cli, expected):
    cli("predict", "finished", "chains.csv", "--interval", 0.5, "-o", "all.csv")
    rows, parts = pd.read_csv("all.csv"), pd.read_csv("finished/splits.csv").split
    val = rows[parts == "val"]
    inside = val.amount.between(val.amount_lo * 0.9999, val.amount_hi * 1.0001)
    assert inside.sum() == (len(val) + 2) // 2
    assert set(rows.pred_status[parts == "train"]) == {"ok"}
    Path("new.csv").write_text("smiles,T\nOc1ccccc1N,300\n")
    assert "unlike" in cli("predict", "finished", "new.csv").rows[0]["pred_status"]


def test_the_digest_by_which_a_model_knows_its_data_is_that_of_version_1():
    rows = range(2500)
    data = pd.DataFrame({"smiles": ["C" * (1 + n % 7) for n in rows], "y": [n / 8 for n in rows]})
    assert digest(datasets.read(data, as_config({}))) == "a76996f485cdefc6d8a503fda619031e"
