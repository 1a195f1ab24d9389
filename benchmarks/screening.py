"""File in, file out: `python -m benchmarks.screening speed|cores|memory [NAME[=MODEL]]...`.

speed: CPU time on one core, beside `chemprop predict` and `Chem.MolFromSmiles`.
cores: wall-clock time on one core and on two. The machine must be otherwise idle.
memory: the peak of all processes together, with two workers, for 100,000 and a million rows.

The rows are Lipophilicity's molecules or, for memory, QM9's, repeated.
Names are as in `benchmarks.compression`.
"""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
from rdkit import Chem

from benchmarks.common import ONE_THREAD, measure, save_result
from benchmarks.compression import FOLDER, LIPOPHILICITY, molstride, runs
from benchmarks.peers import chemprop_predict
from molstride.data import qm9

SPEED_ROWS, CORES_ROWS, MEMORY_ROWS = 21_000, 75_000, (100_000, 1_000_000)


def library(folder, rows, molecules=None):
    path = folder / f"{rows}.csv"
    smiles = itertools.islice(itertools.cycle(molecules or pd.read_csv(LIPOPHILICITY).smiles), rows)
    with open(path, "w") as file:
        file.write("id,smiles\n")
        file.writelines(f"M{number},{text}\n" for number, text in enumerate(smiles))
    return path


def predict(model, csv, threads):
    output = csv.with_name("out.csv")
    return molstride("predict", model, csv, "-o", output, "--force", "--threads", threads)


def parsing_rate():
    smiles = pd.read_csv(LIPOPHILICITY).smiles.tolist()
    started = time.process_time()
    for text in smiles:
        Chem.MolFromSmiles(text)
    return len(smiles) / (time.process_time() - started)


def speed(models, folder):
    few, many = library(folder, 2), library(folder, SPEED_ROWS)

    def rates(run):
        start, whole = run(few).cpu_s, run(many).cpu_s
        return {
            "start_s": round(start, 1),
            "rows_per_s": round(SPEED_ROWS / whole),
            "rows_per_s_once_started": round(SPEED_ROWS / (whole - start)),
        }

    peer = chemprop_predict.checkpoint(pd.read_csv(LIPOPHILICITY), "logD", FOLDER / "chemprop")
    results = {"chemprop": rates(lambda csv: chemprop_predict.predict(peer, csv, folder / "p.csv"))}
    parsing = [parsing_rate()]
    for name, model in models.items():
        results[name] = rates(lambda csv, model=model: measure(predict(model, csv, 1), ONE_THREAD))
        parsing.append(parsing_rate())
    return {"rows": SPEED_ROWS, "MolFromSmiles_per_s": round(max(parsing))} | results


def cores(models, folder):
    csv, results = library(folder, CORES_ROWS), {"rows": CORES_ROWS}
    for name, model in models.items():
        one, two = (measure(predict(model, csv, threads)).wall_s for threads in (1, 2))
        results[name] = {"wall_s": [round(one, 1), round(two, 1)], "ratio": round(one / two, 2)}
    return results


def peak_of_all_processes(command):
    """Resident megabytes, summed: libraries that the processes share count once for each."""
    process, peak = psutil.Popen([str(part) for part in command], stderr=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.25)
    if process.returncode:
        raise RuntimeError(f"{command} ended with status {process.returncode}")
    return round(peak / 1e6)


def memory(models, folder):
    results = {name: {} for name in models}
    molecules = [record.structure.text for record in qm9.read_qm9(qm9.TARGETS[:1]).records]
    for (name, model), rows in itertools.product(models.items(), MEMORY_ROWS):
        command = predict(model, library(folder, rows, molecules), 2)
        results[name][f"peak_mb_{rows}"] = peak_of_all_processes(command)
        with open(folder / "out.csv") as file:
            assert sum(1 for _ in file) == rows + 1
        print(name, results[name], flush=True)
    return results


if __name__ == "__main__":
    part, *names = sys.argv[1:] or ["speed"]
    run = {"speed": speed, "cores": cores, "memory": memory}[part]
    with tempfile.TemporaryDirectory() as scratch:
        result = run(runs(names or (["qm9"] if part != "speed" else [])), Path(scratch))
    print(json.dumps(result, indent=1))
    save_result("screening", {part: result})
