"""QM9's gap: molstride beside the stored results of the peers, and the plot in the README.

python -m benchmarks.qm9 [curve] [race] [featurise] [main] [plot]      (default: all of them)

`race` and `main` need an idle machine. `benchmarks.qm9_peers` reruns the peers.
"""

import json
import sys
import tempfile
import threading
import time
from pathlib import Path

from benchmarks.common import ROOT, load_result, measure, save_result
from benchmarks.compression import FOLDER

# Shorter runs do best with a smaller network. Chosen on validation rows.
SMALL = ["model.num_layers=4", "model.hidden_dim=48"]
CURVE = {
    "1 epoch": ["--epochs", 1],
    "2 epochs": ["--epochs", 2],
    "6 epochs": ["--epochs", 6],
}


def train(arguments, keep=None):
    """`make qm9` as a whole process with a cold cache. What it prints is passed on."""
    with tempfile.TemporaryDirectory() as scratch:
        out, log = keep or Path(scratch, "run"), Path(scratch, "log")
        words = " ".join(map(str, ["--out", out, "--force", *arguments]))
        command = ["make", "--silent", "-C", ROOT, "qm9", f"ARGS={words}"]
        cost = measure(command, {"MOLSTRIDE_CACHE": f"{scratch}/cache"}, log)
        print(log.read_text(), cost.stdout, sep="", flush=True)
        profile = json.loads((out / "profile.json").read_text())
        metrics = json.loads((out / "metrics.json").read_text())
    return {
        "arguments": " ".join(map(str, arguments)),
        "val_mae": round(metrics["val"]["gap"]["mae"], 4),
        "test_mae": round(metrics["test"]["gap"]["mae"], 4),
        "cpu_s": round(cost.cpu_s, 1),
        "wall_s": round(cost.wall_s, 1),
        "epochs_s": round(epoch_seconds(profile, metrics), 1),
        "peak_mb": round(cost.peak_mb),
        "step_ms": round(profile["avg_step_ms"], 1),
        "data_pct": round(profile["phases"]["data"]["pct"], 1),
    }


def epoch_seconds(profile, metrics):
    """Time in training and validation alone. On one thread it is at least their CPU time."""
    each = profile["AvgTime/train_epoch_mean"] + profile["AvgTime/val_epoch_mean"]
    return each * metrics["training"]["epochs"]


def curve():
    return {name: train([*arguments, "--threads", 1]) for name, arguments in CURVE.items()}


def race():
    """The shortest run that beats the final errors of both peers."""
    return train(["--epochs", 1, *SMALL, "--threads", 1])


def main():
    """The default run, which is kept for `benchmarks.compression`. Its memory is the peak of the
    sum over the process and its workers."""
    import psutil

    peak, done = 0, threading.Event()

    def watch():
        nonlocal peak
        while not done.wait(1):
            try:
                children = psutil.Process().children(recursive=True)
                peak = max(peak, sum(child.memory_info().rss for child in children))
            except psutil.NoSuchProcess:
                pass

    threading.Thread(target=watch, daemon=True).start()
    result = train([], keep=FOLDER / "qm9")
    done.set()
    return result | {"peak_mb": max(result["peak_mb"], round(peak / 2**20))}


def featurise():
    """Molecules for each CPU-second, and the share of the matrix-multiply rate in a step."""
    import pandas as pd
    from rdkit import Chem

    from benchmarks.small_sets import DATA
    from molstride.data import featurisers, qm9
    from molstride.data.records import Structure
    from molstride.models import domain

    sets = {
        "qm9": [record.structure for record in qm9.read_qm9(qm9.TARGETS[:1], limit=8000).records],
        "drug-like": [*map(Structure, pd.read_csv(DATA / "benchmarks/lipophilicity.csv").smiles)],
    }

    def parse(chunk):
        for structure in chunk:
            Chem.MolFromSmiles(structure.text)

    def ours(chunk):
        featurisers.featurise(chunk, ["bonds", "elements", "key", *domain.FEATURISERS])

    result = {}
    for name, structures in sets.items():
        chunks = [structures[start : start + 1000] for start in range(0, len(structures), 1000)]
        seconds = [[best_of(3, work, chunk) for work in (parse, ours)] for chunk in chunks]
        rates = (round(len(structures) / sum(column)) for column in zip(*seconds, strict=True))
        result[name] = dict(zip(("MolFromSmiles", "molstride"), rates, strict=True))
    return result | matrix_rate(sets["qm9"][:256])


def matrix_rate(structures):
    import numpy as np
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from molstride.batch import make_batch
    from molstride.config.schema import TrainingConfig
    from molstride.data import featurisers
    from molstride.io.process import tune_process
    from molstride.models.networks import find_network
    from molstride.store.manifest import Shape
    from molstride.training.optimiser import Optimiser

    tune_process()
    torch.set_num_threads(1)
    features, rows = featurisers.featurise(structures, ["bonds"]).features, np.arange(256)
    gine = find_network("gine")
    network = gine.build(
        gine.defaults(104_664), Shape(atom_features=88, extras=0, per_atom=[False])
    )
    optimiser = Optimiser(network, TrainingConfig(learning_rate=1e-3, weight_decay=0))

    def step():
        network(make_batch(features, "bonds", rows, np.zeros((256, 0))).to("cpu")).mean().backward()
        optimiser.step(1, 1.0)

    with FlopCounterMode(display=False) as counter:
        step()
    square = torch.randn(1024, 1024)
    return {
        "step_gflops": round(counter.get_total_flops() / best_of(20, step) / 1e9, 1),
        "matmul_gflops": round(2 * 1024**3 / best_of(20, torch.mm, square, square) / 1e9, 1),
    }


def best_of(times, work, *arguments):
    seconds = []
    for _ in range(times):
        start = time.process_time()
        work(*arguments)
        seconds.append(time.process_time() - start)
    return min(seconds)


def plot():
    import matplotlib

    matplotlib.use("Agg")
    from matplotlib import pyplot, ticker

    ours, chemprop, reference = map(load_result, ("qm9", "qm9_chemprop", "qm9_reference"))
    if len({*ours["hardware"], *chemprop["hardware"], *reference["hardware"]}) > 1:
        print("These ran on different machines: rerun them on one before stating a ratio.")
    figure, axes = pyplot.subplots(figsize=(7, 3.8), layout="constrained")
    runs = [ours["race"], *ours["curve"].values(), ours["main"]]
    lines = {
        "molstride, whole process, cold cache": (runs, "o-"),
        f"Chemprop {chemprop['version']}, 10 epochs, whole process": ([chemprop], "s"),
        "GraphConv on PyG, up to 30 epochs, training alone": (reference["curve"], ".-"),
    }
    for label, (points, style) in lines.items():
        seconds, errors = zip(*((p["cpu_s"], 1000 * p["test_mae"]) for p in points), strict=True)
        axes.plot(seconds, errors, style, label=label)
    axes.set(xscale="log", ylim=(0, None), xlabel="CPU seconds", ylabel="Test MAE of the gap (meV)")
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
    axes.xaxis.set_major_formatter(ticker.ScalarFormatter())
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    axes.grid(alpha=0.3)
    axes.legend(frameon=False, fontsize=9)
    figure.savefig(ROOT / "docs" / "qm9.png", dpi=110)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (curve, race, featurise, main, plot)}
    for name in sys.argv[1:] or parts:
        if (result := parts[name]()) is not None:
            print(name, json.dumps(result, indent=1), flush=True)
            save_result("qm9", {name: result})
