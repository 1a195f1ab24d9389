"""`prune`, `quantize` and `optimize`, through the command."""

import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import molstride
from molstride.evaluation.speed import Speed
from molstride.store.model_file import read_model, save_model
from molstride.targets import Target
from molstride.training.losses import label_intervals
from molstride.workflows.finetune import taught
from molstride.workflows.fitting import Part

SMILES = ["C", "CCO", "Clc1ccccc1CBr", "OC(=O)CC(C)CCI", "C" * 150, "[Na+].[Cl-]"]


def matrices(path):
    arrays = read_model(path).member_arrays(0)
    return {name: array for name, array in arrays.items() if array.ndim == 2}


@pytest.fixture(scope="module")
def run_without_data(toy_csv, tmp_path_factory):
    """A network with a kernel, whose data file is gone."""
    folder = tmp_path_factory.mktemp("moved")
    data = shutil.copy(toy_csv, folder / "gone.csv")
    settings = {
        "training": {"data_path": data, "epochs": 2, "threads": 1, "model_dir": folder / "run"},
        "model": {"hidden_dim": 16, "num_layers": 1},
        "kernel.max_rows": 150,
    }
    # An even split, or the validation rows might leave one of the two members out.
    with mock.patch("molstride.workflows.fitting.weigh", return_value=np.full((2, 1), 0.5)):
        run = molstride.train(settings)
    Path(data).unlink()
    return run


def test_pruning_shrinks_the_file_and_reports_what_evaluate_finds(cli, toy_run):
    result = cli("prune", toy_run.folder, "--amount", 0.5, "-o", "p.safetensors", "--json").json
    before, after = result["before"], result["after"]
    assert before["file_bytes"] == toy_run.model_path.stat().st_size
    assert after["file_bytes"] == Path("p.safetensors").stat().st_size < before["file_bytes"]
    stored = safetensors.numpy.load_file("p.safetensors")
    parts = "members.", "scaling."
    weight_bytes = sum(a.nbytes for name, a in stored.items() if name.startswith(parts))
    assert after["weight_bytes"] == weight_bytes < 0.6 * before["weight_bytes"]

    pruned, original = matrices("p.safetensors"), matrices(toy_run.model_path)
    for name, matrix in original.items():
        assert np.array_equal(pruned[name], matrix * (abs(matrix) > np.median(abs(matrix))))
    assert (
        after["zero_weights"] * 2 == after["linear_weights"] == sum(map(np.size, pruned.values()))
    )
    tested = cli("evaluate", "p.safetensors", "--json").json["test"]["y"]
    assert after["test"]["y"] == {"mae": tested["mae"], "rmse": tested["rmse"]}
    assert before["val"]["y"]["mae"] == pytest.approx(toy_run.metrics["val"]["y"]["mae"])


def test_the_default_amount_is_a_configuration_key(cli, toy_run):
    for name, share, extra in (("a", 0.1, []), ("b", 0.3, ["pruning.amount=0.3"])):
        cli("prune", toy_run.folder, "-o", name, *extra)
        assert (matrices(name)["layers.0.up.weight"] == 0).mean() == pytest.approx(share, abs=1e-3)


def test_fine_tuning_keeps_the_zeros_and_wins_accuracy_back(cli, toy_run):
    arguments = "prune", toy_run.folder, "--amount", 0.7, "--json", "-o"
    cut = cli(*arguments, "cut").json["after"]
    tuned = cli(*arguments, "tuned", "--finetune-epochs", 8).json["after"]
    assert tuned["val"]["y"]["rmse"] < 0.9 * cut["val"]["y"]["rmse"]
    for a, b in zip(matrices("cut").values(), matrices("tuned").values(), strict=True):
        assert np.array_equal(a == 0, b == 0)


def test_fine_tuning_that_does_harm_is_undone(cli, toy_run):
    arguments = "--amount", 0, "--finetune-epochs", 1, "training.learning_rate=0.5", "--json"
    output = cli("prune", toy_run.folder, "-o", "same", *arguments)
    assert "undone" in output.err and "ignored" not in output.err
    assert output.json["after"]["val"] == output.json["before"]["val"]


def test_fine_tuning_takes_the_recipe_of_the_run_but_not_its_machine(cli, toy_run):
    file = read_model(toy_run.model_path)
    file.manifest.origin["config"]["training"] |= {
        "device": "cuda:7",
        "precision": "bfloat16",
        "ranks": 8,
        "threads": 64,
    }
    save_model("elsewhere", file)
    arguments = "--amount", 0.7, "--finetune-epochs", 2, "training.epochs=9", "-o"
    cli("prune", toy_run.folder, *arguments, "a")
    err = cli("prune", "elsewhere", *arguments, "b").err
    assert "training.epochs is ignored" in err and "2 of 2" in err and "undone" not in err
    np.testing.assert_equal(matrices("a"), matrices("b"))


def test_structured_pruning_gives_a_narrower_network_that_trains_on(cli, toy_run, toy_csv):
    arguments = "--amount", 0.5, "--structured", "--finetune-epochs", 10, "--json"
    output = cli("prune", toy_run.folder, "-o", "narrow", *arguments, "model.hidden_dim=8")
    assert "model.* keys are ignored" in output.err
    result = output.json
    assert matrices("narrow")["layers.1.message.weight"].shape == (16, 16)
    assert result["after"]["test"]["y"]["rmse"] < 0.75 * pd.read_csv(toy_csv).y.std()
    cli("train", toy_csv, "--epochs", 1, "training.init_from=narrow", "kernel.enable=false")


@pytest.mark.parametrize("scheme", ["torchao_int8_weight_only", "torch_ao_dynamic"])
def test_int8_costs_little_and_does_not_depend_on_the_batch(cli, toy_run, scheme):
    result = cli("quantize", toy_run.folder, "--scheme", scheme, "-o", "q", "--json").json
    before, after = result["before"], result["after"]
    assert after["weight_bytes"] < 0.33 * before["weight_bytes"]
    assert after["val"] != before["val"]
    assert after["val"]["y"] == pytest.approx(before["val"]["y"], rel=0.05)
    model = molstride.load_model("q")
    alone = np.concatenate([model.predict([smiles]) for smiles in SMILES])
    assert model.predict(SMILES) == pytest.approx(alone, abs=1e-4)


def test_pruning_and_quantizing_compose_in_either_order(cli, toy_run):
    cli("prune", toy_run.folder, "--amount", 0.5, "-o", "p")
    int8 = cli("quantize", toy_run.folder, "-o", "q", "--json").json["after"]
    for arguments in (("quantize", "p"), ("prune", "q", "--amount", 0.5, "--finetune-epochs", 1)):
        after = cli(*arguments, "-o", "both", "--force", "--json").json["after"]
        assert after["weight_bytes"] < 0.75 * int8["weight_bytes"]
        assert after["zero_weights"] >= after["linear_weights"] / 2
        assert len(read_model("both").manifest.origin["compression"]) == 2


def test_the_table_says_so_when_nothing_was_gained(cli, toy_run, monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr("molstride.evaluation.speed._own_time", lambda: next(ticks))
    out = cli("quantize", toy_run.folder, "-o", "q").out
    for text in ("File (bytes)", "y, test MAE", "Latency", "Molecules a second", "not faster"):
        assert text in out


def test_without_its_data_a_model_is_compressed_but_not_judged(cli, run_without_data, toy_csv):
    output = cli("quantize", run_without_data.folder, "-o", "q", "--json")
    assert "accuracy cannot be measured" in output.err
    assert output.json["after"]["val"] is None and output.json["after"]["molecules_per_s"] > 0
    kernels = [read_model(path).member_arrays(1) for path in ("q", run_without_data.model_path)]
    np.testing.assert_equal(*kernels)

    for command in (("prune", "--finetune-epochs", 1), ("optimize",)):
        refused = cli(*command, run_without_data.folder, "-o", "p", status=2)
        assert "needs the run's data" in refused.err and "--data" in refused.err
    assert not Path("p").exists()
    found = "--finetune-epochs", 1, "--data", toy_csv
    assert "kernel is unchanged" in cli("prune", run_without_data.folder, "-o", "p", *found).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("prune", "--amount", 1), "pruning.amount=1.0"),
        (("prune", "--amount", -0.1), "pruning.amount=-0.1"),
        (("prune", "--finetune-epochs", -1), "0 or more"),
        (("prune", "--data", "absent.csv"), "absent.csv"),
        (("quantize", "--scheme", "int4"), "Unknown scheme 'int4'"),
        (("export",), "End it with .onnx"),
        (("optimize", "--tolerance", "nan"), "such as 0.02"),
        (("optimize", "--tolerance", 5), "such as 0.02"),
    ],
)
def test_bad_arguments_are_explained_and_write_nothing(cli, toy_run, arguments, message):
    assert message in cli(*arguments, toy_run.folder, "-o", "out", status=2).err
    assert not list(Path().iterdir())


def test_a_file_is_overwritten_only_with_force(cli, toy_run):
    Path("mine").write_text("precious")
    assert "--force" in cli("quantize", toy_run.folder, "-o", "mine", status=2).err
    assert Path("mine").read_text() == "precious"


@pytest.mark.parametrize(("output", "message"), [("mine/model", "no folder"), ("-", "Name a file")])
def test_an_output_that_cannot_be_written_is_refused_before_the_work(cli, toy_run, output, message):
    Path("mine").write_text("precious")
    err = cli("prune", toy_run.folder, "--finetune-epochs", 1, "-o", output, status=2).err
    assert message in err and "epoch" not in err


def test_only_exact_labels_move_towards_the_teacher():
    targets = Target("y"), Target("active", "classification")
    scaling = SimpleNamespace(mean=np.array([7, np.log(3)]))
    labels, relations = np.array([[1, 0], [2, np.nan]]), np.array([[0, 0], [1, 0]])
    part = Part(SimpleNamespace(targets=targets), scaling, None, label_intervals(labels, relations))
    expected = [[[2, 2], [0.375, 0.375]], [[2, np.inf], [-np.inf, np.inf]]]
    np.testing.assert_allclose(taught(part, np.array([[3, 0], [9, 9]])).intervals, expected)


@pytest.fixture
def timed_by_size(monkeypatch):
    """Speeds that no other job on the machine can disturb, and no ONNX to wait for."""

    def speeds(models, *rows):
        sizes = [sum(a.size for a in p.file.member_arrays(0).values()) for p, _ in models]
        return [Speed(size, np.full(8, 1e9 / size)) for size in sizes]

    monkeypatch.setattr("molstride.workflows.compression_job.measure_speeds", speeds)
    monkeypatch.setitem(sys.modules, "onnxscript", None)


@pytest.mark.parametrize(
    ("arguments", "chosen"),
    [
        (("--tolerance", 0.99), "width 16, 1 layer(s)"),
        (("--tolerance", 0.99, "--finetune-epochs", 0), "as it is"),
        (("--tolerance", 0.05, "training.learning_rate=1e-9"), "as it is"),
    ],
)
def test_optimize_writes_the_fastest_within_the_tolerance(
    cli, toy_run, timed_by_size, arguments, chosen
):
    output = cli("optimize", toy_run.folder, "-o", "fast", "--json", *arguments)
    result = output.json
    assert result["chosen"] == chosen and result["faster"] == (chosen != "as it is")
    assert "'onnx' extra" in output.err
    after = cli("evaluate", "fast", "--part", "val", "--json").json["test"]["y"]
    growth = max(after[key] / toy_run.metrics["val"]["y"][key] - 1 for key in ("mae", "rmse"))
    [variant] = [variant for variant in result["variants"] if variant["name"] == chosen]
    assert variant["change"] == pytest.approx(growth, abs=1e-6) and growth <= arguments[1]
