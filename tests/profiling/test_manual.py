import json
import re
from pathlib import Path

import pytest
import torch

from molstride import profiling

DOCS = Path(__file__).parents[2] / "docs"
TOOLKIT = (DOCS / "profiling.md").read_text(encoding="utf-8")
SCRIPTS = (DOCS / "profile-scripts.md").read_text(encoding="utf-8")


def examples(page):
    return re.findall(r"```python\n(.*?)```", page, re.DOTALL)


def unnamed(keys, text):
    return [key for key in keys if f"`{key}`" not in text]


@pytest.mark.filterwarnings("ignore")
def test_the_toolkits_examples_run_and_its_page_names_every_key(tmp_path, monkeypatch, capsys):
    pytest.importorskip("lightning")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "manual"}
    for example in examples(TOOLKIT):
        exec(example, names)
    out = capsys.readouterr().out
    for shown in ("unattributed", "make data: ", "(n=20)", "Trace written", "aten::pdist", " MB "):
        assert shown in out
    assert unnamed([*names["profiler"].report(), *type(names["hook"]).model_fields], TOOLKIT) == []


def test_every_exported_name_is_in_the_manual():
    assert [name for name in dir(profiling) if not re.search(f"`{name}[`(]", TOOLKIT)] == []


def test_the_python_examples_for_scripts_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"train": torch.utils.data.DataLoader(range(6), batch_size=2)}
    for example in examples(SCRIPTS):
        exec(example, names)
    assert json.loads((names["result"].folder / "profile.json").read_text())["steps"] == 48
    assert sorted(batch.tolist() for batch in names["train"]) == [[0, 1], [2, 3], [4, 5]]


def test_the_commands_run_and_their_page_names_every_key(manual_commands):
    folder, (before, after, diff, diff_json) = manual_commands
    assert "22 training steps" in before.stderr and "waits for its data" in before.stderr
    assert "collate_fn" in (folder / "before" / "report.html").read_text(encoding="utf-8")
    report, compared = json.loads(after.stdout), json.loads(diff_json.stdout)
    assert (report["steps"], report["run"]["command"]) == (20, ["train.py", "--cached"])
    assert "less time" in diff.stdout and compared["phases"]["data"]["verdict"] == "faster"
    assert unnamed([*report, *compared, *compared["step"]], TOOLKIT + SCRIPTS) == []
