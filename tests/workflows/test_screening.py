"""`predict` on long inputs: order, workers, streaming and interruption."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import molstride
from molstride.workflows import predict, screening

SMALL_MODEL = Path(__file__).parents[1] / "fixtures" / "int8_v1.onnx"


@pytest.fixture
def library(toy_csv, tmp_path, monkeypatch):
    """Enough small chunks for workers to start, with a bad row in some of them."""
    monkeypatch.setattr(screening, "_CHUNK", 20)
    table = pd.read_csv(toy_csv)[["smiles"]].rename_axis("id").reset_index()
    table.loc[::37, "smiles"] = "C1CC"
    table.to_csv(tmp_path / "library.csv", index=False)
    return tmp_path / "library.csv"


def test_workers_keep_the_order_and_know_the_users_network(library, toy_csv, cli, additive):
    cli("train", toy_csv, "--out", "run", "--epochs", 1, additive, "kernel.enable=false")
    one, two = (cli("predict", "run", library, "--threads", n).rows for n in (1, 2))
    assert one == two
    assert [int(row["id"]) for row in two] == list(range(384))
    assert [int(row["id"]) for row in two if not row["y_pred"]] == list(range(0, 384, 37))


def test_progress_knows_the_total_and_the_file_appears_only_at_the_end(library, tmp_path):
    output, told = tmp_path / "out.csv", []

    def progress(rows, total):
        told.append((rows, total, output.exists()))

    predict.predict_file(SMALL_MODEL, library, output, {"training.threads": 1}, progress=progress)
    assert told == [(20, 384, False)] * 19 + [(4, 384, False)]
    expected = molstride.load_model(SMALL_MODEL).predict(pd.read_csv(library).smiles)
    np.testing.assert_allclose(pd.read_csv(output).y_pred, expected[:, 0], rtol=1e-6)


def test_a_url_is_not_mistaken_for_a_local_folder(cli, library):
    refused = cli("predict", SMALL_MODEL, library, "-o", "memory://bucket/out.csv", status=2)
    assert "is a URL" in refused.err


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_an_interrupted_run_has_streamed_but_leaves_the_old_file(tmp_path, name):
    output = tmp_path / "out.csv"
    output.write_text("old")
    arguments = ["predict", SMALL_MODEL, "-", "-o", output, "--force", "--threads", "1"]
    command = [sys.executable, "-m", "molstride", *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            # The input never ends, so whatever is written was written on the way.
            rows = b"".join(b"CCO,%s\n" % (b"x" * 100) for _ in range(3000))
            process.stdin.write(b"smiles,note\n" + rows)
            process.stdin.flush()
            deadline = time.monotonic() + 120
            while not any(path.stat().st_size for path in tmp_path.glob(".*.partial")):
                assert time.monotonic() < deadline and process.poll() is None
                time.sleep(0.1)
            process.send_signal(getattr(signal, name))
            assert process.wait(120)
        finally:
            process.kill()
    assert output.read_text() == "old"
    left = [path.name for path in tmp_path.iterdir() if path != output]
    assert all(each.startswith(".") and each.endswith(".partial") for each in left)
    assert len(left) == (name == "SIGKILL")


def test_an_earlier_predictions_bounds_are_renamed_with_it(cli, toy_run):
    cli("predict", toy_run.folder, "--smiles", "CCO", "--interval", 0.9, "-o", "first.csv")
    [row] = cli("predict", toy_run.folder, "first.csv").rows
    assert list(row)[1:] == [
        *("y_pred_input", "y_lo_input", "y_hi_input", "pred_status_input", "y_pred", "pred_status")
    ]
