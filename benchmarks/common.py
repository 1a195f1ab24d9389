"""What every benchmark needs: the cost of a process, the hardware's name, and stored results."""

import json
import os
import platform
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "benchmarks" / "results"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    wall_s: float
    peak_mb: float
    stdout: str


def measure(command, env=None, log=None):
    """Run a command to its end. CPU time includes the children that it waited for."""
    start = time.perf_counter()
    with open(log or os.devnull, "w") as errors:
        process = subprocess.Popen(
            [str(part) for part in command],
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            env=os.environ | (env or {}),
        )
        stdout = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"{command} ended with status {process.returncode}; log: {log}")
    wall = time.perf_counter() - start
    return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024, stdout)


def hardware():
    """The processor's name, and the features that matter most to matrix products."""
    info = Path("/proc/cpuinfo")
    if not info.exists():
        return f"{platform.processor()}, {os.cpu_count()} cores"
    pairs = (line.split(":", 1) for line in info.read_text().splitlines() if ":" in line)
    fields = {key.strip(): value.strip() for key, value in pairs}
    flags = fields.get("flags", "").split()
    vector = "AVX-512" if "avx512f" in flags else "AVX2" if "avx2" in flags else platform.machine()
    bfloat16 = "bfloat16" if {"avx512_bf16", "amx_bf16"} & set(flags) else "no bfloat16"
    name = f"{fields.get('model name', platform.machine())} (family {fields.get('cpu family')})"
    return f"{name}, {os.cpu_count()} cores, {vector}, {bfloat16}"


def load_result(name):
    return json.loads((RESULTS / f"{name}.json").read_text())


def save_result(name, parts, under=None):
    """Replace these parts of a stored result, in its section `under` if one is named.

    Parts are rerun one at a time, so `hardware` lists those that each machine measured.
    """
    path = RESULTS / f"{name}.json"
    result = load_result(name) if path.exists() else {"hardware": {}}
    (result.setdefault(under, {}) if under else result).update(parts)
    fresh = [f"{under}.{part}" if under else part for part in parts]
    machines = {
        machine: [part for part in measured if part not in fresh]
        for machine, measured in result["hardware"].items()
    }
    machines.setdefault(hardware(), []).extend(fresh)
    result["hardware"] = {machine: measured for machine, measured in machines.items() if measured}
    path.write_text(json.dumps(result, indent=1) + "\n")
    return parts
