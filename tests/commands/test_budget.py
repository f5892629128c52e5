"""`all --budget`, and the estimates that it rests on."""

import json
from types import SimpleNamespace

import publication
import pytest
from conftest import records_in, tiny

from groklab import train
from groklab.cli import run_study
from groklab.commands import budget, timing
from groklab.commands.timing import Job, Pace
from groklab.report.findings import Findings
from groklab.study import Condition, ResultSet, Section, Settings, Study


@pytest.mark.parametrize(
    ("allowed", "expected"),
    [(0, ""), (3, "h"), (6, "c"), (10, "ab"), (13, "abh"), (16, "abc"), (99, "abch")],
)
def test_claims_that_share_runs_come_first(allowed, expected):
    needs = {"a": {"x"}, "b": {"x"}, "c": {"y"}, "h": {"z"}}
    seconds, worth = {"x": 10, "y": 6, "z": 3}, {"a": 1, "b": 1, "c": 1, "h": 0.25}
    chosen = budget.choose(needs, worth, seconds, lambda r: sum(map(seconds.get, r)) <= allowed)
    assert "".join(chosen) == expected


def test_idle_cores_at_the_end_count():
    assert [timing.wall_seconds([2, 2, 2, 9], cores) for cores in (1, 2, 8)] == [15, 11, 9]


def test_each_part_of_a_run_is_counted_as_often_as_it_happens():
    config = tiny(steps=100, eval_every=50, probe_every=100)  # with snapshots at 0, 50 and 100
    pace = Pace(config, step=1, evaluation=1000, probe=10_000, snapshot=0.1, ends=100_000)
    assert pace.seconds(Job(config, 100)) == pytest.approx(112_100.3)
    wider = config.derived(d_mlp=2 * config.d_mlp, eval_every=100)
    assert pace.seconds(Job(wider, 100)) == pytest.approx(222_200.2)


def test_a_kind_that_is_not_timed_is_scaled_from_its_published_time(monkeypatch):
    monkeypatch.setattr(timing, "time_kinds", lambda c, _: [Pace(c[0], 1, 0, 0, 0, 0)])
    muon = tiny(optimizer="muon")
    jobs = [Job(tiny(), 10, 5), Job(muon, 10, 50), Job(muon, 7)]
    assert timing.estimate(jobs, 2) == [10, 100, 7]


def test_each_kind_is_timed_as_itself(monkeypatch):
    monkeypatch.setattr(timing, "TIMING_SECONDS", 600)
    configs = [tiny(), tiny(model="mlp", n_heads=4)]
    assert [pace.config for pace in timing.time_kinds(configs, 1)] == configs


@pytest.fixture
def study(tmp_path, monkeypatch, capsys):
    """Each step is estimated to take `study.step` seconds, so a run of 12 takes a minute."""
    source = Condition("source", tiny(), [0])

    def follow_ups(runs):
        for lr in (0.01, 0.02) if runs.finished(source) else ():
            yield Condition(f"rate {lr}", tiny(lr=lr), [0], follows=source)

    section = Section(
        "s", "?", [source, Condition("dear", tiny(lr=0.1), range(3))], None, follow_ups
    )
    findings = Findings(section, quote_conditions=False)

    @findings.conclusion("C1", "The follow-up ends.")
    def follows(runs):
        for condition in runs.following(source)[:1]:
            yield runs.first(condition).finished, ""

    findings.conclusion("C2", "All seeds end.")(lambda runs: iter([(bool(runs["dear"]), "")]))
    findings.hypothesis("H1", "One ends.")(lambda runs: iter([(runs.first("dear").finished, "")]))
    made = Study(tmp_path / "study", [section], [findings])
    results = ResultSet.create(made.published_folder, Settings("fp32"))
    for _ in range(2):
        for slot in made.published().all_slots():
            train(slot.config, folder := results.run_folder(slot.run_id))
            publication.set_provenance(folder, utc="2020-01-01T00:00:00+00:00")

    def run(*flags):
        capsys.readouterr()
        status = run_study(made, ["all", "--jobs", "1", *map(str, flags)])
        return status, "".join(capsys.readouterr())

    found = SimpleNamespace(run=run, step=5, rerun=tmp_path / "results/local")
    monkeypatch.setattr(timing, "time_kinds", lambda c, _: [Pace(c[0], found.step, 0, 0, 0, 0)])
    monkeypatch.chdir(tmp_path)
    return found


def test_a_dry_run_lists_each_claims_cost_and_writes_nothing(study):
    status, output = study.run("--budget", 3.5, "--dry-run")
    rows = [line.split()[:5] for line in output.splitlines()[3:6]]
    assert status == 0 and not study.rerun.exists()
    assert rows == [
        ["C1", "chosen", "2", "2.0", "2.0"],
        ["H1", "chosen", "1", "1.0", "1.0"],
        ["C2", "3", "3.0", "2.0", "All"],
    ]


def test_just_the_chosen_runs_are_trained_and_the_choice_is_kept(study):
    status, output = study.run("--budget", 2.5)
    configs = [json.loads(record)["config"] for record in records_in(study.rerun).values()]
    assert status == 0 and sorted(c["lr"] for c in configs) == [tiny().lr, 0.01]
    assert output.count("2 identical, 4 not run. 1 of 1 verdicts are as published") == 1
    study.step = 0.001  # so that everything would fit now
    assert study.run("--budget", 2.5)[0] == 0 and len(records_in(study.rerun)) == 2
    status, output = study.run("--budget", 1)
    assert status == 0 and "3 runs are left" in output and "3 of 3 verdicts" in output


def test_a_budget_that_buys_no_claim_says_what_would(study):
    status, output = study.run("--budget", 0.5)
    assert status == 2 and "The cheapest, H1, takes about" in output and not study.rerun.exists()
