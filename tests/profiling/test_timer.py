import copy
import math
import pickle
import statistics
import threading
import warnings

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from molstride.errors import MolstrideError
from molstride.profiling import (
    Clock,
    Timer,
    get_global_timer,
    reset_global_timer,
    set_global_timer,
    timeit,
)
from molstride.profiling import clock as clock_module
from molstride.profiling.timeline import Timeline


@pytest.fixture
def host(clocks, monkeypatch):
    host = clocks[0]()
    monkeypatch.setattr(clock_module, "HOST", host.timeline)
    return host


def timer_with(**times):
    timer = Timer()
    for name, values in times.items():
        timer.clock(name)
        timer.times[name].extend(values)
    return timer


def test_a_clock_nested_in_itself_gives_the_right_times(host):
    timer = Timer()
    with timer.clock("a") as outer:
        host.work(1000)
        assert timer.clock("a").start() is outer
        host.work(2000)
        assert outer.stop().duration == 2
        host.work(4000)
    assert list(timer.times["a"]) == [2, 7] and outer.duration == 7


def test_an_exception_passes_through_and_stops_the_clock(host):
    clock = Clock("a")
    with pytest.raises(KeyError), clock:
        host.work(500)
        raise KeyError
    assert clock.duration == 0.5
    with pytest.raises(MolstrideError, match=r"'a' is not running. Call start\(\)"):
        clock.stop()


def test_a_clock_fills_the_store_it_is_given(host):
    by_name, plain = {}, []
    with Clock("a", by_name), Clock(store=plain):
        host.work(250)
    assert by_name == {"a": [0.25]} and plain == [0.25]
    with pytest.raises(MolstrideError, match="list"):
        Clock("a", {"a": 3})


def test_fetching_a_clock_again_does_not_undo_disable():
    timer = timer_with(train=[1], val=[1])
    timer.disable("train")
    timer.disable(["not made yet"])
    for name in ("train", "val", "not made yet"):
        timer.clock(name).start().stop()
    assert {name: s["n"] for name, s in timer.stats().items()} == {"train": 1, "val": 2}
    timer.disable()
    for name in ("val", "new"):
        timer.clock(name).start().stop()
    timer.clock("train", ignore=False).start().stop()
    assert {name: s["n"] for name, s in timer.stats().items()} == {"train": 2, "val": 2}


def test_an_ignored_clock_returns_itself_and_records_nothing():
    clock = Timer(ignore=True).clock("a")
    assert clock.start() is clock and clock.stop() is clock and clock.duration is None


def test_a_start_from_before_a_clock_was_disabled_is_not_used(host):
    timer = Timer()
    with timer.clock("a"):
        timer.disable()
    with pytest.raises(MolstrideError, match="not running"):
        timer.clock("a", ignore=False).stop()


@given(st.lists(st.floats(1e-6, 1e3), min_size=2, max_size=50))
def test_stats_agree_with_the_standard_library(times):
    stats = timer_with(a=times, b=times).stats(map_funcs={"b": lambda t: 32 / t})
    for name, values in (("a", times), ("b", [32 / t for t in times])):
        expected = {"mean": statistics.mean(values), "std": statistics.stdev(values)}
        assert stats[name] == pytest.approx(expected | {"n": len(times)}, abs=1e-6)


def test_display_aligns_its_lines():
    timer = timer_with(train=[10, 12] * 5, io=[0.5], unused=[])
    assert timer.display(precision=2).splitlines() == [
        "train : 11.00 ± 1.05 (n=10)",
        "io    :  0.50        (n= 1)",
    ]
    assert timer.display(sort_keys_func=str).startswith("io ")
    assert timer.display("io", stats=timer.stats(map_funcs={"io": lambda t: 1 / t})).split() == [
        *("io", ":", "2.000", "(n=1)")
    ]
    assert Timer().display() == "" and math.isnan(timer.stats("io")["io"]["std"])


def test_reset_takes_one_name_several_or_all():
    timer = timer_with(a=[1], b=[1], ab=[1, 2], c=[1])
    timer.reset("ab")
    timer.reset(["c", "unknown"])
    assert repr(timer) == "Timer(gpu=False, ignore=False, times={'a': 1, 'b': 1})"
    assert timer.times["a"].itemsize == 8
    timer.reset()
    assert timer.stats() == {}


def test_a_copy_of_a_timer_goes_its_own_way():
    timer = timer_with(a=[1])
    assert pickle.dumps(timer)  # As a model that holds one is sent to its ranks.
    twin = copy.deepcopy(timer)
    twin.clock("a").start().stop()
    assert (len(timer.times["a"]), len(twin.times["a"])) == (1, 2)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_gpu_without_cuda_warns_once_and_times_on_the_host():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        timer = Timer(gpu=True)
        for name in "abab":
            timer.clock(name, gpu=True).start().stop()
    assert len(caught) == 1 and "no CUDA" in str(caught[0].message)
    assert timer.stats()["b"]["n"] == 2 and timer.clock("b").duration >= 0


def test_gpu_clocks_wait_only_when_they_are_read(clocks, monkeypatch):
    device = clocks[1]()
    monkeypatch.setattr(clock_module, "timeline_for", lambda kind: device.timeline)
    timer, store = Timer(gpu=True), []
    for ms in (100, 300):
        with timer.clock("a"):
            device.work(ms)
    assert device.waits == 0 and not timer.clock("host", gpu=False).gpu
    assert timer.clock("a").duration == 0.3 and timer.stats()["a"]["mean"] == pytest.approx(0.2)
    with Clock(store=store, gpu=True):
        device.work(50)
    assert store == [0.05]


def test_threads_can_share_a_clock(monkeypatch):
    own, timer, together = threading.local(), Timer(), threading.Barrier(3)
    monkeypatch.setattr(clock_module, "HOST", Timeline(lambda: own.now))

    def work(seconds):
        own.now = 100 * seconds
        for _ in range(20):
            with timer.clock("a"):
                together.wait(60)
                own.now += seconds

    threads = [threading.Thread(target=work, args=(seconds,)) for seconds in (1, 2, 3)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert sorted(timer.times["a"]) == [1] * 20 + [2] * 20 + [3] * 20


def test_timeit_uses_whichever_timer_is_global_at_the_call(host):
    @timeit()
    def load(ms):
        """Its docstring."""
        host.work(ms)
        return ms

    mine, other = Timer(), Timer()
    set_global_timer(mine)
    assert load(500) == 500 and load.__doc__ == "Its docstring."
    assert timeit("length", timer=other)(len)("ab") == timeit(abs)(-2) == 2
    reset_global_timer()
    assert list(mine.times["load"]) == [0.5] and list(mine.times) == ["load", "abs"]
    assert list(other.times) == ["length"] and get_global_timer().stats() == {}


def test_timeit_refuses_a_function_whose_work_comes_after_the_call():
    def rows():
        yield 1

    with pytest.raises(MolstrideError, match="returns before its work is done"):
        timeit()(rows)


def test_a_store_that_its_owner_empties_is_filled_again(host):
    store = {}
    clock = Clock("a", store)
    for empty in (store.clear, lambda: store.update(a=[])):
        empty()
        with clock:
            host.work(250)
        assert store == {"a": [0.25]}


@pytest.mark.filterwarnings("ignore:gpu=True")
def test_timeit_makes_a_gpu_clock_only_when_asked_and_leaves_an_existing_one():
    timer = Timer(gpu=True)
    timer.clock("existing")
    for name, gpu in (("plain", False), ("asked", True), ("existing", False)):
        timeit(name, gpu, timer)(abs)(1)
    assert [name for name, clock in timer.clocks.items() if clock.gpu] == ["existing", "asked"]
