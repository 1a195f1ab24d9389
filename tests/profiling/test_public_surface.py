"""What users may rely on. Add to these lists freely; to change or remove an entry breaks them.

The toolkit writes no CSV. The content of traces and operator tables is PyTorch's.
"""

import inspect
import json
import re
from pathlib import Path

import pytest
import torch

from molstride import profiling
from molstride.profiling.findings import RULES
from tests import surface
from tests.surface import listed, signature

FUNCTIONS = """
get_global_timer()
peak_memory()
profile(out=None, *, force=False)
reset_global_timer()
set_global_timer(timer)
timeit(name=None, gpu=False, timer=None)
timing_checkpoint(name, enabled=True)
"""
# A class's signature, then its methods, and last its attributes.
CLASSES = {
    "Clock": """(name=None, store=None, gpu=False, ignore=False)
        __enter__ __exit__ start() stop() duration gpu ignore name store""",
    "Timer": """(gpu=False, ignore=False, *, barrier=True)
        clock(name, ignore=None, gpu=None) disable(clock_names=None) reset(keys=None)
        display(clock_names=None, precision=3, sort_keys_func=None, stats=None)
        stats(clock_names=None, map_funcs=None) clocks gpu ignore times""",
    "StepProfiler": """(enabled=True, report_interval=0, *, warmup_steps=0, device=None)
        disabled() is_enabled() step_count() step() begin_step() finish_step()
        phase(name) begin(phase) end(phase) attach(model, every=11)
        begin_layer() end_layer_fwd(layer) end_layer_bwd(layer) record_layer_times(fwd_us, bwd_us)
        begin_op() end_op(op) end_op_raw(op, us) report() print_report() print_json_report()
        report_interval warmup_steps""",
    "TrainingProfiler": """(enabled=False, output_dir=None, warmup_steps=1, active_steps=10,
        repeat_steps=1) __enter__ __exit__ step() finalize() enabled output_dir traces""",
    "TorchProfilerHook": """(*, output_dir, activities=None, schedule=None, record_shapes=True,
        profile_memory=True, with_flops=True, with_stack=False, on_trace_ready_path=None,
        frequency=1, name='torch', rank_subdirs=True) __enter__ __exit__ __call__(ctx, stage)
        close() stage output_dir activities schedule record_shapes profile_memory with_flops
        with_stack on_trace_ready_path frequency name rank_subdirs""",
    "PipelineTimer": """(skip_first_n=10) summary() setup(trainer, *args, **kwargs)
        on_{train,validation,test}_{batch,epoch}_{start,end}(*args, **kwargs)
        on_{train,validation,test}_end(trainer, *args, **kwargs) skip_first_n""",
}
ENUMS = {
    "TrainingStage": "{BEFORE,AFTER}_{TRAINING,EPOCH,BATCH,VALIDATION}",
    "DynamicsStage": "{BEFORE,AFTER}_STEP",
}

STEPS = """format_version steps avg_step_ms step_ms.{std,p50,p95,p99} total_ms outside_steps_ms
    wall_coverage bottleneck gemm_pct phases.*.{total_ms,pct,avg_ms} warmup.{steps,total_ms} """
LAYERS = """per_layer[].{layer,fwd_ms,bwd_ms}
    sampling.{steps,backward_attributed,unattributed_bwd_ms} """
SCRIPT = """ops kind passes_per_step between_epochs_ms device peak_memory.host_mb recompiles
    per_layer[].{class,has_weights,std_ms,least_ms} throughput.{steps_per_s,samples_per_s}
    loader.{workers,collate_ms} threads.{torch,cores,busy,queued}
    series.{steps,memory_mb} series.ms.{data,h2d,forward,backward,opt,other}
    validation.{steps,avg_step_ms,total_ms} validation.phases.*.{total_ms,pct,avg_ms}
    validation.throughput.{steps_per_s,samples_per_s}
    probe.{forward_operations,blocked_ms} probe.busiest_lines[].{place,count}
    probe.reads[].{place,phase,on_device,count}
    ranks[].{rank,steps,avg_step_ms,avg_wait_ms,peak_memory.host_mb}
    ranks[].median_own_ms.{data,h2d,forward,other}
    run.{command,exit_status,wall_s,world_size,stopped_early,complete}
    findings[].{kind,title,gain,evidence,advice}"""
AVERAGES = "AvgTime/{train,val,test}_{batch,epoch}_{mean,std} "
TRAINING = "ops per_layer sampling stages.* ranks[].{rank,avg_step_ms,avg_wait_ms}"
DIFF = """{step,phases.*,modules.*}.{before_ms,after_ms,change,noise_ms,verdict}
    fail_above failed notes"""
FINDINGS = """starved_loader dominant_layer small_operations host_syncs too_many_threads recompiles
    growing_memory slow_rank outside_the_model"""
PHASES_BY_INDEX = "embed h2d forward norm_lm loss grad_h2d lm_bwd norm_bwd blk_bwd embed_bwd opt"


def members(instance):
    """Its public methods and attributes, but for those that pydantic or Lightning supply."""
    supplied = {"model_config", "model_post_init", "model_fields", "model_computed_fields"}
    names = {*vars(type(instance)), *vars(instance)} - supplied
    found = names & {"__enter__", "__exit__"}
    for name in names:
        if name == "__call__" or not name.startswith("_"):
            value = getattr(instance, name)
            found.add(name + signature(value) if inspect.ismethod(value) else name)
    return found


def fields(value):
    return surface.fields(value, ("phases", "modules", "ops", "stages"))


def test_the_exported_names():
    functions = {line.partition("(")[0]: line for line in listed(FUNCTIONS)}
    assert set(dir(profiling)) == {*functions, *CLASSES, *ENUMS}
    assert set(profiling.__all__) == set(dir(profiling)) - {"PipelineTimer"}
    assert {name: name + signature(getattr(profiling, name)) for name in functions} == functions
    for name, stages in ENUMS.items():
        assert set(getattr(profiling, name).__members__) == listed(stages)


@pytest.mark.parametrize("name", CLASSES)
def test_each_class(name):
    if name == "PipelineTimer":
        pytest.importorskip("lightning")
    kind = getattr(profiling, name)
    instance = kind(output_dir="unused") if name == "TorchProfilerHook" else kind()
    assert {signature(kind), *members(instance)} == listed(CLASSES[name])


def test_the_environment_variables_are_a_launchers():
    """The toolkit has none of its own. `MOLSTRIDE_PROFILE_SETTINGS` is between its processes."""
    files = Path(profiling.__file__).parent.rglob("*.py")
    source = "".join(path.read_text(encoding="utf-8") for path in files)
    read = re.findall(r'(?:environ\[|environ\.get\(|getenv\()"?(\w+)', source)
    assert set(read) == {"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "SETTINGS"}


def test_what_the_stopwatches_return():
    timer = profiling.Timer()
    with profiling.timing_checkpoint("a") as result, timer.clock("a"):
        assert fields(result) == {"name", "duration"}
    assert fields(timer.stats()) == listed("a.{mean,std,n}")
    assert set(profiling.peak_memory()) - {"device_mb"} == {"host_mb"}


def test_a_step_profilers_report(capsys):
    profiler, model = profiling.StepProfiler(), torch.nn.Linear(1, 1)
    with profiler.attach(model) as handle, profiler.step():
        for index in range(11):
            with profiler.phase(index):
                model(torch.ones(1))
        profiler.end_op_raw("mine", 1)
    profiler.print_json_report()
    assert members(handle) == listed("__enter__ __exit__ remove()")
    for report in (profiler.report(), json.loads(capsys.readouterr().err)):
        assert fields(report) == listed(STEPS + LAYERS + "ops.*")
        assert list(report["phases"]) == [*PHASES_BY_INDEX.split(), "other"]


def test_a_pipeline_timers_summary():
    pytest.importorskip("lightning")
    timer = profiling.PipelineTimer()
    for hook in listed("on_{train,validation,test}_{batch,epoch}"):
        getattr(timer, f"{hook}_start")()
        getattr(timer, f"{hook}_end")()
    assert set(timer.summary()) == listed(AVERAGES)


def test_a_training_runs_profile(toy_run):
    report = json.loads((toy_run.folder / "profile.json").read_text())
    assert fields(report) == listed(STEPS + AVERAGES + TRAINING)
    assert set(report["phases"]) == listed("data h2d forward loss backward opt other")


def test_profile_run_and_diff(manual_commands):
    folder, (_, run_json, _, diff_json) = manual_commands
    assert {path.name for path in (folder / "before").iterdir()} == {"profile.json", "report.html"}
    report = json.loads((folder / "before" / "profile.json").read_text())
    assert fields(report) == listed(STEPS + LAYERS + SCRIPT)
    assert set(report["phases"]) == listed("data h2d forward backward opt other")
    assert json.loads(run_json.stdout) == json.loads((folder / "after/profile.json").read_text())
    assert {rule.__name__ for rule in RULES} == listed(FINDINGS)
    assert fields(json.loads(diff_json.stdout)) == listed(DIFF)


def test_the_profile_of_a_block_that_recompiles(tmp_path):
    torch.compiler.reset()  # Other tests may have used up PyTorch's allowance of recompiles.
    model = torch.compile(torch.nn.Sequential(torch.nn.ReLU()), backend="eager", dynamic=False)
    try:
        with profiling.profile(tmp_path) as result:
            for rows in (2, 3, 3, 3):
                model(torch.ones(rows))
    finally:
        torch.compiler.reset()
    assert members(result) == {"folder", "report"} and result.report["kind"] == "inference"
    assert set(result.report) == {re.split(r"[.[]", f)[0] for f in listed(STEPS + LAYERS + SCRIPT)}
    assert fields(result.report["recompiles"]) == listed("function place count total_ms reason")


def test_the_tracers_files(tmp_path):
    with profiling.TrainingProfiler(True, tmp_path / "loop", 0, 1) as tracer:
        tracer.step()
    with profiling.TorchProfilerHook(output_dir=tmp_path / "hook", activities=["cpu"]) as hook:
        hook(None, profiling.DynamicsStage.AFTER_STEP)
    written = (path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.*"))
    assert {re.sub(r"\d{9,}", "TIME", name) for name in written} == listed(
        "loop/rank_0.TIME.pt.trace.json hook/rank_0/torch/{trace.json,cpu_time.txt}"
    )
    assert json.loads(tracer.traces[0].read_text())["distributedInfo"] == {
        "rank": 0,
        "world_size": 1,
    }
