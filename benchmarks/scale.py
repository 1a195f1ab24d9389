"""Interruption and scale: python -m benchmarks.scale [kills] [nodes] [ranks] [rows]

Linux only. `nodes` needs root and iproute2; `ranks` measures wall time, so needs an idle machine.
"""

import json
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import safetensors.numpy

from benchmarks.common import measure, save_result
from benchmarks.small_sets import DATA

MOLSTRIDE = [sys.executable, "-m", "molstride"]
FREESOLV = DATA / "benchmarks" / "freesolv.csv"


def weights(run):
    arrays = safetensors.numpy.load_file(run / "model.safetensors")
    return {name: array.tobytes() for name, array in arrays.items()}


def kills(scratch, trials=30):
    """SIGKILL at a random moment, then resume. Every other trial waits for a save to be open."""
    from molstride import train

    def start(out):
        settings = {"data_path": FREESOLV, "model_dir": out, "epochs": 4, "checkpoint_seconds": 0.1}
        config = {"training": settings, "model.num_layers": 2, "kernel.enable": False}
        # Forked, so that no trial is spent on imports.
        process = multiprocessing.get_context("fork").Process(
            target=train, args=[config], kwargs={"resume": True}
        )
        process.start()
        return process

    began = time.monotonic()
    start(scratch / "unbroken").join()
    length, chance = time.monotonic() - began, random.Random(0)
    result = {"kills": 0, "during_a_save": 0, "same_bits": 0}
    while result["kills"] < trials:
        out = Path(tempfile.mkdtemp(dir=scratch))
        process = start(out)
        time.sleep(chance.uniform(0, length))
        while result["kills"] % 2 and process.is_alive() and not any(out.glob(".*.partial")):
            pass
        process.kill()
        process.join()
        if process.exitcode == -signal.SIGKILL:
            result["kills"] += 1
            result["during_a_save"] += any(out.glob(".*.partial"))
            start(out).join()
            result["same_bits"] += weights(out) == weights(scratch / "unbroken")
    return result


def nodes(scratch):
    """Two torchrun nodes in two network namespaces. The second is killed, and started again."""
    names = [f"molstride{os.getpid()}{letter}" for letter in "ab"]
    addresses = ["10.213.0.1", "10.213.0.2"]
    arguments = ["train", FREESOLV, "--epochs", 30, "model.num_layers=2", "kernel.enable=false"]
    measure([*MOLSTRIDE, *arguments, "--out", scratch / "unbroken", "training.ranks=2"])

    def ip(words):
        subprocess.run(["ip", *words.split()], check=True)

    def start(node):
        command = [
            "ip",
            "netns",
            "exec",
            names[node],
            sys.executable,
            "-m",
            "torch.distributed.run",
        ]
        command += ["--nnodes=2", "--max-restarts=3", "--rdzv-backend=c10d", "--rdzv-id=trial"]
        command += [f"--rdzv-endpoint={addresses[0]}:29400", f"--local-addr={addresses[node]}"]
        command += [f"--rdzv-conf=is_host={int(node == 0)}", "-m", "molstride", *arguments]
        environment = {"GLOO_SOCKET_IFNAME": "wire", "MOLSTRIDE_CACHE": f"{scratch}/cache{node}"}
        environment["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"  # See docs/clusters.md.
        command = [*map(str, command), "--out", scratch / "run", "--resume"]
        with open(scratch / f"node{node}.log", "a") as log:
            process = subprocess.Popen(
                command, env=os.environ | environment, stdout=log, stderr=log
            )
        stack.callback(kill, process)
        return process

    def kill(process):
        if process.poll() is None:
            for member in [process, *psutil.Process(process.pid).children(recursive=True)]:
                member.kill()
            process.wait()

    with ExitStack() as stack:
        for name in names:
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
        ip(f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}")
        for name, address in zip(names, addresses, strict=True):
            for words in (f"addr add {address}/30 dev wire", "link set wire up", "link set lo up"):
                ip(f"-n {name} {words}")
        first, second = start(0), start(1)
        for _ in range(3000):
            if "Epoch 3" in (scratch / "node0.log").read_text() or first.poll() is not None:
                break
            time.sleep(0.1)
        kill(second)
        statuses = [process.wait(400) for process in (start(1), first)]
    log = (scratch / "node0.log").read_text()
    if any(statuses):
        print(log[-4000:], (scratch / "node1.log").read_text()[-4000:], file=sys.stderr)
    same = not any(statuses) and weights(scratch / "run") == weights(scratch / "unbroken")
    return {"statuses": statuses, "resumed": "Resuming after step" in log, "same_bits": same}


def ranks(scratch, rounds=2):
    """Molecules a second in QM9's training steps: the best of rounds taken in turns."""
    return {batch: _rates(scratch, batch, rounds) for batch in (256, 1024)}


def _rates(scratch, batch, rounds):
    steps = 40 * 1024 // batch
    ways = {
        "one thread": ["--threads", 1],
        "two threads": ["--threads", 2],
        "two ranks": ["--threads", 2, "training.ranks=2"],
    }
    result = dict.fromkeys(ways, 0)
    for name, arguments in [*ways.items()] * rounds:
        settings = [f"training.steps={steps}", f"training.batch_size={batch}"]
        settings += ["training.val_ratio=0.01", "training.train_ratio=0.98"]
        measure([*MOLSTRIDE, "train", "--out", scratch / "run", "--force", *settings, *arguments])
        # Wall time for each step, so that what ranks say between steps counts too.
        seconds = json.loads((scratch / "run/metrics.json").read_text())["training"]["seconds"]
        profile = json.loads((scratch / "run/profile.json").read_text())
        in_steps = seconds - profile["AvgTime/val_epoch_mean"]
        result[name] = max(result[name], round(steps * batch / in_steps))
    return result


def rows(scratch):
    """One epoch from a cold cache, on QM9 and on ten copies of it, each as a CSV."""
    from molstride.data import qm9

    table = qm9.read_qm9(qm9.choose_targets([], []))
    pairs = zip(table.records, table.values[:, 0], strict=True)
    text = "".join(f"{record.structure.text},{gap:.5f}\n" for record, gap in pairs)
    result = {}
    for copies in (1, 10):
        (scratch / "data.csv").write_text("smiles,gap\n" + text * copies)
        command = [*MOLSTRIDE, "train", scratch / "data.csv", "--epochs", 1, "--threads", 1]
        command += ["--out", scratch / str(copies)]
        cost = measure(command, {"MOLSTRIDE_CACHE": str(scratch / "cache")})
        molecules = copies * len(table.records)
        result[molecules] = {
            "cpu_us_per_molecule": round(1e6 * cost.cpu_s / molecules),
            "peak_mb_with_the_mapped_cache": round(cost.peak_mb),
        }
    return result


if __name__ == "__main__":
    parts = {part.__name__: part for part in (kills, nodes, ranks, rows)}
    for chosen in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            outcome = parts[chosen](Path(folder))
        print(chosen, outcome, flush=True)
        save_result("scale", {chosen: outcome})
