import copy
import gc
import io
import pickle
import time
import weakref
from collections import Counter
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from molstride.errors import MolstrideError
from molstride.profiling import StepProfiler


class Delay(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, work, backward_ms):
        ctx.work, ctx.ms = work, backward_ms
        return x * 1.5

    @staticmethod
    def backward(ctx, gradient):
        ctx.work(ctx.ms)
        return gradient * 1.5, None, None


class Slow(nn.Module):
    def __init__(self, work, forward_ms, backward_ms):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(4))
        self.work, self.forward_ms, self.backward_ms = work, forward_ms, backward_ms

    def forward(self, x):
        self.work(self.forward_ms)
        return Delay.apply(x * self.weight, self.work, self.backward_ms).sin()


class Wired(nn.Module):
    def __init__(self, wiring, **parts):
        super().__init__()
        self.wiring = wiring
        for name, part in parts.items():
            self.add_module(name, part)

    def forward(self, x):
        return self.wiring(self, x)


def train(profiler, loss_of, steps=1):
    for _ in range(steps):
        with profiler.step():
            with profiler.phase("forward"):
                loss = loss_of()
            with profiler.phase("backward"):
                loss.backward()


def layers(profiler):
    rows = profiler.report()["per_layer"]
    return {row["layer"]: (row["fwd_ms"], row["bwd_ms"]) for row in rows}


def hooks_on(model):
    return sum(len(m._forward_hooks) + len(m._forward_pre_hooks) for m in model.modules())


def test_shared_modules_in_place_operations_and_work_outside_the_model(clock):
    def wiring(self, batch):
        x = self.shared(self.relu(self.shared(self.first(batch["x"]))))
        return {"out": [SimpleNamespace(y=Delay.apply(x.add_(1), clock.work, 7))]}

    first, shared = Slow(clock.work, 1, 2), Slow(clock.work, 10, 20)
    model = Wired(wiring, first=first, relu=nn.ReLU(inplace=True), shared=shared)
    profiler = StepProfiler(device=clock.timeline)

    def loss():
        before = Delay.apply(torch.ones(4, requires_grad=True), clock.work, 30)
        return Delay.apply(model({"x": before})["out"][0].y, clock.work, 21).sum()

    with profiler.attach(model, every=1):
        train(profiler, loss)
    expected = {"(Wired)": (0, 7), "first": (1, 2), "relu": (0, 0), "shared": (20, 40)}
    assert list(layers(profiler).items()) == list(expected.items())
    assert profiler.report()["sampling"] == pytest.approx(
        {"steps": 1, "backward_attributed": 0.49, "unattributed_bwd_ms": 51}
    )


def test_a_pyg_graph_goes_in_and_comes_out(clock):
    Data = pytest.importorskip("torch_geometric.data").Data
    model = Wired(lambda self, graph: Data(x=self.slow(graph.x)), slow=Slow(clock.work, 1, 2))
    profiler = StepProfiler(device=clock.timeline)
    profiler.attach(model)
    train(profiler, lambda: model(Data(x=torch.ones(3, 4))).x.sum())
    assert layers(profiler)["slow"] == (1, 2)


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoints_recomputation_is_backward_time(clock, reentrant):
    model = Wired(
        lambda self, x: checkpoint(self.slow, x, use_reentrant=reentrant),
        slow=Slow(clock.work, 3, 10),
    )
    profiler = StepProfiler(device=clock.timeline)
    profiler.attach(model)
    train(profiler, lambda: model(torch.ones(4, requires_grad=True)).sum())
    assert layers(profiler)["slow"] == (3, 13)
    assert profiler.report()["sampling"]["backward_attributed"] == pytest.approx(1)


def test_gradients_taken_in_another_phase_do_not_explain_backward(clock):
    model, x = Slow(clock.work, 0, 5), torch.ones(4, requires_grad=True)
    profiler = StepProfiler(device=clock.timeline)
    profiler.attach(model)

    def loss():
        torch.autograd.grad(model(x).sum(), x)
        return Delay.apply(x, clock.work, 5).sum()

    train(profiler, loss)
    assert layers(profiler) == {"(Slow)": (0, 5)}
    assert profiler.report()["sampling"]["backward_attributed"] == 0


def test_sampled_steps_stand_for_all_and_the_rest_run_without_hooks(clock, capsys):
    model = nn.ModuleDict({"a": Slow(clock.work, 1, 2), "b": Slow(clock.work, 0, 1)})
    profiler, hooked = StepProfiler(warmup_steps=2, device=clock.timeline), []

    def loss():
        hooked.append(hooks_on(model) > 0)
        return model["b"](model["a"](torch.ones(4))).sum()

    handle = profiler.attach(model, every=4)
    train(profiler, loss, steps=12)
    assert [step for step, on in enumerate(hooked) if on] == [2, 6, 10]
    assert layers(profiler) == {"a": (10, 20), "b": (0, 10)}
    profiler.print_report()
    assert "from 3 of 10 steps. They explain 100% of backward" in capsys.readouterr().out
    with pytest.raises(MolstrideError, match="attached already"):
        profiler.attach(model)
    handle.remove()
    train(profiler, loss, steps=4)
    assert not any(hooked[12:])


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
@pytest.mark.parametrize("failing_ms", [1, 2])
def test_an_exception_in_forward_or_backward_leaves_nothing_behind(clock, error, failing_ms):
    failures = [error]

    def work(ms):
        if ms == failing_ms and failures:
            raise failures.pop()
        clock.work(ms)

    model, profiler = nn.Sequential(Slow(work, 1, 2)), StepProfiler(device=clock.timeline)
    profiler.attach(model, every=1)
    with pytest.raises(error):
        train(profiler, lambda: model(torch.ones(4)).sum())
    assert hooks_on(model) == 0
    clock.work(1000)
    train(profiler, lambda: model(torch.ones(4)).sum())
    assert layers(profiler)["0"] == (failing_ms, 2)


def test_no_graph_is_kept_alive():
    model, profiler = nn.Linear(4, 4), StepProfiler()
    profiler.attach(model)
    with profiler.step():
        x = torch.ones(2, 4, requires_grad=True)
        model(x)
        x = weakref.ref(x)
        gc.collect()
        assert x() is None


def test_training_is_bit_identical():
    start = nn.Sequential(
        nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU(True), nn.Dropout(0.3), nn.Linear(16, 1)
    )

    def weights(profiler):
        torch.manual_seed(0)
        model = copy.deepcopy(start)
        optimiser = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
        with profiler.attach(model, every=2):
            for _ in range(6):
                optimiser.zero_grad()
                train(profiler, lambda: model(torch.randn(32, 8)).square().mean())
                optimiser.step()
        return model.state_dict()

    on, off = StepProfiler(), StepProfiler.disabled()
    torch.testing.assert_close(weights(on), weights(off), rtol=0, atol=0)
    assert min(layers(on)["0"]) > 0 and layers(off) == {}


def test_without_pytorchs_private_counter_backward_is_unattributed(clock, monkeypatch):
    monkeypatch.delattr(torch._C._autograd, "_get_sequence_nr")
    model, profiler = Slow(clock.work, 1, 2), StepProfiler(device=clock.timeline)
    profiler.attach(model)
    with pytest.warns(RuntimeWarning, match="forward times only"):
        train(profiler, lambda: model(torch.ones(4)).sum())
    assert layers(profiler) == {"(Slow)": (1, 0)}
    assert profiler.report()["sampling"]["unattributed_bwd_ms"] == 2


def test_what_cannot_be_attached_is_refused():
    with pytest.raises(MolstrideError, match="not function"):
        StepProfiler().attach(lambda x: x)
    with pytest.raises(MolstrideError, match="every is 0"):
        StepProfiler().attach(nn.ReLU(), every=0)


def worst_error_on_planted_delays():
    slept = Counter()

    def sleep(ms):
        start = time.perf_counter()
        time.sleep(ms / 1e3)
        slept[ms] += (time.perf_counter() - start) * 1e3

    model = nn.Sequential(Slow(sleep, 20, 45), Slow(sleep, 35, 25))
    profiler = StepProfiler(warmup_steps=1)
    profiler.attach(model, every=1)
    for step in range(4):
        with profiler.step():
            with profiler.phase("data"):
                sleep(30)
            with profiler.phase("forward"):
                loss = model(torch.ones(4)).sum()
            with profiler.phase("backward"):
                loss.backward()
            sleep(15)
        if step == 0:
            slept.clear()
    phases = {name: phase["total_ms"] for name, phase in profiler.report()["phases"].items()}
    found = {(30,): phases["data"], (15,): phases["other"]}
    found |= {(20, 35): phases["forward"], (45, 25): phases["backward"]}
    found[20,], found[45,] = layers(profiler)["0"]
    found[35,], found[25,] = layers(profiler)["1"]
    return max(abs(ms / sum(slept[n] for n in planted) - 1) for planted, ms in found.items())


def test_planted_delays_are_found_within_five_percent_on_the_real_clock():
    # Sleeps are compared as long as they really were. Losing the processor between a sleep and
    # the end of its span is real time too, so a busy machine gets several tries.
    assert any(worst_error_on_planted_delays() < 0.05 for _ in range(8))


def test_a_slow_first_step_does_not_stand_for_the_others(clock):
    model, profiler = Slow(clock.work, 100, 200), StepProfiler(device=clock.timeline)
    profiler.attach(model)
    train(profiler, lambda: model(torch.ones(4)).sum())
    assert layers(profiler) == {"(Slow)": (100, 200)}
    model.forward_ms, model.backward_ms = 1, 2
    train(profiler, lambda: Delay.apply(model(torch.ones(4)), clock.work, 3).sum(), steps=20)
    assert layers(profiler) == {"(Slow)": (120, 240)}
    assert profiler.report()["sampling"] == pytest.approx(
        {"steps": 3, "backward_attributed": 240 / 300, "unattributed_bwd_ms": 60}
    )


def test_a_step_that_carries_on_after_a_failed_backward_still_times_forward(clock):
    def fail(ms):
        raise MemoryError

    model = Wired(lambda self, work: Delay.apply(self.a(torch.ones(4)), work, 0).sum())
    model.a, profiler = Slow(clock.work, 1, 2), StepProfiler(device=clock.timeline)
    profiler.attach(model)
    with profiler.step():
        with pytest.raises(MemoryError):
            model(fail).backward()
        model(clock.work).backward()
    assert layers(profiler)["a"] == (2, 2)


def doubled(module, args, output):
    return 2 * output


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_model_copied_in_a_sampled_step_keeps_its_own_hooks_and_none_of_ours(duplicate):
    model, x = nn.Sequential(nn.Linear(4, 4), nn.ReLU(True)), torch.ones(4)
    model[0].register_forward_hook(doubled)
    before, profiler = pickle.dumps(model[1]), StepProfiler()
    model.profiler, model.handle = profiler, profiler.attach(model)
    with profiler.step():
        assert hooks_on(model) == 7 and pickle.dumps(model[1]) == before
        twin = duplicate(model)
        torch.save(model, io.BytesIO())
        twin.handle.remove()
        assert hooks_on(model) == 7 and torch.equal(twin(x), model(x))
    assert hooks_on(twin) == hooks_on(model) == 1
    assert not vars(model._forward_hooks) and "0" in layers(profiler)


@pytest.mark.filterwarnings("ignore:.*nested")
@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize("padded", [False, True])
def test_a_frozen_transformer_gives_the_same_bits(norm_first, padded):
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(
        32, 4, 64, 0, "gelu", batch_first=True, norm_first=norm_first
    )
    model, x = nn.TransformerEncoder(layer, 2).eval().requires_grad_(False), torch.randn(3, 9, 32)
    mask = torch.arange(9) >= torch.tensor([[9], [5], [2]]) if padded else None
    profiler = StepProfiler()
    profiler.attach(model)
    with profiler.step():
        timed = model(x, src_key_padding_mask=mask)
    assert torch.equal(timed, model(x, src_key_padding_mask=mask))
    assert layers(profiler)["(TransformerEncoder)"][0] > 0
