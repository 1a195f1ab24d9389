import json
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from molstride.errors import MolstrideError
from molstride.profiling.diff import diff_profiles
from molstride.profiling.page import render_page
from molstride.profiling.stored import load_profile
from tests.profiling.scripted import Layer, Net, loader, train

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests" / "fixtures" / "script_profile_v1.json"
RUN = ROOT / "tests" / "fixtures" / "run_v1" / "finished"
MARKUP = "</summary><img src=x onerror=alert(1)>{{7*7}}"


@pytest.fixture
def clock(clocks):
    return clocks[0]()


def verdicts(rows):
    return {name: row["verdict"] for name, row in rows.items() if row["verdict"] != "noise"}


def test_diff_names_the_phase_and_the_module_and_gates(cli, clock, tmp_path):
    (tmp_path / "new").mkdir()
    Path("old.json").write_text(json.dumps(train(clock)))
    Path("new/profile.json").write_text(json.dumps(train(clock, Net(clock, ms=(1, 2, 4, 0.4)))))
    result = cli("profile", "diff", "old.json", "new", "--json").json
    assert result["step"]["change"] == pytest.approx(4.2 / 21)
    assert verdicts(result["phases"]) == {"forward": "slower", "backward": "slower"}
    assert verdicts(result["modules"]) == {"rest.1": "slower", "rest.2": "new"}
    out = cli("profile", "diff", "old.json", "new", "--fail-above", 0.1, status=3).out
    assert "20.0% more time" in out and "limit of 10%" in out and "rest.1" in out
    cli("profile", "diff", "old.json", "new", "--fail-above", 0.25)
    assert "less time" in cli("profile", "diff", "new", "old.json", "--fail-above", 0).out


def test_noise_is_seldom_called_a_change_and_a_change_is_found_in_it(clock):
    base, draws = train(clock), random.Random(0)

    def noisy(factor):
        """Steps that vary by a fifth, in spells of five."""
        spells = [draws.gauss(20 * factor, 4) for _ in range(20)]
        series = {"steps": [1] * 100, "ms": {"forward": [ms for ms in spells for _ in range(5)]}}
        return base | {"steps": 100, "avg_step_ms": sum(spells) / 20, "series": series}

    def failures(factor):
        return sum(diff_profiles(noisy(1), noisy(factor), 0)["failed"] for _ in range(200))

    assert failures(1) <= 10 and failures(1.3) >= 190


@given(st.floats(0.2, 5))
def test_the_change_is_the_ratio_of_the_steps(factor):
    before = load_profile(STORED.with_name("step_report_v1.json"))
    result = diff_profiles(before, before | {"avg_step_ms": before["avg_step_ms"] * factor}, 0.5)
    assert result["step"]["change"] == pytest.approx(factor - 1, abs=1e-9)
    assert result["failed"] == (result["step"]["change"] > 0.5)


def test_diff_takes_a_training_run_and_a_step_profilers_report(cli):
    same = cli("profile", "diff", RUN, RUN / "profile.json", "--fail-above", 0, "--json").json
    loss = json.loads((RUN / "profile.json").read_text())["phases"]["loss"]["avg_ms"]
    assert verdicts(same["phases"]) == {} and same["phases"]["loss"]["after_ms"] == loss
    assert "gone" in cli("profile", "diff", RUN, STORED).out
    mixed = cli("profile", "diff", STORED.with_name("step_report_v1.json"), STORED, "--json").json
    assert verdicts(mixed["modules"])["(Sequential)"] == mixed["phases"]["opt"]["verdict"] == "new"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"steps": 0}, "no timed step"),
        ({"avg_step_ms": float("nan")}, "damaged"),
        ({"phases": []}, "damaged"),
        ({"per_layer": [{"layer": "a"}]}, "damaged"),
    ],
)
def test_diff_refuses_what_it_cannot_compare(cli, change, message):
    Path("bad.json").write_text(json.dumps(load_profile(STORED) | change))
    assert message in cli("profile", "diff", STORED, "bad.json", status=2).err


@pytest.mark.parametrize("value", [None, "text", -1, 0, 2.5, 1e308, 10**400, [], {}])
def test_any_damaged_value_is_refused_or_harmless(tmp_path, value):
    def damaged(node):
        yield value
        if isinstance(node, dict):
            yield from (node | {key: bad} for key in node for bad in damaged(node[key]))
        elif isinstance(node, list) and node:
            yield from ([bad, *node[1:]] for bad in damaged(node[0]))

    good, refused = load_profile(STORED), 0
    for report in damaged(good):
        (tmp_path / "profile.json").write_text(json.dumps(report))
        try:
            bad = load_profile(tmp_path)
        except MolstrideError:
            refused += 1
            continue
        json.dumps([diff_profiles(good, bad, 0), diff_profiles(bad, good, 0)], allow_nan=False)
    assert refused >= 5


def test_a_short_run_has_students_wider_interval(clock):
    steps = {"steps": [1] * 3, "ms": {"forward": [9.0, 10.0, 11.0]}}
    report = train(clock) | {"steps": 3, "avg_step_ms": 10.0, "series": steps}
    noise = diff_profiles(report, report)["step"]["noise_ms"]
    assert noise == pytest.approx(4.303 * (2 / 3) ** 0.5, rel=0.01)


def test_so_has_a_module_that_was_sampled_in_few_steps(clock):
    report = train(clock)
    module = report["per_layer"][0] | {"std_ms": 3.0}
    report |= {"per_layer": [module], "sampling": report["sampling"] | {"steps": 6}}
    noise = diff_profiles(report, report)["modules"][module["layer"]]["noise_ms"]
    assert noise == pytest.approx(2.571 * (2 * 3**2 / 6) ** 0.5, rel=0.01)


def test_diff_refuses_other_files_and_limits(cli):
    assert "Cannot read" in cli("profile", "diff", STORED, ".", status=2).err
    assert "not a profile" in cli("profile", "diff", STORED, RUN / "metrics.json", status=2).err
    assert "0.1" in cli("profile", "diff", STORED, STORED, "--fail-above", "nan", status=2).err


@pytest.mark.parametrize(("dark", "width"), [(False, 1100), (True, 400)])
def test_the_page_in_a_browser(browser, clock, tmp_path, dark, width):
    model = Net(clock, ms=(1, 0.5, 0.5))
    model.rest.add_module(MARKUP, Layer(clock, 20, 40))
    model.rest.append(nn.Sequential(Layer(clock, 1, 2)))
    report = train(clock, model, loader(clock, 22, ms=30))
    report["run"]["command"] = [MARKUP]
    (tmp_path / "report.html").write_text(render_page(report), encoding="utf-8")
    page = browser.open(tmp_path / "report.html", dark, width)

    assert not page.find("img, script") and MARKUP in page.texts("header code")[0]
    first, second = page.texts(".finding h3")
    assert MARKUP in first and "60%" in first and "waits for its data" in second
    assert page.texts("#phases .bars span")[:2] == ["data", "30.0% · 30.0 ms"]
    assert page.find("#course .lines")[0].get_dom_attribute("d").count(",") == 20

    def rows():
        return [text.split("\n")[:3] for text in page.texts(".tree .row")[1:] if text]

    if not dark:
        assert rows()[0] == ["(Net)", "23.000", "46.000"] and len(rows()) == 7
        assert [f"{MARKUP} Layer", "20.000", "40.000"] in rows()
        page.find("summary")[-1].click()
        assert rows()[-1] == ["0 Layer", "1.000", "2.000"] and len(rows()) == 8
