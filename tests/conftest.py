import csv
import itertools
import json
import logging
import os
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

# Small tensors gain nothing from threads, and lose much when the cores are busy.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

pytest_plugins = ["tests.browser", "tests.cloud", "tests.registry.kernels"]

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and awkward inputs beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("needs the public data in ../shared")
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["MOLSTRIDE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell starts a background job with Ctrl-C ignored, and several tests send it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs the command in this process, in an empty folder: `cli("train", ...).json`."""
    from molstride.cli.app import main

    monkeypatch.chdir(tmp_path)
    logger = logging.getLogger("molstride")
    for name in ("handlers", "propagate"):
        monkeypatch.setattr(logger, name, getattr(logger, name))

    def run(*arguments, status=0):
        capsys.readouterr()
        with mock.patch.dict(os.environ), pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        result = Output(*capsys.readouterr())
        assert stop.value.code == status, result.err
        return result

    return run


class Output(NamedTuple):
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return list(csv.DictReader(self.out.splitlines()))


@pytest.fixture(scope="session")
def toy_csv(tmp_path_factory):
    """384 small molecules, with a `y` that is a made-up function of their parts."""
    heads = {"": 0, "O": 1.0, "N": 0.6, "Cl": -0.7, "F": -0.2, "N#C": 0.4, "CO": 0.2, "OC(=O)": 1.5}
    cores = {"C": 0, "CCC": -0.8, "CC(C)C": -1.0, "c1ccc(cc1)": -1.6, "C1CCC(CC1)": -2.0, "CC=C": 1}
    tails = {"C": 0, "CC": -0.5, "CS": -0.3, "CBr": -1, "C(N)=O": 2, "CI": -2, "COC": 1, "C=O": 0.5}
    parts = itertools.product(heads.items(), cores.items(), tails.items())
    lines = [f"{h}{c}{t},{a + b + d + 0.3 * a * b:.3f}" for (h, a), (c, b), (t, d) in parts]
    path = tmp_path_factory.mktemp("toy") / "toy.csv"
    path.write_text("\n".join(["smiles,y", *lines]) + "\n")
    return path


@pytest.fixture(scope="session")
def toy_run(toy_csv, tmp_path_factory):
    """A finished run of a small network alone on `toy_csv`. Do not change it."""
    import molstride

    settings = {
        "training": {"data_path": toy_csv, "epochs": 8, "threads": 1},
        "training.model_dir": tmp_path_factory.mktemp("run"),
        "model": {"hidden_dim": 32, "num_layers": 2},
        "kernel.enable": False,
    }
    return molstride.train(settings)


@pytest.fixture
def additive():
    """Registers `model=additive`. Its classes are local, as in a notebook, so that another process
    can get them only by value."""
    from torch import nn

    from molstride.models.networks import NETWORKS, register_network

    @dataclass
    class Config:
        pass

    class Additive(nn.Linear):
        def forward(self, batch):
            zeros = batch.x.new_zeros(batch.num_graphs, 1)
            return zeros.index_add(0, batch.batch, super().forward(batch.x))

    register_network("additive", Config, lambda _, shape: Additive(shape.atom_features, 1))
    yield "model=additive"
    del NETWORKS["additive"]
