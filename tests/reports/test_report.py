import base64
import csv
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from rdkit import Chem
from sklearn.metrics import roc_auc_score, root_mean_squared_error

import molstride
from molstride.data.drawing import draw_molecule
from molstride.io import remote
from molstride.reports import page
from molstride.reports.finished import Predictions
from molstride.reports.pictures import Scored, calibration_curve, roc_curve
from molstride.targets import Target
from tests.fixtures.make_run import STORED

QUICK = ("--epochs", 2, "model.hidden_dim=8", "model.num_layers=1", "--threads", 1)
ALONE = (*QUICK, "kernel.enable=false")
MARKUP = "=</pre><img src=x onerror=\"alert('1')\">{{ 7 * 7 }}&amp;"


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(STORED / "finished", tmp_path / "run"))


def drawings(path):
    found = re.findall(r'base64,(.*?)"', Path(path).read_text(encoding="utf-8"))
    return [base64.b64decode(image).decode() for image in found]


def test_a_run_shows_its_figures_and_its_worst_molecules(browser, toy_run):
    shown = browser.open(toy_run.folder / "report.html")
    rows = pd.read_csv(toy_run.folder / "test_predictions.csv")
    mean = molstride.load_model(toy_run)._predictor.manifest.label_means[0]
    expected = [root_mean_squared_error(rows.y, p) for p in (rows.y_pred, [mean] * len(rows))]
    name, labels, *errors = shown.texts("#metrics td")
    assert (name, int(labels)) == ("y", len(rows))
    assert list(map(float, errors[:2])) == pytest.approx(expected, rel=0.005)

    worst = rows.loc[(rows.y - rows.y_pred).abs().nlargest(8).index]
    assert shown.texts(".molecules code") == worst.text.tolist()
    assert f"line {worst.line.iloc[0]}\n" in shown.texts(".molecules figcaption")[0]
    assert drawings(toy_run.folder / "report.html") == list(map(draw_molecule, worst.text))
    assert shown.evaluate("[...document.images].every(image => image.naturalWidth == 270)")
    assert shown.find(".target .dots")[0].get_dom_attribute("d").count("M") == len(rows)
    assert {"training", "backward"} <= set(shown.texts("#time .bars span"))


def test_a_stored_run_with_a_logarithm_a_class_and_members(cli, browser, stored):
    assert cli("report", "run").out == f"{Path('run/report.html')}\n"
    shown = browser.open(stored / "report.html", dark=True, width=380)
    assert {"ROC curve", "Calibration", "The worst predictions, by ratio (nM)"} <= {
        *shown.texts("h3")
    }
    assert "log10 of measured (nM)" in shown.texts("svg text")
    # 9 nM as 10.1 is worse than 129 nM as 131.5.
    assert shown.texts(".regression code") == ["CCCN", "CCCCCC", "CCCCCCCN"]
    cells = shown.evaluate("[...document.querySelectorAll('#members td')].map(c => c.textContent)")
    assert cells[1:7] == ["log10 RMSE", "0.0968", "0.500", "0.0113", "0.500", "0.0534"]


def test_users_text_stays_text_and_the_command_repeats_the_run(cli, browser, toy_csv):
    rows = [line.split(",") for line in toy_csv.read_text().splitlines()[1::4]]
    with open("<b>.csv" if sys.platform != "win32" else "b.csv", "w", newline="") as file:
        table = [(MARKUP, *row) for row in [*rows, (MARKUP, 1), ("C" * 200_000, 1)]]
        csv.writer(file).writerows([("id", "smiles", MARKUP), *table])
    out = "it's $(touch x) & `y`; z"
    options = ("--target", MARKUP, "--unit", "<i>", "--out", out, "--folds", 2, "--json")
    first = cli("train", file.name, *options, *ALONE).json
    shown = browser.open(Path(out, "report.html"))
    assert not shown.find("img:not([src^='data:']), i:not([class]), script, h1 b")
    assert shown.driver.title == f"{MARKUP} from {file.name}"
    assert {*shown.texts(".id, summary h2, #rejected tr:first-child td:nth-child(2)")} == {MARKUP}
    assert shown.find(".target .lines") and Path(out, "report.html").stat().st_size < 200_000
    mean = float(shown.texts("#folds td")[2])
    assert mean == pytest.approx(first["folds"]["mean"][MARKUP]["rmse"], rel=0.005)

    command = shown.texts("#command")[0]
    words = shlex.split(command)
    if shutil.which("sh"):
        echo = ["sh", "-c", f"printf '%s\\n' {command}"]
        assert subprocess.check_output(echo, text=True).splitlines() == words
    again = cli(*words[1:], "--json").json
    assert again["run"] == f"{out}-again" and again["test"] == first["test"]


def test_a_title_is_not_taken_for_the_structure(cli, toy_csv):
    with Chem.SDWriter("in.sdf") as file:
        for line in toy_csv.read_text().splitlines()[1::8]:
            mol = Chem.MolFromSmiles(line.split(",")[0])
            mol.SetProp("_Name", "CO")
            mol.SetProp("y", line.split(",")[1])
            file.write(mol)
    cli("train", "in.sdf", "--target", "y", "--out", "a", *ALONE)
    rows = pd.read_csv("a/test_predictions.csv")
    assert (
        cli("predict", "a", "--smiles", *rows.smiles).rows[0]["y_pred"][:5]
        == str(rows.y_pred[0])[:5]
    )
    assert {*drawings("a/report.html")} == {*map(draw_molecule, rows.smiles)}


def test_data_from_python_is_not_called_qm9(toy_csv, tmp_path):
    settings = {"training.model_dir": tmp_path, "training.epochs": 1, "kernel.enable": False}
    molstride.train(settings | {"model.hidden_dim": 8}, dataset=pd.read_csv(toy_csv)[::8])
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<title>y</title>" in text and "molstride train DATA --config" in text


def test_a_failure_to_make_it_does_not_cost_the_run(cli, toy_csv, monkeypatch):
    monkeypatch.setattr(page, "render", lambda *values, **named: 1 / 0)
    result = cli("train", toy_csv, "--out", "a", "data.limit=60", "--json", *ALONE)
    assert "has no report.html" in result.err and not Path("a/report.html").exists()
    assert cli("evaluate", "a", "--json").json["test"] == result.json["test"]


def test_nothing_is_overwritten_without_force(cli, stored):
    (stored / "report.html").write_text("mine")
    assert cli("report", "run", "--json").json["written"] is False
    assert "--force" in cli("report", "run", "-o", "run/report.html", status=2).err
    assert ".html" in cli("report", "run", "-o", "run/metrics.json", "--force", status=2).err
    assert (stored / "report.html").read_text() == "mine"
    assert cli("report", "run", "--force", "--json").json["written"] is True
    assert len(drawings(stored / "report.html")) == 6


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("metrics.json", None, "not the folder of a finished run"),
        ("metrics.json", lambda text: text.replace('version": 1', 'version": 2'), "Upgrade"),
        ("metrics.json", lambda text: text.replace("polar", "other"), "do not fit together"),
        ("history.csv", None, "Cannot read"),
        ("profile.json", lambda text: text[:50], "damaged"),
        ("profile.json", lambda text: text.replace('version": 1', 'version": 2'), "Upgrade"),
        ("test_predictions.csv", lambda text: text[:-20], "damaged"),
        ("test_predictions.csv", lambda text: text[: text.index("\n24,")], "damaged"),
        ("test_predictions.csv", lambda text: text.replace("amount", "mass"), "damaged"),
    ],
)
def test_a_folder_that_is_not_whole_is_refused(cli, stored, name, change, message):
    text = (stored / name).read_text()
    (stored / name).write_text(change(text)) if change else (stored / name).unlink()
    assert message in cli("report", "run", status=2).err
    assert not (stored / "report.html").exists()


def test_a_run_by_url_keeps_no_secret(cli, stored, s3_url):
    settings = (stored / "config.yaml").read_text()
    signed = "https://me:hunter2@127.0.0.1/a.csv?signature=hunter2"
    (stored / "config.yaml").write_text(settings.replace("chains.csv", signed))
    for path in stored.iterdir():
        remote.upload(path, f"{s3_url}/reported/{path.name}")
    assert cli("report", f"{s3_url}/reported/").out == "report.html\n"
    text = Path("report.html").read_text(encoding="utf-8")
    assert "https://127.0.0.1/a.csv\n" in text and "hunter2" not in text
    assert "--force" in cli("report", f"{s3_url}/reported", status=2).err
    assert "finished run" in cli("report", f"{s3_url}/none", "-o", "b.html", status=2).err


def test_many_targets_and_rows_make_a_small_page(cli, toy_csv):
    data, generator = pd.read_csv(toy_csv)[::6], np.random.default_rng(0)
    for number in range(25):
        data[f"t{number}"] = generator.normal(size=len(data))
    data.to_csv("many.csv", index=False)
    metrics = cli("train", "many.csv", "--target", "all", "--out", "a", "--json", *ALONE).json
    rows = pd.read_csv("a/test_predictions.csv").sample(3000, replace=True, random_state=0)
    rows.iloc[:, 2:] = generator.normal(size=(3000, 52))
    rows.to_csv("a/test_predictions.csv", index=False)
    metrics["split"]["test"] = 3000
    Path("a/metrics.json").write_text(json.dumps(metrics))
    cli("report", "a", "--force")
    text = Path("a/report.html").read_text(encoding="utf-8")
    assert len(text) < 1_500_000 and "<td>t24</td>" in text and "The other 2 target" in text
    assert text.count("A random 400 of 3,000 labels") == 24


def test_a_bound_is_wrong_only_on_its_wrong_side():
    values, relations = [10, 10, 10, 10, np.nan, -10234.56], [1, 1, -1, 0, 0, 0]
    predicted = [99, 7, 14, 11, 50, -10234.06]
    which = {"text": ("C",) * 6, "line": tuple("abcdef")}
    test = Predictions(which, *(np.array([each]) for each in (values, relations, predicted)))
    scored = Scored(test, 0, Target("y"))
    assert [(m.line, m.measured, m.predicted) for m in scored.worst(8)] == [
        *(("c", "< 10.0", "14.0"), ("b", "> 10.0", "7.00"), ("d", "10.0", "11.0")),
        ("f", "-10,234.6", "-10,234.1"),
    ]
    dots = re.findall(r'dots c\d" d="(.*?)"><title>(.*?)<', scored.charts(100)[0].markup)
    assert [(name, path.count("M")) for path, name in dots] == [
        *(("exact", 2), ("measured below this", 1), ("measured above this", 2))
    ]


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 10)), min_size=2, max_size=90))
def test_the_curves_agree_with_their_metrics(pairs):
    labels, scores = np.array(pairs, float).T
    assume(0 < labels.sum() < len(labels))
    false, true = roc_curve(labels, scores / 10)
    assert np.trapezoid(true, false) == pytest.approx(roc_auc_score(labels, scores))
    said, found = calibration_curve(scores / 10, scores / 10)
    assert said == pytest.approx(found) and said == sorted(set(said))


def test_calibration_by_hand():
    labels, scores = np.repeat([0, 1, 0, 1], [12, 3, 5, 10]), np.repeat([0.1, 0.9], 15)
    assert np.array(calibration_curve(labels, scores)) == pytest.approx(
        np.array([[0.1, 0.9], [0.2, 2 / 3]])
    )
