"""molstride's defaults on the small sets, beside the stored results of the peers.

python -m benchmarks.small [table | SET...]

`table` only prints. `benchmarks.small_peers` reruns the peers.
"""

import json
import sys
import tempfile
from statistics import mean

import pandas as pd

from benchmarks.common import load_result, measure, save_result
from benchmarks.small_sets import MOLECULENET, POTENCY


def run(data, split):
    """One whole process on one thread with a cold cache, scored as the peers are."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "molstride", "train", data.path, "--split-column", split]
        command += [part for name in data.targets() for part in ("--target", name)]
        command += ["--out", f"{scratch}/run", "--threads", 1, "--json"]
        cost = measure(command, {"MOLSTRIDE_CACHE": f"{scratch}/cache"})
        tested = pd.read_csv(f"{scratch}/run/test_predictions.csv")
    score = data.score(split, tested[[f"{name}_pred" for name in data.targets()]])
    kernel = json.loads(cost.stdout)["members"][1]["weight"].values()
    return {"score": round(score, 4), "cpu_s": round(cost.cpu_s), "kernel": round(mean(kernel), 2)}


def average(runs, key="score", splits=None):
    return mean(runs[split][key] for split in splits or runs)


def print_table():
    ours, chemprop, forest = (
        load_result(f"small{name}")["sets"] for name in ("", "_chemprop", "_forest")
    )
    print(
        "| Set | molstride | Forest | Chemprop | molstride, Chemprop's splits | CPU-s, ours / its |"
    )
    print("| --- " * 6 + "|")
    for data in MOLECULENET:
        own, peer = ours[data.name], chemprop[data.name]
        scores = (
            average(own),
            average(forest[data.name]),
            average(peer),
            average(own, splits=peer),
        )
        metric = "ROC AUC" if data.task == "classification" else "RMSE"
        times = f"{average(own, 'cpu_s'):.0f} / {average(peer, 'cpu_s'):.0f}"
        print(f"| {data.name}, {metric} |", *(f"{score:.3f} |" for score in scores), times, "|")
    potency = {data.name: average(ours[data.name]) for data in POTENCY}
    print(potency, f"mean RMSE {mean(potency.values()):.3f}")


if __name__ == "__main__":
    for data in POTENCY + MOLECULENET:
        if data.name in (sys.argv[1:] or [data.name]):
            found = {data.name: {split: run(data, split) for split in data.splits}}
            print(save_result("small", found, under="sets"), flush=True)
    print_table()
