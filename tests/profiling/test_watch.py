"""Steps are found in loops of every shape, with the times that were planted in them."""

import copy
import gc
import io
import threading
import warnings
import weakref

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils.data import DataLoader

from molstride.profiling import profile
from molstride.profiling.summary import notes
from tests.profiling.scripted import Net, Optimiser, layers, loader, phases, train, watched

STEP = {"data": 2, "forward": 6, "backward": 12, "opt": 1}
LAYERS = {"first": (1, 2), "rest.0": (2, 4), "rest.1": (3, 6)}


def without(times, name):
    return {key: ms for key, ms in times.items() if key != name}


def test_every_stretch_of_a_step_has_its_phase(clock):
    model = Net(clock)
    with watched(clock) as report:
        clock.work(5000)
        optimiser = Optimiser(model, clock)
        for _ in range(2):
            for x in loader(clock, 11):
                x = x.to("cpu")
                clock.work(0.25)
                loss = model(x).sum()
                clock.work(0.5)  # The loss.
                optimiser.zero_grad()
                loss.backward()
                clock.work(0.75)  # Clipping.
                optimiser.step()
                clock.work(3)  # Logging.
            clock.work(5000)  # A checkpoint.
    assert phases(report) == STEP | {"h2d": 0.25, "forward": 6.5, "opt": 1.75, "other": 3}
    assert layers(report) == LAYERS
    assert (report["steps"], report["warmup"]["steps"], report["validation"]) == (20, 2, None)
    assert report["throughput"]["samples_per_s"] == pytest.approx(4 / 0.0255)
    assert report["sampling"]["backward_attributed"] == pytest.approx(1)
    assert report["between_epochs_ms"] == pytest.approx(5000)
    assert notes(report) == [
        "Not in the steps: 5.00 s between epochs, against 0.51 s in the steps."
    ]


def test_a_loader_that_is_started_for_each_batch_has_no_epochs(clock):
    rows = loader(clock, 3)
    batches = (next(iter(rows)) for _ in range(12))
    report = train(clock, batches=batches, after=lambda output: clock.work(100))
    assert phases(report) == STEP | {"other": 90}  # The last step ends with its optimiser.
    assert report["between_epochs_ms"] == 0


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("steps", range(4))
@pytest.mark.parametrize("how", ["script", "trace", "trace a function", "save after Ctrl-C"])
def test_a_model_can_be_stored_after_any_step(clocks, steps, how):
    if "save" not in how and not hasattr(torch.jit, "script"):
        pytest.skip("this PyTorch has no TorchScript")

    def interrupt(*args):
        handle.remove()
        raise KeyboardInterrupt

    model, x = nn.Sequential(nn.Linear(3, 3), nn.ReLU()), torch.ones(2, 3)
    with watched(clocks[0]()):
        for _ in range(steps):
            model(x).sum().backward()
        if how == "script":
            stored = torch.jit.script(model)
        elif how == "trace":
            stored = torch.jit.trace(model, x)
        elif how == "trace a function":
            model.requires_grad_(False)
            stored = torch.jit.trace(lambda x: model(x), x)
        else:
            handle, file = model[1].register_forward_hook(interrupt), io.BytesIO()
            with pytest.raises(KeyboardInterrupt):
                model.eval()(x)
            torch.save(model, file)
            assert b"molstride" not in file.getvalue()
            stored = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert torch.equal(stored(x), model(x))
    assert not model._forward_hooks and not vars(model._forward_hooks)


def test_a_file_that_the_script_writes_in_the_folder_is_kept(tmp_path, capsys):
    model = nn.Linear(1, 1)
    with profile(tmp_path) as result:
        for _ in range(5):
            model(torch.ones(1)).backward()
        (tmp_path / "report.html").write_text("mine")
    assert (tmp_path / "report.html").read_text() == "mine"
    assert result.folder == tmp_path / "profile" and (result.folder / "report.html").exists()
    assert "It is kept" in capsys.readouterr().err
    with profile(result.folder, force=True):
        pass
    assert "is not of this run" in capsys.readouterr().err


@given(st.integers(1, 4), st.integers(0, 3), st.booleans(), st.booleans(), st.booleans())
def test_accumulation_and_validation(clocks, passes, checks, loads, closure, made_before):
    clock = clocks[0]()
    model = Net(clock)

    def batches(count):
        return loader(clock, count) if loads else [torch.ones(4, 3)] * count

    optimiser = Optimiser(model, clock)
    with watched(clock) as report:
        optimiser = optimiser if made_before else Optimiser(model, clock)
        for _ in range(3):
            model.train()
            for count, x in enumerate(batches(4 * passes), 1):
                if count % passes == 0 and closure:
                    optimiser.step(lambda x=x: model(x).sum().backward())
                    continue
                model(x).sum().backward()
                if count % passes == 0:
                    optimiser.step()
            model.eval()
            with torch.no_grad():
                for x in batches(checks):
                    model(x)
    expected = {name: ms * passes for name, ms in STEP.items()} | {"opt": 1}
    assert phases(report) == (expected if loads else without(expected, "data"))
    assert (report["steps"], report["passes_per_step"]) == (10, passes)
    assert layers(report) == {name: (f * passes, b * passes) for name, (f, b) in LAYERS.items()}
    assert (report["validation"] or {"steps": 0})["steps"] == 3 * checks


@pytest.mark.parametrize("loads", [True, False])
def test_two_optimisers_make_one_step(clock, loads):
    class Critic(Net): ...

    maker, critic = Net(clock), Critic(clock, ms=(1, 1))
    with watched(clock) as report:
        for_maker, for_critic = Optimiser(maker, clock), Optimiser(critic, clock)
        for x in loader(clock, 12) if loads else [torch.ones(3)] * 12:
            with torch.no_grad():
                made = maker(x)
            critic(made).sum().backward()
            for_critic.step()
            critic(maker(x)).sum().backward()
            for_maker.step()
    assert without(phases(report), "data") == {"forward": 16, "backward": 20, "opt": 2}
    assert report["steps"] == 10 and report["validation"] is None
    assert layers(report)["Critic.first"] == (2, 4) and layers(report)["Net.rest.1"] == (6, 6)


@pytest.mark.parametrize("loads", [True, False])
@pytest.mark.parametrize("mode", [torch.inference_mode, torch.enable_grad])
def test_inference_alone(clock, loads, mode):
    model = Net(clock).eval()
    with watched(clock) as report, mode():
        for x in loader(clock, 12) if loads else [torch.ones(3)] * 12:
            model(x)
    assert (report["kind"], report["steps"]) == ("inference", 10)
    assert phases(report) == {"forward": 6} | ({"data": 2} if loads else {})
    assert layers(report) == {name: (ms, 0) for name, (ms, _) in LAYERS.items()}


def test_a_loop_with_no_optimiser_and_a_short_last_batch(clock):
    model = Net(clock)
    with watched(clock) as report:
        for x in DataLoader(torch.ones(18, 3), batch_size=4):
            model.forward(x).sum().backward()
    assert phases(report) == {"forward": 6, "backward": 12} and layers(report) == LAYERS
    assert report["throughput"]["samples_per_s"] == pytest.approx((4 + 4 + 2) / (3 * 0.018))


def test_modules_in_the_data_set_and_on_other_threads_are_not_the_model(clock):
    transform, other = Net(clock, ms=(1,)), nn.Linear(1, 1)

    def elsewhere(output):
        thread = threading.Thread(target=lambda: other(torch.ones(1)).backward())
        thread.start()
        thread.join()

    batches = loader(clock, 12, collate_fn=lambda rows: transform(torch.stack(rows)).detach())
    report = train(clock, batches=batches, after=elsewhere)
    assert phases(report) == STEP | {"data": 3} and layers(report) == LAYERS


def test_a_long_run_is_kept_in_a_bounded_series(clocks):
    clock = clocks[0]()
    model = Net(clock, ms=(1,))
    with watched(clock) as report, torch.no_grad():
        for step in range(1003):
            model(torch.ones(1))
            clock.work(step)
    series = report["series"]
    assert series["steps"] == [4] * 250 + [1]
    assert series["ms"]["other"][:2] == pytest.approx([3.5, 7.5])


def test_lightning(clock, tmp_path):
    pl = pytest.importorskip("lightning.pytorch")

    class Task(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = Net(clock)

        def training_step(self, batch):
            return self.net(batch).sum()

        validation_step = training_step

        def configure_optimizers(self):
            return Optimiser(self, clock)

    off = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    with watched(clock) as report, warnings.catch_warnings(action="ignore"):
        trainer = pl.Trainer(max_epochs=2, accelerator="cpu", **dict.fromkeys(off, False))
        trainer.fit(Task(), loader(clock, 6), loader(clock, 3))
    assert (report["steps"], report["validation"]["steps"]) == (10, 6)
    assert phases(report) == STEP
    assert layers(report) == {f"net.{name}": times for name, times in LAYERS.items()}


@pytest.mark.parametrize("how", ["module", "in place", "forward", "function", "whole step"])
def test_compiled_code_is_timed_and_compiles_as_it_would(clocks, how):
    def run(clock):
        graphs = []

        def backend(graph, inputs):
            graphs.append(graph)
            return lambda *inputs: (clock.work(5), graph(*inputs))[1]

        torch.compiler.reset()
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 1))
        optimiser, call = torch.optim.SGD(model.parameters(), lr=0.1), model

        def step(x):
            call(x).sum().backward()

        if how == "module":
            call = torch.compile(model, backend=backend, fullgraph=True)
        elif how == "in place":
            model.compile(backend=backend)
        elif how == "forward":
            model.forward = torch.compile(model.forward, backend=backend)
        elif how == "function":
            call = torch.compile(lambda x: model(x) * 2, backend=backend, fullgraph=True)
        else:
            step = torch.compile(step, backend=backend)
        for x in loader(clock, 12):
            step(x)
            optimiser.step()
            optimiser.zero_grad()
        return len(graphs), model[0].weight.tolist()

    clock = clocks[0]()
    expected = run(clock)
    each = round((clock.now * 1e3 - 24) / 12)
    with watched(clock) as report, warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*global hooks")
        assert run(clock) == expected
    assert (report["steps"], report["kind"], report["recompiles"]) == (10, "training", None)
    assert phases(report) == {"data": 2} | ({"forward": each} if each else {})


def test_training_is_bit_identical_and_nothing_is_left_behind(tmp_path):
    def run():
        torch.manual_seed(0)
        attention = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        model = nn.Sequential(nn.LazyLinear(8), attention, nn.ReLU(inplace=True)).to("cpu")
        batches = DataLoader(torch.randn(24, 5, 4), batch_size=4, shuffle=True)
        model(torch.ones(1, 5, 4))
        optimiser, outputs = torch.optim.Adam(model.parameters()), []
        for x in batches:
            model.train()(x).square().sum().backward()
            optimiser.step()
            assert not any(part._forward_hooks for part in copy.deepcopy(model).modules())
            with torch.no_grad():
                outputs += [model.eval()(x).tolist(), attention(torch.randn(2, 5, 8)).tolist()]
        return outputs, weakref.ref(model)

    def patched():
        hooks = nn.modules.module._global_forward_pre_hooks
        modes = torch.overrides._get_current_function_mode_stack()
        return torch.compile, torch.autograd.backward, DataLoader.__iter__, dict(hooks), modes

    expected, before = run()[0], patched()
    with profile(tmp_path) as result:
        outputs, model = run()
        gc.collect()
        assert model() is None
    assert outputs == expected and patched() == before
    assert result.report["steps"] == 4 and result.report["per_layer"]


def test_an_exception_in_forward_passes_through_and_leaves_a_profile(tmp_path, capsys):
    model = nn.Linear(2, 1)
    with pytest.raises(RuntimeError, match="shapes"), profile(tmp_path / "out") as result:
        for width in [2] * 7 + [3]:
            model(torch.ones(1, width)).sum().backward()
    assert result.report["steps"] == 5 and not model._forward_hooks
    assert sorted(path.name for path in result.folder.iterdir()) == ["profile.json", "report.html"]
    assert "5 training steps" in capsys.readouterr().err
    with pytest.raises(ValueError, match="--force"), profile(tmp_path / "out"):
        pass


@pytest.mark.gpu
def test_a_model_on_a_gpu_is_timed_there(tmp_path):
    model, x = nn.Linear(4096, 4096).cuda(), torch.ones(4096, 4096, device="cuda")
    with profile(tmp_path) as result:
        for _ in range(20):
            model(x).sum().backward()
    assert result.report["device"].startswith("cuda") and result.report["wall_coverage"] > 0.95
