"""Where runs are expected to end, and the time left against simulated workers of a known pace."""

import re
from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from conftest import tiny

from groklab import Record, RunConfig, console
from groklab.commands import dry_run, timing
from groklab.execute import runner
from groklab.execute.backlog import Backlog
from groklab.execute.estimates import End, LikeRuns
from groklab.execute.workers import Outcome
from groklab.store.records import CHECKPOINT
from groklab.study import Condition, ResultSet, Settings


def ended(config, steps):
    summary = {"status": "finished", "t_memorise": None, "t_grok": None, "steps": steps}
    return Record({"config": config.to_dict(), "summary": summary})


@pytest.mark.parametrize(
    ("changes", "end"),
    [
        ({"seed": 1}, End(6000, False)),  # that of the same seed
        ({"seed": 1, "precision": "fp32"}, End(6000, False)),
        ({"seed": 9}, End(9000, False)),  # the median
        ({"seed": 1, "lr": 0.01}, End(40_000, True)),
        ({"seed": 1, "steps": 5000}, End(5000, True)),
        ({"stop_factor": None}, End(40_000, False)),
    ],
)
def test_a_run_ends_where_like_runs_did(changes, end):
    like = LikeRuns()
    for seed, steps in ((1, 6000), (2, 9000), (3, 12_000)):
        like.learn(ended(RunConfig(seed=seed), steps))
    assert like.end(RunConfig(**changes)) == end


class Simulated(ResultSet):
    """The results, the clock and one worker, whose runs stop at step 3,000.

    A step takes 10 ms, or twice that in a model of twice the width.
    """

    capacity = 1

    def __init__(self, folder, monkeypatch, first_step=0):
        super().__init__(folder, Settings("fp32"))
        self.now, self.first_step, self.records, self.lines = 0, first_step, {}, []
        monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=lambda: self.now))
        monkeypatch.setattr(console, "say", lambda line: self.lines.append((self.now, line)))
        monkeypatch.setattr(runner, "wait", self.wait)

    def record(self, slot):
        return self.records.get(slot.run_id)

    def submit(self, config, folder):
        self.config, self.step, self.first_step = config, self.first_step, 0
        return Future()

    def steps(self, future):
        return self.step, self.config.steps

    def wait(self, running, *_):
        self.now += 1
        self.step += 800 // self.config.d_model
        return SimpleNamespace(done=list(running) if self.step >= 3000 else [])

    def collect(self, future):
        self.records[self.config.run_id] = ended(self.config, 3000)
        return Outcome([])

    def said(self):
        """Of each line: the word before its time, that time, and the time that was really left."""
        found = [(re.search(r"(about|up to) (\d+) (\w+) left", t), at) for at, t in self.lines]
        unit = {"seconds": 1, "second": 1, "minutes": 60}
        return [(m[1], int(m[2]) * unit[m[3]], self.now - at) for m, at in found]


@pytest.mark.parametrize("first_step", [0, 2000])
def test_the_time_left_is_right_across_sizes_and_after_a_resume(first_step, tmp_path, monkeypatch):
    world = Simulated(tmp_path, monkeypatch, first_step)
    configs = [tiny(steps=3000, stop_factor=None, d_model=d) for d in (16, 8)]
    slots = [world.slots(Condition(str(c.d_model), c, [0]))[0] for c in configs]
    if first_step:
        world.run_folder(slots[0].run_id).mkdir(parents=True)
        (world.run_folder(slots[0].run_id) / CHECKPOINT).touch()
    assert runner.run_plan(Backlog(lambda: slots, world), world) == {}
    assert len(world.said()) >= 3
    for word, seconds, truth in world.said():
        assert word == "about" and seconds == pytest.approx(truth, abs=1)


@pytest.mark.parametrize("has_example", [False, True])
def test_the_time_is_an_upper_limit_until_a_like_run_has_ended(has_example, tmp_path, monkeypatch):
    monkeypatch.setattr("groklab.execute.backlog.REPLAN_SECONDS", 0)
    world, config = Simulated(tmp_path, monkeypatch), tiny(steps=9000)
    slots = world.slots(Condition("a", config, range(3)))
    runner.run_plan(Backlog(lambda: slots, world, [ended(config, 3000)] * has_example), world)
    first, *_, last = world.said()
    assert first == ("about", 75, 75) if has_example else first[0] == "up to" and first[1] > 75
    assert last == ("about", 15, 15)


def test_a_dry_run_shares_the_timed_work_among_the_cores(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(timing, "time_kinds", lambda c, _: [timing.Pace(c[0], 0.01, 0, 0, 0, 0)])
    results, config = ResultSet(tmp_path, Settings("fp32")), tiny(steps=9000)
    slots = results.slots(Condition("a", config, range(4)))
    for cores, words in (
        (2, "60 seconds on this machine, 2 at"),
        (3, "60 sec"),
        (64, "30 seconds on this"),
    ):
        dry_run.show(Backlog(lambda: slots, results, [ended(config, 3000)]), cores, {})
        output = capsys.readouterr().out
        assert "4 of 4 runs are left: about 12,000 steps" in output and words in output
