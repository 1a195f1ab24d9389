"""What programs may rely on. Add to these lists freely; to change or remove an entry breaks them.

The profiling toolkit's names and fields are in profiling/test_public_surface.py.
"""

import re
import sys
from operator import attrgetter
from pathlib import Path
from typing import get_args

import pandas as pd
import pytest
import typer

import molstride
from molstride.cli.app import app
from molstride.compression import quantizing
from molstride.config.compose import as_config, keys
from molstride.data.splits import parse_method
from molstride.models.networks import find_network
from molstride.profiling import TrainingStage
from molstride.store.manifest import Readout, Shape
from tests import surface
from tests.surface import listed, signature

ROOT = Path(__file__).resolve().parents[1]

FUNCTIONS = """
train(cfg=None, hooks=(), *, dataset=None, force=False, resume=False, progress=None)
load_model(source, registry=None)
load_dataset(source, targets=None, *, seed=42, **options)
QM9Dataset(path=None, *, limit=None)
register_network(name, config, build, *, featuriser='bonds', defaults=..., training=...)
GraphNeuralNetwork(num_node_features=11, hidden_dim=128, num_layers=3, output_dim=1, dropout=0.1)
get_device()
train_epoch(model, loader, optimizer, device, target_indices=None, loss_fn=...)
{evaluate,evaluate_mse,evaluate_with_metrics}(model, loader, device, target_indices=None)
apply_unstructured_pruning(model, amount)
quantize_full_model(model, scheme='torchao_int8_weight_only')
measure_inference_latency(model, loader, device, *, warmup_batches=10, timed_batches=50)
"""
# Of the objects that users are handed, these are public, whatever else they have.
OBJECTS = {
    "run": "folder model_path metrics",
    "model": """targets predict(inputs, **options)
        predict_table(inputs, *, interval=None, explain=False, **options)""",
    "target": "name task unit transform",
    "dataset": """targets __len__()
        split(train_ratio=0.8, val_ratio=0.1, seed=42, *, method='random', column=None)
        loader(batch_size=32, shuffle=False, *, seed=42, featuriser='reference')""",
    "batch": "x edge_index edge_type batch extras y num_graphs to(device, non_blocking=False)",
    "shape": "atom_features extras outputs",
    "ctx": "model device epoch step total_steps loss history",
}

READING = """--smiles-column --format --separator --encoding --header --no-header --sheet --decimal
    --embed """
LABELS = READING + "--target --unit --extra --relation-column --labels --key "
LEARNING = LABELS + "--task --log --split --split-column "
COMPARING = LABELS + "--metric=rmse --confidence=0.95 --part --registry --json "
COMPRESSING = "-o --out --data --labels --registry --force --json "
# Each also takes --threads.
COMMANDS = {
    "check": LEARNING + "--json",
    "train": LEARNING
    + """-o --out --epochs --budget --ensemble --folds --config --cfg --multirun --resume
        --registry --force --json""",
    "evaluate": LABELS + "--part --registry --json",
    "predict": READING
    + "-o --out --smiles --interval --explain --drawing --shard=0/1 --strict --verbatim "
    + "--registry --force",
    "report": "-o --out --force --json",
    "prune": COMPRESSING + "--amount --structured --finetune-epochs",
    "quantize": COMPRESSING + "--scheme=torchao_int8_weight_only",
    "export": COMPRESSING,
    "optimize": COMPRESSING + "--tolerance=0.02 --finetune-epochs",
    "compare": COMPARING,
    "promote": COMPARING + "--name --data --margin --tolerance --champion --dry-run",
    "registry list": "--registry --name --json",
    "registry show": "--registry --name --version --json",
    "registry rollback": "--registry --name --to --reason --json",
    "profile run": "-o --out --steps --force --json",
    "profile diff": "--fail-above --json",
}
ARGUMENTS = {
    "check": "DATA [KEY=VALUE]...",
    "train": "[DATA] [KEY=VALUE]...",
    "evaluate": "[MODEL [DATA]] [KEY=VALUE]...",
    "predict": "MODEL [INPUT]",
    "report": "RUN",
    **dict.fromkeys(("prune", "quantize", "export", "optimize"), "MODEL [KEY=VALUE]..."),
    "compare": "CHALLENGER CHAMPION [DATA] [KEY=VALUE]...",
    "promote": "MODEL [DATA] [KEY=VALUE]...",
    **dict.fromkeys(("registry list", "registry show"), ""),
    "registry rollback": "[KEY=VALUE]...",
    "profile run": "SCRIPT [ARGS]...",
    "profile diff": "BEFORE AFTER",
}

KEYS = """seed preset registry.url pruning.amount kernel.{enable,max_rows}
    model.{name,num_node_features} wandb.{enable,project,name,log_artifacts,registry_path}
    data.{targets,task,units,log,extras,relation_columns,labels,key,limit,split,split_column}
    data.{smiles_column,format,separator,encoding,header,sheet,decimal,embed}
    training.{data_path,model_dir,gcs_bucket,target_indices,train_ratio,val_ratio,init_from}
    training.{ensemble,folds,epochs,steps,budget,batch_size,learning_rate,weight_decay,patience}
    training.{optimizer,schedule,loss,scale_targets,num_workers,threads,ranks,device,precision}
    training.{max_atoms,checkpoint_seconds,profile,profiler_run_dir}"""
# The defaults that decide what a run means. The others only tune it, and may change.
DEFAULTS = """seed=42 data.split=random training.{data_path=qm9,train_ratio=0.8,val_ratio=0.1}
    training.{ensemble=1,profile=False} pruning.amount=0.1 model.name=gine
    wandb.{enable=False,project=molstride,log_artifacts=True}"""
CHOICES = """data.task={regression,classification} data.decimal={point,comma}
    training.optimizer={muon,adam} training.schedule={decay,constant}
    training.loss={smooth_l1,l1,mse} training.precision={float32,bfloat16}"""
SPLITS = "random scaffold time:COLUMN group:COLUMN"
READOUTS = "pool sum dipole extent"
SCHEMES = "torchao_int8_weight_only torch_ao_dynamic"
NETWORKS = {
    "gine": "hidden_dim num_layers dropout",
    "graphconv": "hidden_dim num_layers dropout",
    "equivariant": "hidden_dim num_layers dropout pair_dim readouts",
}
PRESETS = "reference qm9-{mu,alpha,homo,lumo,gap,r2,zpve,cv} qm9-{u0,u298,h298,g298}_atom"
VARIABLES = "MOLSTRIDE_{CACHE,REGISTRY}"

FIGURES = "mse,rmse,mae,r2,log10_rmse,log10_mae,log10_r2,roc_auc,pr_auc,accuracy,mcc"
METRICS = "{n," + FIGURES + "}"
ROWS = "rows.{read,used,rejected} "
SPLIT = "split.{train,val,test} "
SPEED = "file_bytes,weight_bytes,ms_per_batch,batch_size,molecules_per_s"
COMPRESSED = (
    SPLIT
    + "output units.* kernel speedup faster "
    + ("{before,after}.{" + SPEED + ",linear_weights,zero_weights} ")
    + "{before,after}.{val,test}.*.{mae,rmse,log10_mae,log10_rmse,one_minus_roc_auc,brier} "
)
COMPARED = (
    ROWS
    + "rows.{seen,seen_by_challenger,seen_by_champion} data.{name,digest,part} seed confidence "
    + (
        "faster overall.{change,change_interval} {challenger,champion}.{model,units.*,"
        + SPEED
        + "} "
    )
    + "targets.*.{metric,unit,n,compounds,challenger,champion,difference,interval,too_few} "
    + "targets.*.{change,change_interval} targets.*.scores.{challenger,champion}."
    + METRICS
)
DECISION = "version time action previous reason "
EVIDENCE = "evidence.{molstride,policy.margin,policy.tolerance} "
VERSIONS = (
    "name aliases.{production,latest} versions[].{version,time,sha256,format,file_bytes,source}"
)


def under(prefix, text):
    return " ".join(prefix + path for path in listed(text)) + " "


PROMOTED = DECISION + EVIDENCE + "name production promoted dry_run "
JUDGED = under("evidence.comparison.", COMPARED)
# In the order in which they are run.
JSON = {
    "check data.csv --target all --log amount": ROWS
    + SPLIT
    + """data.name detected.{format,encoding,separator,header,structure} extras repeats notes
        targets.*.{task,unit,transform,n,bounds,missing,min,max,mean}
        rejected[].{line,text,reason} conflicts[].{target,lines,labels}""",
    "train data.csv --target all --log amount --out run --folds 2 --config small.yaml": ROWS
    + SPLIT
    + "format_version run units.* training.{epochs,steps,best_epoch,stopped_early,seconds} "
    + ("members[].{name,count,weight.*} folds.{mean,std}.*.{" + FIGURES + "} ")
    + ("{val,test,mean_predictor,members[].val,folds.pooled,folds.each[]}.*." + METRICS),
    "evaluate run": ROWS
    + ("data.{name,part} units.* seen.{train,val} {test,mean_predictor}.*." + METRICS),
    "report run": "run output written",
    "prune run -o pruned": COMPRESSED,
    "quantize run -o small": COMPRESSED,
    "optimize run -o fast --finetune-epochs 0": COMPRESSED
    + """tolerance chosen variants[].{name,runtime,int8,hidden_dim,num_layers}
        variants[].{change,within_tolerance,molecules_per_s,weight_bytes}""",
    "compare small run": COMPARED,
    "promote run --name m": PROMOTED + "evidence.scores.*." + METRICS,
    "promote small --name m --tolerance 0.5": PROMOTED + JUDGED,
    "registry show --version 2": VERSIONS + " " + under("history[].", DECISION + EVIDENCE + JUDGED),
    "registry list": under("models[].", VERSIONS),
    "registry rollback": DECISION + "name production evidence",
}
BY_TARGET = ("targets", "units", "weight", "val", "test", "mean_predictor", "mean", "std", "pooled")
COLUMNS = {
    "history.csv": "epoch step train_loss val_{loss,mse,rmse,mae,r2} learning_rate seconds",
    "splits.csv": "line text split",
    "rejected.csv": "line text reason",
    "test_predictions.csv": "line text y y_pred",
}
RUN_FILES = """model.safetensors state.safetensors config.yaml metrics.json profile.json report.html
    {best,final}_model.pt"""


def test_the_exported_names():
    functions = {line.partition("(")[0]: line for line in listed(FUNCTIONS)}
    assert set(molstride.__all__) == set(dir(molstride)) == {*functions, "MolstrideError"}
    assert {name: name + signature(getattr(molstride, name)) for name in functions} == functions
    assert issubclass(molstride.MolstrideError, ValueError) and molstride.__version__


def test_what_the_functions_hand_out(toy_csv, tmp_path):
    dataset, contexts = molstride.load_dataset(toy_csv, limit=60), {}
    settings = {"training.model_dir": tmp_path, "training.epochs": 1, "kernel.enable": False}
    run = molstride.train(settings, [lambda ctx, at: contexts.update({at: ctx})], dataset=dataset)
    model, loader = molstride.load_model(run), dataset.loader()
    objects = {"run": run, "model": model, "target": model.targets[0], "dataset": dataset}
    objects |= {"batch": next(iter(loader)), "ctx": contexts[TrainingStage.AFTER_BATCH]}
    objects["shape"] = Shape(atom_features=1, extras=0, per_atom=())
    for kind, members in OBJECTS.items():
        for member in listed(members):
            name, is_method, _ = member.partition("(")
            value = getattr(objects[kind], name)
            assert not is_method or name + signature(value) == member

    assert list(model.predict_table(["CCO"], interval=0.5, explain=True)) == [
        *("smiles", "y_pred", "y_lo", "y_hi", "y_atoms", "pred_status")
    ]
    network = molstride.GraphNeuralNetwork()
    assert set(molstride.evaluate_with_metrics(network, loader, "cpu")) == listed("mse rmse mae r2")
    assert set(molstride.apply_unstructured_pruning(network, 0.5)) == listed(
        "modules_pruned global_sparsity zero_elems total_elems"
    )
    assert set(molstride.measure_inference_latency(network, loader, "cpu", timed_batches=1)) == (
        listed("ms_per_batch batches p{50,90,95,99}_ms")
    )


def test_the_commands_and_their_flags(cli):
    def commands(group, prefix=""):
        for name, command in group.commands.items():
            if hasattr(command, "commands"):
                yield from commands(command, f"{name} ")
            else:
                yield prefix + name, command

    def flags(command):
        return {
            f"{flag}={option.default}" if option.default and not option.required else flag
            for option in command.params
            for flag in (*option.opts, *option.secondary_opts)
            if flag.startswith("-")
        }

    found = {name: flags(command) for name, command in commands(typer.main.get_command(app))}
    assert found == {name: listed(f"{text} --threads") for name, text in COMMANDS.items()}
    for name, arguments in ARGUMENTS.items():
        usage, _, described = cli(*name.split(), "--help").out.partition("\n\n")
        assert "<list" not in described.partition("Options:")[0]
        assert usage.split() == f"Usage: molstride {name} [OPTIONS] {arguments}".split()


def test_the_configuration():
    assert set(keys()) == listed(KEYS)
    for key, value in (setting.split("=") for setting in listed(DEFAULTS)):
        assert str(attrgetter(key)(as_config({}))) == value
    for key, value in (setting.split("=") for setting in listed(CHOICES)):
        assert attrgetter(key)(as_config({key: value})) == value
    assert all(map(parse_method, listed(SPLITS)))
    assert set(get_args(Readout)) == listed(READOUTS) and set(quantizing.SCHEMES) == listed(SCHEMES)
    for name, own in NETWORKS.items():
        assert set(find_network(name).complete({})) == listed(own)
    for preset in listed(PRESETS):
        assert as_config({"preset": preset}).model.name in NETWORKS
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    assert set(re.findall(r'environ\.get\("(MOLSTRIDE_\w+)', source)) == listed(VARIABLES)


def test_what_each_command_prints_as_json(cli, toy_csv, monkeypatch):
    data = pd.read_csv(toy_csv).assign(amount=lambda t: 2**t.y, active=lambda t: 1 * (t.y > 0))
    bad, repeat = data[:1].assign(smiles="C1CC"), data[:1].assign(y=9)
    pd.concat([data, bad, repeat]).to_csv("data.csv", index=False)
    Path("small.yaml").write_text(
        "{training: {epochs: 1, threads: 1}, model.num_layers: 1, kernel.enable: false}"
    )
    monkeypatch.setenv("MOLSTRIDE_REGISTRY", "models")
    # An export takes seconds, and adds no field.
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    manual = (ROOT / "docs" / "json.md").read_text("utf-8")
    for command, expected in JSON.items():
        printed = cli(*command.split(), "--json").json
        free = (*BY_TARGET, "each[]", *["scores"] * ("scores" in printed.get("evidence", ())))
        assert surface.fields(printed, free) == listed(expected), command
        assert [key for key in printed if f"`{key}" not in manual] == [], command

    grid = [
        "train",
        "data.csv",
        "--target",
        "y",
        "--config",
        "small.yaml",
        "--multirun",
        "seed=1,2",
        "--json",
    ]
    assert [run["overrides"] for run in cli(*grid).json["runs"]] == [["seed=1"], ["seed=2"]]
    assert surface.fields(cli(*grid, "--cfg").json["runs"][0]) >= listed(KEYS)
    assert set(pd.read_csv("run/fold_predictions.csv")) == listed(
        "line text fold {y,amount,active}{,_pred}"
    )
    assert set(pd.read_csv("run/history.csv")) > listed("val_{y_mae,active_roc_auc}")


@pytest.mark.parametrize("name", COLUMNS)
def test_a_runs_files(toy_run, name):
    assert {path.name for path in toy_run.folder.iterdir()} == {*listed(RUN_FILES), *COLUMNS}
    assert set(pd.read_csv(toy_run.folder / name)) == listed(COLUMNS[name])
