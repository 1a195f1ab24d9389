import copy
import subprocess
import sys
import time

import psutil
import pytest
import torch

from molstride.errors import MolstrideError
from molstride.profiling import StepProfiler, Timer, peak_memory, timing_checkpoint
from molstride.profiling.loop_times import LoopTimes


def run_steps(device, steps, lag=None):
    profiler = StepProfiler(device=device.timeline)
    for _ in range(steps):
        with profiler.step(), profiler.phase("forward"):
            device.work(5)
        if lag is not None:
            device.done = device.queued - lag
    return profiler


def test_the_host_never_waits_for_a_device_that_keeps_up(clocks):
    device = clocks[1](backlog=64)
    profiler = run_steps(device, 1000, lag=20)
    assert device.waits == 0 and device.live_events <= 128
    assert profiler.report()["phases"]["forward"]["total_ms"] == pytest.approx(5000)
    assert device.live_events == 0


def test_events_do_not_pile_up_behind_a_device_that_does_not(clocks):
    device = clocks[1](backlog=64)
    profiler = run_steps(device, 1000)
    assert device.live_events <= 128
    assert profiler.report()["avg_step_ms"] == pytest.approx(5)


@pytest.mark.parametrize("kind", [pytest.param("cuda", marks=pytest.mark.gpu), "mps"])
def test_events_agree_with_a_synchronised_host_clock(kind):
    if kind == "mps" and not torch.backends.mps.is_available():
        pytest.skip("needs an MPS device")
    backend, x = getattr(torch, kind), torch.randn(4096, 4096, device=kind)
    profiler = StepProfiler(device=kind)
    x @ x
    backend.synchronize()
    start = time.perf_counter()
    for _ in range(50):
        with profiler.step(), profiler.phase("forward"):
            x @ x
    backend.synchronize()
    ms = (time.perf_counter() - start) * 1e3
    assert profiler.report()["phases"]["forward"]["total_ms"] == pytest.approx(ms, rel=0.2)
    assert peak_memory()["device_mb"] >= 64


@pytest.mark.gpu
def test_a_gpu_clock_and_a_checkpoint_include_queued_work():
    x, timer = torch.randn(4096, 4096, device="cuda"), Timer(gpu=True)
    x @ x
    with timing_checkpoint("products") as result, timer.clock("products") as clock:
        for _ in range(50):
            x @ x
    assert clock.duration == pytest.approx(result["duration"], rel=0.2)


def test_a_checkpoint_fills_in_and_prints_its_time_even_after_an_exception(capsys):
    before = time.perf_counter()
    with pytest.raises(KeyError), timing_checkpoint("load") as result:
        assert result == {"name": "load", "duration": 0.0}
        time.sleep(0.02)
        raise KeyError
    assert 0.019 < result["duration"] <= time.perf_counter() - before
    assert capsys.readouterr().out == f"load: {result['duration']:.4f} s\n"


def test_a_disabled_checkpoint_is_silent(capsys):
    with timing_checkpoint("load", enabled=False) as result:
        time.sleep(0.001)
    assert result["duration"] == 0 and capsys.readouterr().out == ""


def batches(times, clock, split, lengths):
    for ms in lengths:
        times.start(split, "batch")
        clock.work(ms)
        times.stop(split, "batch")


def test_loop_times_skip_the_first_and_take_validation_off_the_epoch(clock):
    times = LoopTimes(skip_first_n=2, device=clock.timeline)
    times.start("train", "epoch")
    batches(times, clock, "train", [900, 800, 100, 200, 300])
    times.start("val", "epoch")
    batches(times, clock, "val", [50])
    times.stop("val", "epoch")
    times.stop("train", "epoch")
    expected = {"train_batch": (0.2, 0.1), "train_epoch": (2.3, 0)}
    expected |= {"val_batch": (0.05, 0), "val_epoch": (0.05, 0)}
    assert times.summary() == pytest.approx(
        {
            f"AvgTime/{kind}_{figure}": value
            for kind, values in expected.items()
            for figure, value in zip(("mean", "std"), values, strict=True)
        }
    )
    assert copy.deepcopy(times).summary() == times.summary()


def test_loop_times_drop_what_was_never_stopped_and_refuse_misuse(clock):
    times = LoopTimes(device=clock.timeline)
    times.start("test", "batch")
    clock.work(999)
    batches(times, clock, "test", [10])
    assert times.summary()["AvgTime/test_batch_mean"] == pytest.approx(0.01)
    with pytest.raises(MolstrideError, match="start before stop"):
        times.stop("test", "batch")
    with pytest.raises(MolstrideError, match="train, val or test"):
        times.start("validation", "batch")


def test_peak_memory_is_at_least_what_was_held():
    held = b"x" * 50_000_000
    resident = psutil.Process().memory_info().rss / 2**20
    del held
    assert resident * 0.98 <= peak_memory()["host_mb"] <= psutil.virtual_memory().total / 2**20


def test_importing_the_toolkit_loads_nothing_heavy():
    script = """
import sys
from molstride.profiling import StepProfiler, Timer, timing_checkpoint
assert not {"torch", "pydantic", "numpy"} & set(sys.modules)
from molstride.profiling import *
assert not {"rdkit", "hydra", "lightning"} & set(sys.modules)
ours = {name.split(".")[1] for name in sys.modules if name.startswith("molstride.")}
assert ours == {"profiling", "io", "errors", "html"}, ours
sys.modules["lightning"] = None
from molstride.profiling import PipelineTimer
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "PipelineTimer needs molstride's 'lightning' extra" in done.stderr, done.stderr
