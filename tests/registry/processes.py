"""Whole promotions in forked processes, which share the cost of the imports.

python -m tests.registry.processes race|kill REGISTRY MODEL...
"""

import itertools
import json
import multiprocessing
import os
import signal
import sys
from pathlib import Path

import numpy as np

from molstride.evaluation.speed import Speed
from molstride.registry import Decision, Registry
from molstride.workflows import compare
from molstride.workflows.models import open_model
from molstride.workflows.promote import promote_model

FORK = multiprocessing.get_context("fork")
SYSTEM_WRITES = {"mkdir", "open", "write", "flush", "fsync", "link", "unlink"}


def promote(registry, model):
    return promote_model(model, "m", cfg={"registry.url": registry, "training.threads": 1})


def race(registry, *models):
    """None writes until all have judged, so that all but one decision is stale."""
    barrier, store = FORK.Barrier(len(models)), Registry._store

    def store_together(*arguments):
        barrier.wait(300)
        store(*arguments)

    Registry._store = store_together
    racers = [FORK.Process(target=promote, args=(registry, model)) for model in models]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    return [racer.exitcode for racer in racers]


def kill(registry, old, new):
    """In REGISTRY/N, where `old` is production, promote `new` and die at step N of writing."""

    def trial(step):
        Registry(f"{registry}/{step}", "m").submit(Path(old), old, lambda _: Decision(True, "", {}))
        steps, store = itertools.count(), Registry._store

        def watch(frame, event, function):
            if "://" in registry:
                writes = event in ("call", "return") and frame.f_code.co_name == "_put"
            else:
                writes = event in ("c_call", "c_return") and function.__name__ in SYSTEM_WRITES
            if writes and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        def store_watched(*arguments):
            sys.setprofile(watch)
            store(*arguments)

        Registry._store = store_watched
        promote(f"{registry}/{step}", new)
        sys.setprofile(None)

    codes = []
    while not codes or codes[-1] == -signal.SIGKILL:
        process = FORK.Process(target=trial, args=(len(codes),))
        process.start()
        process.join()
        codes.append(process.exitcode)
    return codes


if __name__ == "__main__":
    job, registry, *models = sys.argv[1:]
    # Timing the models would take most of each process's time, and decides nothing here.
    compare.measure_speeds = lambda *inputs: [Speed(1.0, np.ones(8))] * 2
    assert open_model(models[0]).members
    if "://" in registry:
        import s3fs  # noqa: F401
    print(json.dumps({"race": race, "kill": kill}[job](registry, *models)))
