"""Profiles that the first release wrote. The files are never remade: a new version gets its own."""

import json
import statistics
from pathlib import Path

import pytest

from molstride.profiling.findings import findings_for
from molstride.profiling.page import phase_bars, render_page
from molstride.profiling.stored import load_profile
from molstride.profiling.summary import format_summary

FIXTURES = Path(__file__).parents[1] / "fixtures"
# Milliseconds a step: in all, of `forward`, and of one module.
KINDS = {
    "step_report_v1.json": (10, 6, {"2": 6}),
    "script_profile_v1.json": (25.064423, 0.626205, {"0": 0.320488}),
    "training_profile_v1.json": (14.790364, 5.065377, {"embedding": 0.198793}),
}
RUN = "run_v1/finished/profile.json"


@pytest.mark.parametrize("name", KINDS)
def test_each_kind_gives_its_numbers(cli, name):
    step, forward, modules = KINDS[name]
    result = cli("profile", "diff", FIXTURES / name, FIXTURES / name, "--json").json
    assert (result["step"]["before_ms"], result["step"]["verdict"]) == (step, "noise")
    assert result["phases"]["forward"]["before_ms"] == forward
    assert sum(row["before_ms"] for row in result["phases"].values()) == pytest.approx(step)
    for module, ms in modules.items():
        assert result["modules"][module]["before_ms"] == pytest.approx(ms, abs=1e-6)


def test_a_run_folder_gives_the_numbers_in_its_file(cli):
    stored = json.loads((FIXTURES / RUN).read_text())
    result = cli("profile", "diff", (FIXTURES / RUN).parent, FIXTURES / RUN, "--json").json
    assert result["step"]["before_ms"] == pytest.approx(stored["total_ms"] / stored["steps"])
    assert {name: row["before_ms"] for name, row in result["phases"].items()} == {
        name: pytest.approx(phase["total_ms"] / stored["steps"], abs=1e-6)
        for name, phase in stored["phases"].items()
    }
    assert f"{stored['phases']['forward']['pct']:.1f}%" in phase_bars(stored)


def test_a_scripts_profile_gives_its_findings_summary_and_page():
    stored = load_profile(FIXTURES / "script_profile_v1.json")
    assert [(f["kind"], f["gain"]) for f in findings_for(stored)] == [("starved_loader", 0.9147)]
    assert statistics.mean(stored["series"]["ms"]["data"]) == pytest.approx(22.9261, abs=1e-4)
    summary, page = format_summary(stored, Path()), render_page(stored)
    assert "12 training steps of 25.06 ms, 1,277 samples a second, peak memory 303 MB" in summary
    assert "91.5% · 22.9 ms" in page and "97% of that is collate_fn" in page


@pytest.mark.parametrize("name", [*KINDS, RUN])
def test_a_newer_version_is_refused_whatever_it_holds(cli, name):
    stored = json.loads((FIXTURES / name).read_text())
    assert stored["format_version"] == 1
    Path("new.json").write_text(json.dumps(stored | {"format_version": 2, "steps": "renamed"}))
    error = " ".join(cli("profile", "diff", FIXTURES / name, "new.json", status=2).err.split())
    assert "format version 2" in error and "Upgrade molstride" in error
