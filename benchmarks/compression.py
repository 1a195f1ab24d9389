"""Size, error and speed of each compression: `python -m benchmarks.compression [NAME[=RUN]]...`.

NAME is qm9 or lipophilicity. Without a RUN, the model is trained first. The compressed files are
kept in runs/compression/.
"""

import argparse
import json
import sys

from benchmarks.common import ONE_THREAD, ROOT, measure, save_result

FOLDER = ROOT / "runs" / "compression"
LIPOPHILICITY = ROOT.parent / "shared" / "data" / "benchmarks" / "lipophilicity.csv"
TRAINING = {
    "qm9": ["qm9"],
    "lipophilicity": [LIPOPHILICITY, "--split-column", "split_0", "kernel.enable=false"],
}
FINETUNE_EPOCHS = {"qm9": 14, "lipophilicity": 10}


def molstride(*arguments):
    return [sys.executable, "-m", "molstride", *arguments]


def runs(arguments):
    """The run folder of each NAME or NAME=RUN; of all names if there is none."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    found = {}
    for name, _, given in (argument.partition("=") for argument in arguments or TRAINING):
        found[name] = given or FOLDER / name
        if not given and not (FOLDER / name / "metrics.json").exists():
            command = molstride("train", *TRAINING[name], "--out", found[name], "--force")
            measure(command, log=FOLDER / "log")
    return found


def variants(name):
    return {
        "int8.safetensors": ["quantize"],
        "int8_activations.safetensors": ["quantize", "--scheme", "torch_ao_dynamic"],
        "half.safetensors": ["prune", "--amount", 0.5, "--finetune-epochs", FINETUNE_EPOCHS[name]],
        "exported.onnx": ["export"],
        "optimized.onnx": ["optimize", "--tolerance", 0.05],
    }


def run_variant(run, output, arguments):
    """Each command times the model before and after in turns, in its own process."""
    command = molstride(*arguments, run, "-o", output, "--threads", 1, "--force", "--json")
    cost = measure(command, ONE_THREAD, log=FOLDER / "log")
    result = json.loads(cost.stdout)
    before, after = result["before"], result["after"]
    [target] = result["units"]
    return {
        "command": " ".join(map(str, arguments)),
        "cpu_s": round(cost.cpu_s),
        "weights": round(after["weight_bytes"] / before["weight_bytes"], 3),
        "speedup": round(result["speedup"], 2),
        "molecules_per_s": [round(model["molecules_per_s"]) for model in (before, after)],
        **{
            f"{part}_{key}": [round(model[part][target][key], 5) for model in (before, after)]
            for part in ("val", "test")
            for key in ("mae", "rmse")
        },
        **{key: result[key] for key in ("chosen", "variants") if key in result},
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--only", nargs="+", metavar="VARIANT", help="such as half, or optimized")
    options = parser.parse_args()
    for name, run in runs(options.names).items():
        for file, arguments in variants(name).items():
            if (variant := file.partition(".")[0]) in (options.only or [variant]):
                figures = run_variant(run, FOLDER / f"{name}_{file}", arguments)
                print(name, json.dumps(figures), flush=True)
                save_result("compression", {variant: figures}, under=name)
