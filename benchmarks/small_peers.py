"""Rerun the peers on the small sets: `python -m benchmarks.small_peers [PEER [SET]...]`."""

import sys
import tempfile

from benchmarks.common import save_result
from benchmarks.peers import chemprop, forest
from benchmarks.small_sets import MOLECULENET

# Chemprop takes minutes for each split of the other sets, so it runs their first alone.
QUICK_FOR_CHEMPROP = ("freesolv", "esol")


def run_chemprop(data):
    for split in data.splits if data.name in QUICK_FOR_CHEMPROP else data.splits[:1]:
        with tempfile.TemporaryDirectory() as out:
            cost, predicted = chemprop.train(data.path, data.targets(), split, out, task=data.task)
        yield split, {"score": round(data.score(split, predicted), 4), "cpu_s": round(cost.cpu_s)}


def run_forest(data):
    table = data.table()
    x, y = forest.features(table.smiles), table[data.targets()].to_numpy(float)
    for split in data.splits:
        train, test = ((table[split] == part).to_numpy() for part in ("train", "test"))
        predicted = forest.predict(x, y, train, test, data.task)
        yield split, {"score": round(data.score(split, predicted), 4)}


PEERS = {"chemprop": run_chemprop, "forest": run_forest}

if __name__ == "__main__":
    for peer in sys.argv[1:2] or PEERS:
        names = sys.argv[2:]
        for data in (data for data in MOLECULENET if not names or data.name in names):
            found = {data.name: dict(PEERS[peer](data))}
            print(peer, save_result(f"small_{peer}", found, under="sets"), flush=True)
