"""`check --results`: a rerun against the published runs."""

import copy
import json
import shutil
import sys

import publication
import pytest
from conftest import shell
from publication import set_provenance

from groklab import Record, catalog
from groklab.files import write_json
from groklab.report.fragility import threshold
from groklab.report.ledger import Claim
from groklab.store.records import load_provenance, load_record, save_run
from groklab.study import ResultSet, Settings

LATER = "2030-01-01T00:00:00+00:00"


@pytest.fixture
def rerun(small, tmp_path):
    """An honest rerun of the whole small study. `rerun.first` is the run that decides S1."""

    def check(*flags):
        status, output = small("check", "--results", check.folder, "--json", *flags)
        return status, json.loads(output)

    check.folder = shutil.copytree(small.runs.results.folder, tmp_path / "rerun")
    check.first = check.folder / "runs" / small.runs.first("adamw").config.run_id
    for run in check.folder.glob("runs/*"):
        set_provenance(run, utc=LATER)
    return check


def edit(folder, change):
    content = copy.deepcopy(load_record(folder).content)
    change(content)
    save_run(folder, Record(content), load_provenance(folder))


def another_hash(content):
    content["hashes"]["weights"][2] = "0" * 12


def the_loss_rises(content):
    content["curves"]["train_loss"][-1] = 9.0


def test_an_honest_rerun_is_identical_and_ends_with_its_verdicts(rerun):
    status, report = rerun()
    assert (status, report["whole"], report["counts"]["identical"]) == (0, True, 4)
    assert [(v["id"], v["verdict"], v["published"]) for v in report["verdicts"]] == [
        ("S1", "supported", "supported")
    ]
    assert report["lines"][-2].split()[:3] == ["S1", "supported", "supported"]
    assert report["lines"][-1].startswith("OK, as a whole rerun: 4 identical. 1 of 1 verdicts")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (another_hash, "by step 20, in the weights"),
        (lambda c: c["curves"]["test_loss"].__setitem__(4, 9.0), "by step 40, in curves/test_loss"),
        (lambda c: c["streams"][0].update(explained=0.123), "by step 60, in streams"),
    ],
)
def test_a_portable_run_must_have_every_byte(rerun, change, words):
    edit(rerun.first, change)
    status, report = rerun()
    (problem,) = report["problems"]
    assert status == 1 and str(rerun.first / "record.json") in problem and words in problem


@pytest.mark.parametrize("arithmetic", [None, "pytorch"])
@pytest.mark.parametrize("side", ["rerun", "published"])
def test_any_other_run_is_judged_by_its_verdicts_alone(small, rerun, side, arithmetic):
    twin = small.folder(small.runs.first("adamw"))
    set_provenance(rerun.first if side == "rerun" else twin, arithmetic=arithmetic)
    edit(rerun.first, another_hash)
    status, report = rerun()
    assert (status, report["counts"]["not judged"]) == (0, 1)
    edit(rerun.first, the_loss_rises)
    status, report = rerun()
    (problem,) = report["problems"]
    assert status == 1 and problem.startswith("S1 is 'not supported' here (9.0), and was published")


def test_a_fragile_verdict_may_change(small, rerun, monkeypatch):
    limit = 1.1 * small.runs.first("adamw")["curves"]["train_loss"][-1]

    def low(runs):
        yield runs.first("adamw")["curves"]["train_loss"][-1] < threshold(limit), ""

    monkeypatch.setattr(publication.findings, "claims", [Claim("S2", "Low.", "", "", low)])
    set_provenance(rerun.first, arithmetic="pytorch")
    edit(rerun.first, the_loss_rises)
    status, report = rerun()
    assert status == 0 and "changed, but fragile" in report["lines"][-2]


def test_a_verdict_needs_every_run_behind_it(small, rerun, monkeypatch):
    every_seed = Claim("S2", "All ran.", "", "", lambda runs: iter([(bool(runs["adamw"]), "")]))
    monkeypatch.setattr(publication.findings, "claims", [*publication.findings.claims, every_seed])
    assert [verdict["id"] for verdict in rerun()[1]["verdicts"]] == ["S2", "S1"]
    shutil.rmtree(rerun.folder / "runs" / small.runs["adamw"][2].config.run_id)
    status, report = rerun()
    assert (status, report["whole"], [v["id"] for v in report["verdicts"]]) == (0, False, ["S1"])


def test_another_precision_that_decides_no_verdict_cannot_be_told(small, tmp_path):
    results = ResultSet.create(tmp_path / "bf16", Settings("bf16"))
    assert small("check", "--results", results.folder)[0] == 2  # an empty folder never passes
    for seed, expected, words in ((1, 2, "CANNOT TELL"), (0, 0, "1 of 1 verdicts")):
        content = small.runs["adamw"][seed].content
        record = Record(content | {"config": content["config"] | {"precision": "bf16"}})
        provenance = {"utc": LATER, "arithmetic": "portable"}
        save_run(results.run_folder(record.config.run_id), record, provenance)
        status, output = small("check", "--results", results.folder)
        assert status == expected and words in output and "another precision" in output


def test_a_copy_is_called_a_copy_and_counts_for_nothing(small, tmp_path):
    folder = shutil.copytree(small.runs.results.folder, tmp_path / "rerun")
    status, output = small("check", "--results", folder)
    assert status == 1 and "is a copy of published runs, and no rerun" in output
    set_provenance(folder / "runs" / small.runs.first("sgd").config.run_id, utc=LATER)
    status, output = small("check", "--results", folder)
    assert status == 0 and "partial rerun: 1 identical, 3 copied. These runs decide no" in output


def test_explain_reads_the_rerun(rerun):
    edit(rerun.first, the_loss_rises)
    status, report = rerun("--explain", "S1")
    assert (status, report["verdict"], report["ours"]) == (0, "not supported", "9.0")
    assert f"--results={rerun.folder}" in report["command"]


def test_a_sound_record_in_another_runs_folder_cannot_be_judged(tmp_path, cli):
    other = catalog.published().first("decay 0").config.run_id
    shutil.copy(catalog.PUBLISHED / "set.json", tmp_path)
    save_run(tmp_path / "runs" / other, catalog.published().first("baseline"), {})
    status, output = cli("check", "--results", tmp_path)
    assert status == 2 and f"{other}/record.json belongs to another run" in output


def test_a_part_of_the_study_gets_a_short_answer_without_pytorch(tmp_path):
    shutil.copy(catalog.PUBLISHED / "set.json", tmp_path)
    for record in (runs := catalog.published())["baseline"]:
        folder = shutil.copytree(runs.folder(record), tmp_path / "runs" / record.config.run_id)
        write_json(folder / "provenance.json", runs.provenance(record) | {"utc": LATER})
    code = "import sys, groklab.cli as c\n"
    code += "print(c.main(['check', '--results', '.']), 'torch' in sys.modules)"
    lines = shell(sys.executable, "-c", code, cwd=tmp_path).splitlines()
    listed = {line.split()[0] for line in lines}
    assert lines[-1] == "0 False" and len(lines) < 20
    assert {"A1", "A10", "H1"} < listed and "A3" not in listed
