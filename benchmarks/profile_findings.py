"""Whether `profile run` names the right cause, and what following its advice gains.

    python -m benchmarks.profile_findings planted [CAUSE]... [--repeats 3]
    python -m benchmarks.profile_findings models [NAME]... [--python PYTHON_WITH_TRANSFORMERS]

Each call updates its own entries of the stored result. `--keep DIR` keeps the profiles.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import ONE_THREAD, ROOT, save_result
from benchmarks.peers import chemprop, qm9_table
from benchmarks.profile_planted import CAUSES

HERE = ROOT / "benchmarks"
TORCHRUN = [
    "torchrun",
    "--nproc-per-node",
    "2",
    "--master-addr",
    "127.0.0.1",
    "--master-port",
    "29647",
]
QUIET = {"GLOO_SOCKET_IFNAME": "lo", "HF_HUB_DISABLE_TELEMETRY": "1"}


def profile(out, *command):
    words = [sys.executable, "-m", "molstride", "profile", "run", "--force", "-o", out, *command]
    stdout = subprocess.check_output(list(map(str, words)), env=os.environ | ONE_THREAD | QUIET)
    return json.loads((out / "profile.json").read_text()), stdout.decode()


def brief(report, stdout):
    """Wall time counts whatever else the machine does. CPU time, of the slowest rank, does not."""
    cpu_ms = [float(ms) for ms in re.findall(r"CPU ms a step: (.*)", stdout)]
    cpu_ms += [
        1e3 * float(s) / (report["steps"] + 2) for s in re.findall(r'"cpu_s": (.*?),', stdout)[-1:]
    ]
    return {
        "cpu_ms": round(max(cpu_ms), 2) if cpu_ms else None,
        "steps": report["steps"],
        "step_ms": round(report["avg_step_ms"], 2),
        "peak_mb": report["peak_memory"]["host_mb"],
        "wall_coverage": round(report["wall_coverage"], 3),
        "phase_pct": {name: round(phase["pct"], 1) for name, phase in report["phases"].items()},
        "findings": {finding["kind"]: finding["gain"] for finding in report["findings"]},
        "waiting_for_a_core": report["threads"]["queued"],
    }


def planted(cause, folder, repeats):
    steps = 150 if cause == "growing_memory" else 50
    command = [
        *TORCHRUN * (cause == "slow_rank"),
        HERE / "profile_planted.py",
        cause,
        "--steps",
        steps,
    ]
    runs = [brief(*profile(folder / cause, *command)) for _ in range(repeats)]
    expected = None if cause == "healthy" else cause
    result = {"right": sum(next(iter(run["findings"]), None) == expected for run in runs)}
    result |= {"of": repeats, "planted": runs[-1]}
    if expected:
        result["fixed"] = brief(*profile(folder / f"{cause}-fixed", *command, "--fixed"))
    return result


def model(name, folder, python):
    if name == "chemprop":
        data = ROOT.parent / "shared" / "data" / "benchmarks" / "freesolv.csv"
        command = [chemprop.executable(), "train", "-i", data, "-o", folder / "chemprop-model"]
        command += ["--smiles-columns", "smiles", "--target-columns", "dG", "--epochs", 5]
    elif name.startswith("reference"):
        table, script = folder / "qm9.csv", HERE / "peers" / "pyg_reference.py"
        if not table.exists():
            qm9_table.write(table).sample(4000, random_state=0).to_csv(table, index=False)
        if name == "reference_fixed":
            text, script = script.read_text(), folder / "pyg_reference.py"
            loader = 'DataLoader(parts["train"], batch_size=32, shuffle=True)'
            once = f"torch.utils.data.DataLoader(list({loader}), batch_size=None, shuffle=True)"
            script.write_text(text.replace(loader, once))
        command = [script, table, 4]
    else:
        command = [
            python if name == "trainer" else sys.executable,
            HERE / "profile_models.py",
            name,
        ]
    report, stdout = profile(folder / name, *command)
    return brief(report, stdout) | {
        "passes_per_step": report["passes_per_step"],
        "validation_passes": report["validation"] and report["validation"]["steps"],
        "modules": len(report["per_layer"]),
        "backward_attributed": round(report["sampling"]["backward_attributed"], 2),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["planted", "models"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    measure, setting, names = {
        "planted": (planted, given.repeats, ["healthy", *CAUSES]),
        "models": (
            model,
            given.python,
            ["reference", "reference_fixed", "gcn", "trainer", "chemprop"],
        ),
    }[given.part]
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.names or names:
            entry = measure(name, given.keep or Path(scratch), setting)
            save_result("profile_findings", {name: entry}, under=given.part)
            print(name, json.dumps(entry), flush=True)


if __name__ == "__main__":
    main()
