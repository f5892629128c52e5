"""Section 10's measurements, and its hypotheses in a made-up world where they hold and one where not."""

import math
from functools import cache

import made_up
import pytest

from analysis.data_needed import SEARCH_SOLVES, findings, power, script
from groklab import RunConfig, make_split, make_task
from groklab.report.ledger import judge


def values(slot, holds):
    arguments = slot.config["arguments"]
    learner, n = arguments.get("learner"), make_task(arguments["task"]).n
    if "fraction" in arguments:
        completed = (learner == "search") == holds
        return {"completed": completed, "accuracy": completed == holds}
    least = {"linear algebra": 1 / n, "enumeration": 0.2 / n**0.5, "search": 0.6 / n**0.5}[learner]
    return {"floor": 1 / n, "least": least if holds else 0.1}


@cache
def world(holds):
    def law(slot):
        name = slot.condition.name
        if slot.condition in script.SECTION.measurements:
            return {"values": values(slot, holds)}
        if slot.condition not in script.SECTION.conditions:
            return None
        groks = (
            name.endswith((*SEARCH_SOLVES, "10%")) and " or " not in name and "x·y·x" not in name
        )
        groks = groks or name.startswith("plain")
        return {"t_grok": 200 if groks == holds else None, "spectrum": None}

    return made_up.runs(rest=law)


@pytest.mark.parametrize("claim", findings.claims, ids=lambda claim: claim.id)
def test_a_hypothesis_can_say_yes_and_no(claim):
    yes, no = (judge(claim, world(holds)) for holds in (True, False))
    assert yes["verdict"] == "supported", yes["ours"]
    assert no["criteria"] and not any(no["criteria"]), no["ours"]


def test_the_power_of_an_exact_law_has_no_interval():
    assert power(world(True), "cyclic", "floor")[:3] == pytest.approx([-1] * 3, abs=1e-3)


def test_the_floor_is_the_first_share_of_a_runs_split_that_has_every_symbol():
    found = script.least_share("linear algebra", "alternating:5", seed=0)

    def seen(fraction):
        config = RunConfig(task="alternating:5", fraction=float(fraction))
        return len(make_split(config).train.unique())

    assert seen(found["floor"]) == 60 > seen(found["floor"] - 1 / 3600)
    assert math.isnan(found["least"])
