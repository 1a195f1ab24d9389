"""What `profile run` costs a step, in CPU time on one thread, and what TraceML costs.

    python -m benchmarks.profile_overhead --traceml PATH/TO/traceml

TraceML (`pip install traceml-ai`) lives in an environment of its own, with the same torch.
"""

import argparse
import contextlib
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from multiprocessing.connection import Client, Listener

import torch
from torch import nn
from torch.utils.data import DataLoader


def make_loop(rows, width, blocks, steps, around=lambda model: contextlib.nullcontext()):
    """A function that runs `steps` steps, and returns the CPU seconds of one."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    layers = [(nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU()) for _ in range(blocks)]
    model = nn.Sequential(*(nn.Sequential(*block) for block in layers), nn.Linear(width, 1))
    optimizer, criterion = torch.optim.SGD(model.parameters(), lr=1e-3), nn.MSELoss()
    loader = DataLoader([(torch.randn(rows, width), torch.randn(rows, 1))] * steps, None)

    def run():
        start = time.process_time()
        for x, y in loader:
            with around(model):
                optimizer.zero_grad()
                criterion(model(x), y).backward()
                optimizer.step()
        return (time.process_time() - start) / steps

    return run


def extra(times, plain):
    """Microseconds and percent above the plain rounds, with the half-width of a 95% interval."""
    more = [on - off for on, off in zip(times, plain, strict=True)]
    mean, error = statistics.mean(more), 1.96 * statistics.stdev(more) / len(more) ** 0.5
    scale = 100 / statistics.mean(plain)
    figures = {
        "us": mean * 1e6,
        "error_us": error * 1e6,
        "pct": mean * scale,
        "error": error * scale,
    }
    figures["median_pct"] = statistics.median(more) * scale
    return {name: round(value, 2) for name, value in figures.items()}


def usual_step(rounds):
    """One process, with the hooks put on and taken off: two processes differ by more than 2%."""
    from molstride.profiling.watch.hooks import Hooks
    from molstride.profiling.watch.loop import Loop

    run, loop, order = make_loop(192, 192, 8, steps=4), Loop(lambda steps: None), random.Random(0)
    times = {False: [], True: []}
    run()
    for _ in range(rounds):
        for watched in order.sample([False, True], 2):
            hooks = Hooks(loop)  # For both, since changing a class empties Python's caches once.
            if not watched:
                hooks.remove()
            times[watched].append(run())
            hooks.remove()
    loop.close()
    report = loop.ledger.report()
    return {
        "step_ms": round(1e3 * statistics.mean(times[False]), 2),
        "steps": report["steps"],
        "modules": len(report["per_layer"]),
        "sampled_steps": report["sampling"]["steps"],
        "wall_coverage": round(report["wall_coverage"], 4),
        "overhead": extra(times[True], times[False]),
    }


def contend(name, address):
    """Run a round of tiny steps whenever asked."""
    options = {}
    if name == "traceml":
        import traceml_ai

        traceml_ai.init(mode="auto")
        options = {"around": traceml_ai.trace_step}
    run = make_loop(16, 16, 1, steps=100, **options)
    with Client(address) as line:
        line.send(name)
        while line.recv():
            line.send(run())


def tiny_step(traceml, rounds):
    """Three processes, each started by its own command, take turns."""
    launchers = {
        "plain": [sys.executable, __file__],
        "molstride": [sys.executable, "-m", "molstride", "profile", "run", __file__],
        "traceml": [traceml, "run", __file__, "--args"],
    }
    with tempfile.TemporaryDirectory() as folder, Listener() as listener:
        processes = [
            subprocess.Popen([*words, "--contend", name, listener.address], cwd=folder, stdout=2)
            for name, words in launchers.items()
        ]
        lines = {line.recv(): line for line in [listener.accept() for _ in launchers]}
        times, order = {name: [] for name in launchers}, random.Random(0)
        for _ in range(rounds + 1):
            for name in order.sample(list(launchers), len(launchers)):
                lines[name].send(True)
                times[name].append(lines[name].recv())
        for line in lines.values():
            line.send(False)
        assert [process.wait() for process in processes] == [0, 0, 0]
    plain = times.pop("plain")[1:]
    return {"step_us": round(1e6 * statistics.mean(plain)), "steps": 100 * rounds} | {
        name: extra(seconds[1:], plain) for name, seconds in times.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traceml", help="without it, the stored figures of the tiny step stay")
    parser.add_argument("--rounds", type=int, default=1400)
    parser.add_argument("--contend", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.contend:
        return contend(*given.contend)
    from benchmarks.common import save_result

    result = {"load_average": round(os.getloadavg()[0], 1), "usual": usual_step(given.rounds)}
    if given.traceml:
        result["tiny"] = tiny_step(given.traceml, given.rounds // 7)
    print(json.dumps(save_result("profile_overhead", result), indent=1))


if __name__ == "__main__":
    main()
