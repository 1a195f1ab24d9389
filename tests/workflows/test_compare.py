import shutil
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import molstride
from molstride.evaluation.speed import Speed
from molstride.io import remote
from molstride.workflows import compare
from tests.registry.kernels import train_kernel, variant


@pytest.fixture
def worse(good, tmp_path):
    return variant(good, tmp_path / "worse.safetensors", 1)


@pytest.fixture
def toy(toy_csv):
    return pd.read_csv(toy_csv)


def unseen(model):
    """The run's own record of its test rows."""
    return pd.read_csv(model.with_name("test_predictions.csv"))["text"]


def rmse(model, frame, target="y"):
    predicted = molstride.load_model(model).predict(frame)[:, 0]
    return metrics.root_mean_squared_error(frame[target], predicted)


def test_both_are_evaluated_afresh_on_the_challengers_test_rows(cli, good, worse, toy):
    result = cli("compare", good.parent, worse, "--json").json
    rows, found = toy[toy.smiles.isin(unseen(good))], result["targets"]["y"]
    assert found["n"] == len(rows) == result["rows"]["used"]
    assert found["challenger"] == pytest.approx(rmse(good, rows))
    assert found["champion"] == pytest.approx(rmse(worse, rows))
    assert found["interval"][1] < 0
    assert result["champion"]["file_bytes"] == worse.stat().st_size
    assert result["champion"]["ms_per_batch"] > 0
    table = cli("compare", good, worse).out
    assert "y (kcal/mol)" in table and "better" in table and f"{found['champion']:#.4g}" in table


def test_rows_that_either_has_seen_are_left_out(cli, toy, toy_csv, tmp_path):
    halves = {"training.train_ratio": 0.4}
    first, second = (train_kernel(toy_csv, tmp_path / f"{s}", seed=s, **halves) for s in (1, 2))
    rows = toy[toy.smiles.isin(unseen(first)) & toy.smiles.isin(unseen(second))]
    # As salts they are other text, but the same compounds.
    toy.assign(smiles=toy.smiles + ".Cl").to_csv("salts.csv", index=False)
    for data in ([], [toy_csv], ["salts.csv"]):
        result = cli("compare", first, second, *data, "--json").json
        assert result["rows"]["used"] == len(rows)
        assert result["rows"]["seen"] == result["rows"]["read"] - len(rows)
    found = cli("compare", first, second, "--json").json["targets"]["y"]
    assert found["champion"] == pytest.approx(rmse(second, rows))


def test_too_few_rows_are_an_error(cli, good, toy_csv, tmp_path):
    other = train_kernel(toy_csv, tmp_path / "other", seed=1)
    error = cli("compare", other, good, status=2).err
    assert "Too few rows remain" in error and "seed" in error


def test_data_that_has_moved(cli, good, worse, toy_csv):
    shutil.copy(toy_csv, "moved.csv")
    moved = cli("compare", good, worse, "moved.csv", "--part", "test", "--json").json
    assert moved["targets"] == cli("compare", good, worse, "--json").json["targets"]


def test_units_are_converted(cli, good, worse, toy, tmp_path):
    joules = variant(
        worse, tmp_path / "j.safetensors", times=4.184, unit="kJ/mol", name="Y (kJ/mol)"
    )
    expected = cli("compare", good, worse, "--json").json["targets"]["y"]
    found = cli("compare", good, joules, "--json").json["targets"]["y"]
    assert found["interval"] == pytest.approx(expected["interval"])

    toy.assign(y=toy.y * 4.184).to_csv("joules.csv", index=False)
    assert "far better as kJ/mol" in cli("compare", good, joules, "joules.csv", status=2).err
    toy.assign(y=toy.y * 4.184, unit="kJ/mol").to_csv("stated.csv", index=False)
    joules = variant(joules, joules, name="y")
    for data in (["joules.csv", "--unit", "y=kJ/mol"], ["stated.csv"]):
        found = cli("compare", good, joules, *data, "--json").json["targets"]["y"]
        assert found["unit"] == "kJ/mol"
        assert found["difference"] == pytest.approx(4.184 * expected["difference"])


def test_an_unstated_unit_is_never_assumed_silently(cli, good, tmp_path):
    other = variant(good, tmp_path / "other.safetensors", times=1000, unit=None)
    assert "seem to differ in unit" in cli("compare", good, other, status=2).err
    warnings = cli("compare", good, other, "--unit", "kcal/mol").err
    assert "Only one model states a unit" in warnings and "comparison is void" in warnings


@pytest.mark.parametrize("in_other_unit", [lambda y: y * 4.184, lambda y: y + 273.15])
def test_models_that_state_no_unit_but_differ_in_it_are_refused(cli, toy, tmp_path, in_other_unit):
    toy.to_csv("a.csv", index=False)
    toy.assign(y=in_other_unit(toy.y)).to_csv("b.csv", index=False)
    first, second = (train_kernel(f"{name}.csv", tmp_path / name) for name in "ab")
    cli("promote", first, "--registry", "models", "--name", "m")
    refused = cli("promote", second, "--registry", "models", "--name", "m", status=2)
    assert "seem to differ in unit" in refused.err
    assert "seem to differ in unit" in cli("compare", first, second, "b.csv", status=2).err


def test_a_model_without_a_unit_is_converted_like_the_other(cli, good, toy, tmp_path):
    same = variant(good, tmp_path / "same.safetensors", unit=None)
    toy.assign(y=toy.y * 4.184).to_csv("joules.csv", index=False)
    expected = 4.184 * rmse(good, toy[toy.smiles.isin(unseen(good))])
    for pair in ((good, same), (same, good)):
        found = cli("compare", *pair, "joules.csv", "--unit", "kJ/mol", "--json").json["targets"]
        assert [found["y"]["challenger"], found["y"]["champion"]] == pytest.approx([expected] * 2)


def test_flags_that_do_not_fit_the_test_rows_are_refused(cli, good, worse):
    assert "'nonsense'" in cli("compare", good, worse, "--target", "nonsense", status=2).err
    assert "in kcal/mol" in cli("compare", good, worse, "--unit", "kJ/mol", status=2).err


def test_labels_that_are_not_what_the_champion_learnt(cli, good, worse, toy):
    toy.assign(y=-toy.y).to_csv("other.csv", index=False)
    assert "comparison is void" in cli("compare", worse, good, "other.csv").err
    assert not cli("compare", worse, good).err


@pytest.mark.parametrize("change", [{"name": "z"}, {"unit": "nM"}, {"task": "classification"}])
def test_models_for_different_things_cannot_be_compared(cli, good, tmp_path, change):
    other = variant(good, tmp_path / "other.safetensors", **change)
    assert "cannot be compared" in cli("compare", good, other, status=2).err


def test_several_targets_in_another_order_with_classes_and_logarithms(cli, toy, tmp_path):
    frame = toy.assign(active=(toy.y > toy.y.median()) * 1, ic50=10**toy.y)
    frame.to_csv("many.csv", index=False)
    first, second = (
        train_kernel("many.csv", tmp_path / names[0], data={"targets": names, "log": ["ic50"]})
        for names in (["y", "active", "ic50"], ["ic50", "y", "active"])
    )
    found = cli("compare", first, second, "--json").json["targets"]
    assert [target["metric"] for target in found.values()] == ["rmse", "brier", "log10_rmse"]
    for target in found.values():
        assert target["challenger"] == pytest.approx(target["champion"], rel=1e-3)
    assert found["ic50"]["champion"] == pytest.approx(found["y"]["champion"], rel=1e-3)
    assert "ROC AUC" in cli("compare", first, second).out

    frame.drop(columns="active").to_csv("fewer.csv", index=False)
    assert "too few compounds" in cli("compare", first, second, "fewer.csv").out
    chosen = cli("compare", first, second, "fewer.csv", "--target", "y", "--json").json
    assert list(chosen["targets"]) == ["y"]


def test_each_model_gets_its_own_extra_inputs(cli, toy, tmp_path):
    heat, acid = np.random.default_rng(0).normal(size=(2, len(toy)))
    frame = toy.assign(heat=heat, acid=acid, y=toy.y + heat)
    frame.to_csv("extra.csv", index=False)
    first, second = (
        train_kernel("extra.csv", tmp_path / extra, data={"targets": ["y"], "extras": [extra]})
        for extra in ("acid", "heat")
    )
    rows = frame[frame.smiles.isin(unseen(first))]
    for data in ([], ["extra.csv"]):
        found = cli("compare", first, second, *data, "--json").json["targets"]["y"]
        assert found["challenger"] == pytest.approx(rmse(first, rows))
        assert found["champion"] == pytest.approx(rmse(second, rows))


def test_a_network_meets_a_kernel(cli, good, toy_run):
    found = cli("compare", good, toy_run.folder, "--json").json["targets"]["y"]
    assert found["champion"] == pytest.approx(toy_run.metrics["test"]["y"]["rmse"], rel=1e-5)


@pytest.mark.parametrize(("rates", "faster"), [((2, 1), True), ((1, 2), False)])
def test_faster_is_said_of_the_challenger(good, worse, monkeypatch, rates, faster):
    speeds = [Speed(1.0, np.full(8, rate)) for rate in rates]
    monkeypatch.setattr(compare, "measure_speeds", lambda *inputs: speeds)
    result = compare.compare_models(good, worse)
    assert (result["faster"], result["challenger"]["molecules_per_s"]) == (faster, rates[0])


@pytest.mark.parametrize("server", ["s3_url", "gcs_url"])
def test_models_by_url(cli, good, request, server):
    run = f"{request.getfixturevalue(server)}/{uuid.uuid4().hex}"
    remote.write_bytes(f"{run}/model.safetensors", good.read_bytes())
    remote.write_bytes(f"{run}/unfinished/config.yaml", b"seed: 1")
    remote.write_bytes(f"{run}/plain", good.read_bytes())
    for source in (f"{run}/model.safetensors", f"{run}/plain"):
        assert cli("compare", run, source, "--json").json["overall"]["change"] == 0
    assert "no run folder" in cli("compare", run, f"{run}/unfinished", status=2).err
    assert "nothing at" in cli("compare", run, f"{run}/absent", status=2).err


@pytest.mark.parametrize("name", ["x" * 300, "~no-such-user/run"], ids=["long", "no user"])
def test_a_name_that_no_file_can_have(cli, good, name):
    assert "There is no model at" in cli("compare", name, good, status=2).err


def test_a_signed_url_is_recorded_without_its_secrets():
    url = "https://me:secret@host/a@b/model.onnx?signature=secret"
    assert compare.without_secrets(url) == "https://host/a@b/model.onnx"
    assert compare.without_secrets(Path("what?")) == "what?"
