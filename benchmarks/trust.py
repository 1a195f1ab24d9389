"""Ensembles beside Chemprop's stored results, the coverage of intervals, and domain warnings.

python -m benchmarks.trust [FOLDER [PART]...]        or `table`, which only prints

One ensemble for each set and split serves all three; those that FOLDER has already are used again.
A part is a set's name, `nitrogens` or `cost_of_warnings`.
"""

import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import mean

import numpy as np
import pandas as pd
from rdkit import Chem
from sklearn.calibration import calibration_curve
from sklearn.metrics import log_loss

import molstride
from benchmarks.common import load_result, measure, save_result
from benchmarks.small_peers import QUICK_FOR_CHEMPROP
from benchmarks.small_sets import MOLECULENET
from molstride.models.predictor import Predictor
from molstride.store.model_file import read_model
from molstride.workflows.loaded import Model

MEMBERS = {"freesolv": 2, "esol": 4, "lipophilicity": 4, "bace": 2, "bbbp": 2, "tox21": 2}
LEVEL = 0.9


def train(data, split, folder):
    """One whole process on one thread with a cold cache. Returns its CPU time."""
    cost = folder / "cpu_s.json"
    if not cost.exists():
        command = [sys.executable, "-m", "molstride", "train", data.path, "--split-column", split]
        command += [part for name in data.targets() for part in ("--target", name)]
        command += ["--ensemble", MEMBERS[data.name], "--out", folder, "--force", "--threads", 1]
        with tempfile.TemporaryDirectory() as cache:
            cost.write_text(str(round(measure(command, {"MOLSTRIDE_CACHE": cache}).cpu_s)))
    return json.loads(cost.read_text())


def without(folder, prefix):
    file = read_model(folder / "model.safetensors")
    arrays = {name: a for name, a in file.arrays.items() if not name.startswith(prefix)}
    return Model(Predictor(replace(file, arrays=arrays)))


def warned(table):
    return round(table.pred_status.str.startswith("warning").mean(), 3)


def intervals(labels, table, name):
    low, high, error = table[f"{name}_lo"], table[f"{name}_hi"], abs(table[f"{name}_pred"] - labels)
    wide = high - low > (high - low).median()
    return {
        "rows": len(labels),
        "covered": int(labels.between(low, high).sum()),
        "median_width": round((high - low).median(), 3),
        "mae_narrow_half": round(error[~wide].mean(), 3),
        "mae_wide_half": round(error[wide].mean(), 3),
    }


def probabilities(labels, predicted):
    """Over all targets. `gap` is between the probability and the share of positives, by tenths."""
    known = ~np.isnan(labels) & ~np.isnan(predicted)
    y, p = labels[known], predicted[known]
    found, said = calibration_curve(y, p, n_bins=10, strategy="quantile")
    return {"log_loss": round(log_loss(y, p), 4), "gap": round(abs(found - said).mean(), 4)}


def judge(data, split, folder):
    rows, names, model = data.table(), data.targets(), molstride.load_model(folder)
    test, regression = rows[rows[split] == "test"], data.task == "regression"
    table = model.predict_table(test.smiles, interval=LEVEL if regression else None)
    predicted = table[[f"{name}_pred" for name in names]].to_numpy()
    result = {"score": round(data.score(split, predicted), 4), "warned": warned(table)}
    if regression:
        result |= intervals(test[names[0]], table, names[0])
    else:
        before = without(folder, "calibration.").predict(test.smiles)
        for key, values in (("uncalibrated", before), ("calibrated", predicted)):
            result[key] = probabilities(test[names].to_numpy(float), values)
    if split == "split_0":
        others = {other.name: other.table().smiles for other in MOLECULENET if other != data}
        samples = {
            n: s if n == "esol" else s.sample(300, random_state=0) for n, s in others.items()
        }
        result["warned_of"] = {name: warned(model.predict_table(s)) for name, s in samples.items()}
    return result


def cost_of_warnings(folder):
    """Where it weighs most: one network exported to ONNX, on QM9's small molecules."""
    settings = {"data.limit": 2000, "kernel.enable": False, "training.epochs": 1}
    run = molstride.train(settings | {"training.model_dir": folder}, force=True)
    export = ("export", run.folder, "-o", folder / "model.onnx", "--force")
    measure([sys.executable, "-m", "molstride", *export])
    file = read_model(folder / "model.onnx")
    plain = {name: a for name, a in file.arrays.items() if not name.startswith("domain.")}
    models = [Model(Predictor(each)) for each in (replace(file, arrays=plain), file)]
    smiles, seconds = pd.read_csv(folder / "splits.csv").text.tolist(), [[], []]
    for _ in range(15):
        for model, times in zip(models, seconds, strict=True):
            started = time.process_time()
            model.predict(smiles)
            times.append(time.process_time() - started)
    return round(min(seconds[1]) / min(seconds[0]) - 1, 3)


def nitrogens(folder):
    """Unscaled, so that the members must learn the count, and not the elements' offsets."""
    mols = [Chem.MolFromSmiles(text) for text in MOLECULENET[1].table().smiles]
    truth = [[atom.GetSymbol() == "N" for atom in mol.GetAtoms()] for mol in mols]
    table = pd.DataFrame({"smiles": MOLECULENET[1].table().smiles, "n": list(map(sum, truth))})
    settings = {"training": {"model_dir": folder, "scale_targets": False, "threads": 1}}
    run = molstride.train(settings, dataset=table, force=True)
    rows = pd.read_csv(folder / "test_predictions.csv").line - 1
    started = time.process_time()
    found = molstride.load_model(run).predict_table(table.smiles[rows], explain=True).n_atoms
    seconds, found = time.process_time() - started, found.dropna()
    values, is_n = np.concatenate(found.tolist()), np.concatenate([truth[r] for r in found.index])
    return {
        "molecules": len(found),
        "nitrogen": [round(f(values[is_n]), 3) for f in (np.mean, np.std)],
        "other": [round(f(values[~is_n]), 3) for f in (np.mean, np.std)],
        "atoms_right_when_rounded": round((values.round() == is_n).mean(), 4),
        "molecules_per_s": round(len(found) / seconds),
    }


def print_table():
    result, chemprop = load_result("trust"), load_result("small_chemprop")["sets"]
    ours = result["sets"]
    print("| Set | Networks | molstride | Chemprop | Change | CPU-s, ours / its | Warned |")
    print("| --- " * 7 + "|")
    for data in MOLECULENET:
        own, peer = ours[data.name].values(), chemprop.get(data.name, {}).values()
        score, cpu, share = (mean(run[key] for run in own) for key in ("score", "cpu_s", "warned"))
        theirs, its = (mean([run[key] for run in peer] or [np.nan]) for key in ("score", "cpu_s"))
        metric = "ROC AUC" if data.task == "classification" else "RMSE"
        print(
            f"| {data.name}, {metric} | {MEMBERS[data.name]} | {score:.3f} | {theirs:.3f} | "
            f"{score / theirs - 1:+.1%} | {cpu:.0f} / {its:.0f} | {share:.0%} |"
        )
    runs = [run for splits in ours.values() for run in splits.values() if "covered" in run]
    covered, rows = (sum(run[key] for run in runs) for key in ("covered", "rows"))
    print(f"{LEVEL:.0%} intervals cover {covered} of {rows} test rows: {covered / rows:.1%}")
    print(f"BACE's model warns of {ours['bace']['split_0']['warned_of']['esol']:.0%} of ESOL")
    print(f"Warnings slow screening by {result['cost_of_warnings']:.0%}")
    print("Contributions to a count of nitrogens, as mean and SD:", result["nitrogens"])


def splits_of(data, folder):
    results = {}
    for split in data.splits if data.name in QUICK_FOR_CHEMPROP else data.splits[:1]:
        run = folder / f"{data.name}-{split}"
        results[split] = {"cpu_s": train(data, split, run)} | judge(data, split, run)
    return results


def main(folder, parts):
    sets = {data.name: data for data in MOLECULENET}
    others = {"nitrogens": nitrogens, "cost_of_warnings": cost_of_warnings}
    for part in parts or [*sets, *others]:
        found = splits_of(sets[part], folder) if part in sets else others[part](folder / part)
        print(part, found, flush=True)
        save_result("trust", {part: found}, under="sets" if part in sets else None)


if __name__ == "__main__":
    if sys.argv[1:] != ["table"]:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(sys.argv[1] if sys.argv[1:] else scratch), sys.argv[2:])
    if not sys.argv[2:]:
        print_table()
