"""Measurements in a study of one's own: taking, resuming, checking and rerunning them."""

import json
import math
import shutil
from pathlib import Path
from statistics import fmean

import pytest
from conftest import tiny

from groklab import InputError
from groklab.cli import run_study
from groklab.report.findings import Findings
from groklab.report.fragility import threshold
from groklab.study import Condition, Measurement, ResultSet, Runs, Section, Settings, Study

SHIFT = 0  # what `third` gets wrong


def third(seed, times=1, task=""):
    if times < 0:
        raise ValueError("too few")
    return {"value": times * seed / 3 + SHIFT, "letters": len(task), "never": math.inf}


ONCE = Measurement("once", third, {"task": "dihedral:48"}, range(4))
TWICE = Measurement("twice", third, {"times": 2}, [1])
SECTION = Section("thirds", "How large?", [], measurements=[ONCE, TWICE])
findings = Findings(SECTION)


@findings.hypothesis("S1", "They are small.")
def are_small(runs):
    """Their mean is below 0.65."""
    mean = fmean(runs.values(ONCE, "value"))
    yield mean < threshold(0.65), f"{mean:.2f}"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(*args, section=SECTION):
        study = Study(tmp_path, [section], [findings] if section is SECTION else [])
        return run_study(study, list(args)), "".join(capsys.readouterr())

    return command


def stored(folder="published"):
    paths = Path("results", folder).glob("measurements/*/record.json")
    return {path: json.loads(path.read_text()) for path in paths}


def test_they_are_taken_once_judged_explained_and_counted_apart(run):
    assert "5 of 5 measurements are left" in run("all", "--dry-run")[1]
    assert not Path("results").exists()
    assert run("all", "--publish", "--only", "once", "--seeds", "2")[1].count("measured:") == 2
    status, output = run("all", "--publish")
    assert status == 0 and output.count("measured:") == 3
    assert "0 of 0 planned runs" in output and "5 of 5 planned measurements" in output
    twice = next(r for r in stored().values() if "times" in r["call"]["arguments"])
    assert twice["summary"] == {"value": 0.6667, "letters": 0, "never": None}

    report = json.loads(run("check", "--explain", "S1", "--json")[1])
    assert (report["verdict"], report["ours"]) == ("supported", "0.50")
    assert report["flips"] == ["without seed 0"]
    assert report["command"] == "groklab all --only once"
    assert "once, seed 3" in run("check", "--explain", "once")[1]
    assert r"{measurements.finished}{5}" in Path("paper/generated/macros.tex").read_text()


def test_check_finds_one_that_was_edited_moved_or_lost(run):
    run("all", "--publish")
    path, other, *_ = sorted(stored())
    text = path.read_text()
    path.write_text(text.replace('"letters": ', '"letters": 1'))
    assert "was edited" in run("check")[1]
    shutil.copytree(other.parent, path.parent, dirs_exist_ok=True)
    assert "moved or rewritten" in run("check")[1]
    shutil.rmtree(path.parent)
    assert run("check")[0] == 1 and "lost their record" in run("paper")[1]


def test_a_rerun_is_compared_and_taken_again_when_its_code_changes(run, monkeypatch):
    run("all", "--publish")
    for path in stored():  # a rerun that began in the same second would be taken for a copy
        provenance = path.with_name("provenance.json")
        provenance.write_text(json.dumps(json.loads(provenance.read_text()) | {"utc": "earlier"}))
    assert "0 runs and 4 measurements are left" in run("all", "--budget", "1", "--dry-run")[1]
    status, output = run("all", "--budget", "1")
    assert status == 0 and "4 identical, 1 not run. 1 of 1 verdicts" in output
    assert "measured:" not in run("all", "--budget", "1")[1]
    monkeypatch.setitem(globals(), "SHIFT", 1)
    status, output = run("all", "--only", "twice")
    assert status == 1 and "is not the published twice, seed 1: it has {'value': 1.667" in output


def test_smoke_shrinks_the_task_and_the_seeds(run):
    assert run("all", "--smoke")[0] == 0
    tasks = [record["call"]["arguments"].get("task", "") for record in stored("smoke").values()]
    assert sorted(tasks) == ["", "dihedral:9", "dihedral:9"]


def test_one_that_fails_does_not_stop_the_others(run):
    section = Section("s", "?", [], measurements=[Measurement("bad", third, {"times": -1}), TWICE])
    status, output = run("all", section=section)
    assert status == 1 and "FAILED bad, seed 0: ValueError: too few" in output
    assert len(stored("local")) == 1


def test_bad_declarations_are_refused(tmp_path):
    def plan(*measurements, conditions=()):
        section = Section("s", "?", conditions, measurements=[ONCE, *measurements])
        return Runs(ResultSet(tmp_path, Settings("fp32")), [section])

    def third(seed):
        return {}

    faults = {
        "has a name": lambda: Measurement("a", lambda seed: {}),
        "JSON": lambda: Measurement("a", third, {"x": object()}),
        "seeds": lambda: Measurement("a", third, {"seed": 1}),
        "two different": lambda: plan(Measurement("once", ONCE.function)),
        "share the name 'third'": lambda: plan(Measurement("a", third)),
        "both named": lambda: plan(conditions=[Condition("once", tiny())]),
    }
    for cause, declare in faults.items():
        with pytest.raises(InputError, match=cause):
            declare()
