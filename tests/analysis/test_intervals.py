"""Paired ratios and their intervals, against SciPy's t-test."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from analysis.intervals import paired
from groklab.study import NotRun


def runs(times, seeds=None):
    """As much of records as a ratio reads. One that does not grok ends at step 4000."""
    return [
        SimpleNamespace(
            summary={"t_grok": t, "steps": 4000, "status": "finished"},
            config=SimpleNamespace(eval_every=25, seeds=seed),
        )
        for t, seed in zip(times, seeds or range(len(times)), strict=True)
    ]


def pairs(ours, theirs, seeds=None):
    return list(zip(runs(ours, seeds), runs(theirs, seeds), strict=True))


def test_a_paired_ratio_has_the_interval_of_a_paired_t_test_on_logarithms():
    ours, theirs = [500, 650, 400, 900], [5000, 3900, 7000, 4400]
    interval = stats.ttest_rel(np.log(ours), np.log(theirs)).confidence_interval()
    expected = [stats.gmean(ours) / stats.gmean(theirs), *np.exp(interval)]
    assert paired(pairs(ours, theirs))[:3] == pytest.approx(expected)
    repeated = pairs(ours * 3, theirs * 3, seeds=[0, 1, 2, 3] * 3)  # which is no more evidence
    assert paired(repeated) == pytest.approx([*expected, 4])


def test_a_censored_run_leaves_a_bound_and_too_few_seeds_leave_nothing():
    ours, theirs = [400, 400, 400], [4000, 4000, None]
    assert f"{paired(pairs(ours, theirs))}" == "<0.10 (0.10 or less)"
    assert f"{paired(pairs(theirs, ours)):.0f}" == ">10 (10 or more)"
    assert f"{paired(pairs([*ours, None], [*theirs, 400]))}" == "undetermined"
    with pytest.raises(NotRun):
        paired(pairs(ours, theirs, seeds=[0, 1, 1]))


def test_pairs_that_all_tie_leave_an_interval():
    records = runs([400] * 3)
    spread = stats.uniform(0, math.log(425 / 400)).std()
    interval = stats.t.interval(0.95, 2, 0, spread * math.sqrt(2 / 3))
    assert np.log(paired([(r, r) for r in records])[1:3]) == pytest.approx(interval)
