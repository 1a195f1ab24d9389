"""ONNX files: what they predict, who can open them, and what is refused."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from torch import nn

import molstride
from molstride.batch import make_batch
from molstride.data.featurisers import featurise
from molstride.data.records import Structure
from molstride.models.networks import NETWORKS
from molstride.prefixes import with_prefix
from molstride.store.model_file import ModelFile, read_model, save_model
from molstride.workflows.compress import export_model
from molstride.workflows.models import open_model

SMILES = ["C", "CCO", "Clc1ccccc1CBr", "[K+].[Br-]", "C" * 900, "F[P-](F)(F)(F)(F)F"]


@pytest.fixture(scope="module")
def exported(toy_run, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "toy.onnx"
    export_model(toy_run, path)
    return path


def train(path, folder, **settings):
    training = {"data_path": path, "epochs": 2, "threads": 1, "model_dir": folder}
    return molstride.train({"training": training, "kernel.enable": False} | settings)


def test_it_predicts_as_pytorch_does_for_any_batch(exported, toy_run, toy_csv):
    ours, theirs = molstride.load_model(exported), molstride.load_model(toy_run)
    for batch in (SMILES, *([smiles] for smiles in SMILES), pd.read_csv(toy_csv).smiles):
        assert ours.predict(batch) == pytest.approx(theirs.predict(batch), rel=1e-4, abs=1e-4)


def test_it_is_a_valid_file_that_onnx_runtime_runs_on_several_threads(exported, toy_run, toy_csv):
    assert open_model(exported).members  # Our own loader switches the telemetry off.
    import onnxruntime

    model = onnx.load(exported)
    onnx.checker.check_model(model, full_check=True)
    manifest = json.loads({entry.key: entry.value for entry in model.metadata_props}["molstride"])
    assert manifest["targets"][0]["name"] == "y"
    graph = model.graph.SerializeToString()
    assert b".py" not in graph and b"Scatter" not in graph

    predictor = open_model(toy_run)
    featuriser = predictor.manifest.members[0].featuriser
    features = featurise(list(map(Structure, pd.read_csv(toy_csv).smiles)), [featuriser]).features
    rows = np.tile(np.arange(384), 10)
    inputs = rows, np.zeros((len(rows), 0))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 4
    session = onnxruntime.InferenceSession(exported, options, ["CPUExecutionProvider"])
    batch = make_batch(features, featuriser, *inputs, portable=True)
    feed = {entry.name: getattr(batch, entry.name) for entry in session.get_inputs()}
    [scaled] = session.run(["members.0.scaled"], feed)
    np.testing.assert_allclose(scaled, predictor.members[0].raw(features, *inputs), atol=1e-4)


def test_predict_and_evaluate_do_not_import_torch(exported):
    script = "import sys; sys.modules['torch'] = None; from molstride.cli.app import main; main()"
    for arguments, text in (
        (["predict", exported, "--smiles", "CCO", "--interval", "0.9", "--explain"], ']",ok'),
        (["predict", exported, "--smiles", "c1ncc2[nH]cnc2n1"], "unlike the training molecules"),
        (["evaluate", exported], "RMSE"),
    ):
        done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)
        assert done.returncode == 0 and text in done.stdout.decode(), done.stderr


def test_it_holds_every_array_of_the_model_once(exported, toy_run):
    original, back = read_model(toy_run.model_path), read_model(exported)
    for name, array in original.arrays.items():
        redone = name.startswith("calibration.")
        np.testing.assert_allclose(back.arrays[name], array, rtol=0, atol=1e-5 * redone)
        assert redone or back.arrays[name].tobytes() == array.tobytes()
    assert back.file_bytes < original.file_bytes + original.weight_bytes / 2


@pytest.mark.parametrize("place", [100, 0.5, -200, -1, None])
def test_a_changed_or_missing_byte_is_noticed(cli, exported, place):
    content = bytearray(exported.read_bytes())
    if place is None:
        del content[-1]
    else:
        content[len(content) // 2 if place == 0.5 else place] ^= 1
    Path("bad.onnx").write_bytes(content)
    assert "copy the file again" in cli("predict", "bad.onnx", "--smiles", "C", status=2).err


def test_an_exported_model_is_still_one_after_quantizing(cli, exported):
    result = cli("quantize", exported, "-o", "small.safetensors", "--json").json
    assert result["after"]["val"]["y"] == pytest.approx(result["before"]["val"]["y"], rel=0.05)
    assert result["after"]["file_bytes"] < 0.7 * result["before"]["file_bytes"]
    assert read_model("small.safetensors").manifest.members[0].runtime == "onnx"


def test_a_kernel_extra_inputs_atomic_sums_and_int8_activations_all_carry_over(cli, toy_csv):
    table = pd.read_csv(toy_csv)
    table["kelvin"] = np.linspace(280, 340, len(table))
    table["y"] += table.kelvin / 30
    table["carbons"] = table.smiles.str.count("C(?!l)|c") + table.y / 20
    table.to_csv("data.csv", index=False)
    settings = {"data": {"extras": "kelvin", "targets": ["y", "carbons"]}, "kernel.enable": True}
    # An even split, or the validation rows might leave one of the two members out.
    with mock.patch("molstride.workflows.fitting.weigh", return_value=np.full((2, 2), 0.5)):
        train("data.csv", "run", model={"hidden_dim": 16, "num_layers": 1}, **settings)
    cli("prune", "run", "--amount", 0.3, "-o", "p")
    cli("quantize", "p", "--scheme", "torch_ao_dynamic", "-o", "q")
    assert "stores its zeros" in cli("export", "q", "-o", "q.onnx").err
    network, kernel = read_model("q.onnx").manifest.members
    assert network.shape.per_atom == (False, True) and kernel.kind == "kernel"
    ours, theirs = (molstride.load_model(name).predict(table) for name in ("q.onnx", "q"))
    assert np.median(abs(ours - theirs)) < 1e-5 and abs(ours - theirs).max() < 0.05


def test_optimize_can_write_the_reference_network_as_onnx(cli, toy_csv):
    run = train(toy_csv, "run", preset="reference", model={"hidden_dim": 16, "num_layers": 1})
    out = cli("optimize", "run", "--tolerance", 0, "--finetune-epochs", 0, "-o", "fast.onnx").out
    assert next(line for line in out.splitlines() if "chosen" in line).startswith("ONNX")
    tested = cli("evaluate", "fast.onnx", "--json").json["test"]["y"]
    assert tested == pytest.approx(run.metrics["test"]["y"], rel=1e-4)


@dataclass
class OwnConfig:
    fault: str = ""


class Own(nn.Module):
    def __init__(self, config, shape):
        super().__init__()
        self.fault, self.linear = config.fault, nn.Linear(shape.atom_features, 1)

    def forward(self, batch):
        atoms = self.linear(batch.x)
        zeros = atoms.new_zeros(batch.num_graphs, 1)
        if self.fault == "index_add":
            return zeros.index_add_(0, batch.batch, atoms)
        if self.fault == "branch" and atoms.sum() > 1e9:
            return zeros
        summed = zeros.scatter_add_(0, batch.batch[:, None], atoms)
        return summed + (self.fault == "differs" and torch.compiler.is_exporting())


@pytest.fixture
def own_network():
    molstride.register_network("own", OwnConfig, Own)
    yield
    del NETWORKS["own"]


def test_a_users_network_once_exported_needs_its_code_no_more(
    cli, toy_csv, own_network, monkeypatch
):
    expected = molstride.load_model(train(toy_csv, "run", model="own")).predict(SMILES)
    assert "channel_groups" in cli("prune", "run", "--structured", "-o", "p", status=2).err
    cli("export", "run", "-o", "own.onnx")
    with monkeypatch.context() as patch:
        patch.delitem(NETWORKS, "own")
        assert molstride.load_model("own.onnx").predict(SMILES) == pytest.approx(expected, rel=1e-4)


def test_two_networks_share_one_graph(cli, toy_csv, own_network):
    runs = [train(toy_csv, f"run{seed}", model="own", seed=seed) for seed in (1, 2)]
    first, second = (read_model(run.model_path) for run in runs)
    half = first.manifest.members[0].model_copy(update={"weights": (0.5,)})
    manifest = first.manifest.model_copy(update={"members": (half, half)})
    arrays = {**first.arrays, **with_prefix("members.1.", second.member_arrays(0))}
    save_model("both", ModelFile(manifest, arrays))
    cli("export", "both", "-o", "both.onnx")
    onnx.checker.check_model("both.onnx", full_check=True)
    ours, theirs = (molstride.load_model(name).predict(SMILES) for name in ("both.onnx", "both"))
    assert ours == pytest.approx(theirs, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("index_add", "scatter_add_"),
        ("differs", "differs from PyTorch"),
        ("branch", "cannot export"),
    ],
)
def test_a_graph_that_cannot_be_trusted_is_not_written(cli, toy_csv, own_network, fault, message):
    train(toy_csv, "run", model={"name": "own", "fault": fault})
    assert message in cli("export", "run", "-o", "own.onnx", status=2).err
    assert [path.name for path in Path().iterdir()] == ["run"]
