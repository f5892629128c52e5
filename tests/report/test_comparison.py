"""`compare`, against SciPy's tests, an enumeration, and its promised coverage."""

import itertools
import math

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import optimize, stats

from groklab import InputError, Record, RunConfig, compare
from groklab.study import NotRun

BUDGET = 4000
CONFIG = RunConfig(steps=BUDGET, precision="fp32").to_dict()


def runs(times):
    """As much of records as a comparison reads. None is a run that does not grok."""
    summaries = ({"t_grok": t, "steps": BUDGET, "status": "finished"} for t in times)
    return [Record({"summary": s, "config": CONFIG | {"seed": i}}) for i, s in enumerate(summaries)]


def test_without_censoring_the_interval_is_welchs_on_logarithms():
    a, b = [500, 650, 400], [3000, 3900, 2000, 2400]
    found = compare(runs(a), runs(b))
    interval = stats.ttest_ind(np.log(a), np.log(b), equal_var=False).confidence_interval()
    assert found.ratio == pytest.approx(stats.gmean(a) / stats.gmean(b))
    assert found.interval == pytest.approx(np.exp(interval))


def dealings(times, size):
    """Every way to give `size` of these to one side, and the rest to the other."""
    for chosen in itertools.combinations(range(len(times)), size):
        yield [times[i] for i in chosen], [t for i, t in enumerate(times) if i not in chosen]


def test_p_is_the_share_of_dealings_with_as_large_a_log_rank_sum():
    def excess(a, b):
        """The events of `a`, less its share of each event by the runs then at risk."""
        a, b = ([t or math.inf for t in side] for side in (a, b))
        events = [t for t in a + b if t < math.inf]
        expected = sum(sum(s >= t for s in a) / sum(s >= t for s in a + b) for t in events)
        return abs(sum(t < math.inf for t in a) - expected)

    a, b = [100, 200, 200, 900], [200, 700, 1500, None, None]
    share = np.mean([excess(*sides) >= excess(a, b) - 1e-9 for sides in dealings(a + b, 4)])
    assert compare(runs(a), runs(b)).p == pytest.approx(share)


@pytest.mark.parametrize(("size", "least"), [(3, 2 / 20), (4, 2 / 70)])
def test_among_equals_p_is_below_a_level_no_more_often_than_that(size, least):
    times = range(100, 100 + 200 * size, 100)
    found = np.array([compare(runs(a), runs(b)).p for a, b in dealings(times, size)])
    assert found.min() == pytest.approx(least)
    assert all(np.mean(found <= p) <= p + 1e-9 for p in found)


def test_p_of_many_runs_is_near_the_asymptotic_one():
    a, b = np.random.default_rng(0).lognormal([[6], [6.2]], 0.5, (2, 40))
    assert compare(runs(a), runs(b)).p == pytest.approx(stats.logrank(a, b).pvalue, abs=0.02)


def test_tied_steps_vary_as_much_as_the_evaluations_hide():
    spread = stats.uniform(0, math.log(425 / 400)).std()
    interval = stats.t.interval(0.95, 4, 0, spread * math.sqrt(2 / 3))
    assert np.log(compare(runs([400] * 3), runs([400] * 3)).interval) == pytest.approx(interval)


def test_runs_that_never_grok_count_against_their_side():
    lucky, steady = runs([1000, 1500, 1200, None, None, None, None]), runs([2000, 2200, 2400, 1900])
    assert compare(lucky, steady).ratio > 1
    assert compare(steady, lucky).ratio == pytest.approx(1 / compare(lucky, steady).ratio, 1e-3)


def test_the_interval_covers_the_truth_when_a_side_is_censored_and_more_spread():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(60):
        slow = [t if t < BUDGET else None for t in 3000 * rng.lognormal(0, 0.8, 10)]
        low, high = compare(runs(slow), runs(1000 * rng.lognormal(0, 0.1, 20))).interval
        covered += low < 3 < high < math.inf
    assert covered >= 53


def test_a_censored_sides_interval_comes_from_the_curvature_of_its_likelihood():
    times = [1500, 2500, 3000, 3500, 3900]

    def cost(theta):
        law = stats.norm(theta[0], math.exp(theta[1]))
        return -law.logpdf(np.log(times)).sum() - 2 * law.logsf(math.log(BUDGET))

    best, step = optimize.minimize(cost, [8, -1]).x, 1e-3 * np.eye(2)
    hessian = [
        [
            cost(best + i + j) - cost(best + i - j) - cost(best - i + j) + cost(best - i - j)
            for i in step
        ]
        for j in step
    ]
    error = math.sqrt(4e-6 * np.linalg.inv(hessian)[0, 0] * 5 / 4)
    found = compare(runs([*times, None, None]), runs([1e9] * 3))
    expected = stats.t.interval(0.95, 4, best[0], error)
    assert np.log(found.interval) + math.log(1e9) == pytest.approx(expected, 1e-4)


def test_a_side_that_never_groks_leaves_a_bound():
    never, quick = runs([None] * 3), runs([400] * 3)
    assert f"{compare(never, quick):.0f}" == ">10 (10 or more)"
    assert compare(quick, never).interval == pytest.approx((0, 0.1), rel=0.05)
    assert f"{compare(never, never):.0f}" == "undetermined"
    assert (compare(quick, quick).ratio, compare(quick, quick).p) == (1, 1)


@pytest.mark.parametrize("error", [InputError, NotRun])
def test_too_few_runs_are_refused_with_the_number_needed(error):
    with pytest.raises(error, match="at least 3 runs on each side, and these have 2 and 3"):
        compare(runs([1, 2]), runs([1, 2, 3]))


def test_a_run_given_twice_is_refused_since_it_is_no_more_evidence():
    a, b = runs([500, 650, 400]), runs([900, 800, 1200])
    with pytest.raises(InputError, match="a run twice"):
        compare(a, b + b[:1])


def test_the_plot_of_another_event_does_not_call_it_grokking():
    axes = Figure().add_subplot()
    compare(runs([1, 2, 3]), runs([4, 5, 6]), lambda r: r.summary["t_grok"] / 2).plot(ax=axes)
    assert "grok" not in axes.get_ylabel()


def test_the_plot_rises_to_the_share_that_grokked():
    axes = Figure().add_subplot()
    compare(runs([100, 300, None, None]), runs([200] * 3)).plot(ax=axes)
    assert axes.lines[0].get_xydata().tolist()[:3] == [[0, 0], [100, 0.25], [300, 0.5]]
    assert axes.lines[0].get_xydata().tolist()[-1] == [BUDGET, 0.5]
