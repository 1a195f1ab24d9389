"""The manual's examples, links and lists. The profiler's pages are in profiling/test_manual.py."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import molstride
from molstride.config.compose import keys
from molstride.io import remote
from tests.cloud import BUCKET
from tests.samples import write_samples

ROOT = Path(__file__).resolve().parents[1]
PAGES = {page.stem: page for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
# `train` is given these as well, and is otherwise run as the page has it.
BRIEFLY = ("training.epochs=1", "data.limit=300", "training.threads=1", "kernel.enable=false")
# What an example takes for granted, unless it makes that itself.
GIVEN = {"runs/solubility": "run", "fast.onnx": "onnx", "model.onnx": "onnx"}
SCRIPT = "import torch\nfor _ in range(9): torch.nn.Linear(1, 1)(torch.ones(1)).backward()\n"


def text(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text(page), re.DOTALL)


def commands(page):
    """Whole scripts have tests of their own, and CI is the test of `make` and `pip`."""
    lines = "".join(b for b in blocks(page, "sh") if not b.startswith("#!")).splitlines()
    return [line for line in lines if not line.startswith(("make ", "pip "))]


def in_a_shell(script, **variables):
    own = 'molstride() { "$PYTHON" -m molstride "$@"; }\nset -e -o pipefail\n'
    environment = os.environ | variables | {"PYTHON": sys.executable}
    subprocess.run(["bash", "-c", own + script], env=environment, check=True)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    write_samples(folder)
    (folder / "train.py").write_text(SCRIPT)
    training = {"data_path": folder / "solubility.csv", "model_dir": folder / "run", "epochs": 2}
    small = {"model.hidden_dim": 8, "model.num_layers": 1, "kernel.enable": False}
    molstride.train({"training": training, **small})
    shutil.copy(ROOT / "tests/fixtures/int8_v1.onnx", folder / "onnx")
    return folder


def prepare(page, samples):
    shutil.copytree(samples, ".", dirs_exist_ok=True)
    Path("runs").mkdir()
    for name, sample in GIVEN.items():
        if not re.search(f"(-o|--out) {name}", "\n".join(commands(page))):
            (shutil.copytree if sample == "run" else shutil.copy)(sample, name)


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p) and p != "profile-scripts"])
def test_the_commands_run(page, cli, samples, monkeypatch, request):
    prepare(page, samples)
    if page == "walkthrough":
        shutil.copy(request.getfixturevalue("shared") / "data/published/delaney-processed.csv", ".")
    for line in commands(page):
        program, *arguments = shlex.split(line, comments=True)
        if program == "export":
            monkeypatch.setenv(*arguments[0].split("="))
        elif "|" in arguments:
            in_a_shell(line)
        else:
            assert program == "molstride"
            cli(*arguments, *BRIEFLY * (arguments[0] == "train"))
        for flag in {"-o", "--out", ">"} & set(arguments):
            assert Path(arguments[arguments.index(flag) + 1]).exists()


def test_the_commands_for_buckets_run_against_local_servers(cli, samples, s3_url, gcs_url):
    content = (samples / "solubility.csv").read_bytes()
    for url in (f"{s3_url}/data/logs.csv", f"{gcs_url}/data/logs.csv", f"{gcs_url}/library.csv"):
        storage, path = remote.filesystem(url)
        storage.pipe_file(path, content)
    for line in "".join(blocks("storage", "console")).splitlines():
        arguments = shlex.split(re.sub(r"\b(lab|screens)\b", BUCKET, line))[2:]
        cli(*arguments, *BRIEFLY * (arguments[0] == "train"))
    assert set(pd.read_csv("predictions.csv").pred_status.str[:2]) <= {"ok", "wa"}
    assert remote.exists(f"{gcs_url}/models/first/metrics.json")


@pytest.mark.parametrize("page", ["python", "models", "compression"])
def test_the_python_examples_run(page, cli):
    examples = blocks(page, "python")
    assert examples
    exec("\n".join(examples), {"__name__": "__main__"})


def test_the_shards_of_the_job_array_join_into_the_library(cli, samples):
    prepare("screening", samples)
    [job] = [block for block in blocks("screening", "sh") if block.startswith("#!")]
    in_a_shell(job.replace("/100", "/3"), SLURM_ARRAY_TASK_ID="0")
    for task in (1, 2):
        shard = "--shard", f"{task}/3", "-o", f"scored/{task}.parquet"
        cli("predict", "model.onnx", "library.smi.gz", *shard)
    names = {}
    exec(blocks("screening", "python")[0].replace("100", "3"), names)
    assert names["scored"].iloc[:, 0].tolist() == pd.read_csv("library.csv").smiles.tolist()


def test_a_network_a_format_and_a_tracker_each_take_a_file_and_a_line(toy_csv, tmp_path):
    package = shutil.copytree(Path(molstride.__file__).parent, tmp_path / "molstride")
    edits = re.findall(
        r"(?:In|At the end of) (?:`(\w+)` of )?`(\S+\.py)`:\n\n```\w+\n(.*?)```",
        text("contributing"),
        re.DOTALL,
    )
    assert [code.count("\n") == 1 for _, _, code in edits] == [False, True] * 3
    for collection, name, code in edits:
        old = (package / name).read_text("utf-8") if (package / name).exists() else ""
        new = re.sub(rf"(?m)^{collection} = [(\[]\n", rf"\g<0>{code}", old)
        (package / name).write_text(new if collection else old + code, "utf-8")

    pd.read_csv(toy_csv).to_json(tmp_path / "toy.jsonl", orient="records", lines=True)
    command = ["train", "toy.jsonl", "model=mean", "model.hidden_dim=4"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "molstride", *command, *BRIEFLY, "--json"],
        cwd=tmp_path,
        env=os.environ | {"FIGURES_FILE": "figures"},
    )
    metrics = json.loads(printed)
    assert (metrics["members"][0]["name"], metrics["rows"]["used"]) == ("mean", 300)
    first, last = map(json.loads, (tmp_path / "figures").read_text().splitlines())
    assert (first["epoch"], last["test/mae"]) == (1, metrics["test"]["y"]["mae"])


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", text(page), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_key_and_name_is_in_the_manual():
    manual = "".join(map(text, PAGES))
    assert [k for k in keys() if k not in manual and f"`.{k.split('.')[-1]}`" not in manual] == []
    assert [name for name in dir(molstride) if not re.search(f"[`.]{name}[`(]", manual)] == []
