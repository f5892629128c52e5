"""The statistics and verdicts, on made-up records with known answers."""

import itertools
import math

import made_up
import numpy as np
import pytest
from conftest import tiny
from irrep_measures import overlap, winners
from scipy import stats
from transition_measures import transition_share

from analysis import criteria, optimizer_landscape, sources
from analysis.cells import grok_share
from analysis.irrep_selection import choice, prediction
from analysis.lr_optimizer import GRIDS
from analysis.regression import censored_fit
from analysis.reproduction import collapse
from groklab import InputError, RunConfig, group_of, make_task
from groklab.report import measures as m
from groklab.report import words
from groklab.report.labels import contrast, describe
from groklab.report.ledger import Claim, claims, judge, ledger
from groklab.study import Condition, ResultSet, Runs, Section, Settings

D48 = group_of(make_task("dihedral:48"))


def test_a_censored_seed_is_neither_dropped_nor_averaged_in():
    records = [made_up.record(t_grok=t) for t in (2000, None, 4000)]
    assert (grok_share(records), words.events(records)) == ("2/3", "4,000 (2,000–>10,000)")
    assert m.typical([*records, made_up.record()]) == math.inf


@pytest.mark.parametrize(
    ("reported_value", "ours", "expected"),
    [
        (150, [100], True),
        (151, [100], False),
        (67, [100], True),
        (66, [100], False),
        (900, [90, 100, 1000], True),
        (900, [90, 100, math.inf], False),
        (100, [math.inf], False),
    ],
)
def test_agreement_is_two_sided(reported_value, ours, expected):
    assert criteria.agrees(reported_value, ours) is expected


def test_final_values_dips_and_transition_share():
    record = made_up.record(t_grok=1000, steps=2000)
    assert transition_share(record, "test") == 1 and m.dips(record) == 0
    record = made_up.record(test=lambda step: 0.5 if step > 1900 else step >= 1000, steps=2000)
    assert m.final(record, "test") == 1 and m.dips(record) == 0.1


@pytest.mark.parametrize("steps", [4000, 4250])
def test_the_final_values_of_a_run_that_stops_as_it_groks_are_not_the_plateaus(steps):
    record = made_up.record(t_grok=4000, steps=steps, early=[5, 6], late=[1, 2])
    assert m.final(record, "test") == 1 and winners(record) == {"ρ_1", "ρ_2"}
    assert m.final(record, "n_eff") == pytest.approx(record.summary["n_eff"], abs=1e-3)
    assert m.final(made_up.record(t_memorise=4000, steps=steps), "train") == 1


@pytest.mark.parametrize(
    ("count", "interval"), [(4, (0.189, 0.733)), (1, (0.020, 0.435)), (0, (0, 0.299))]
)
def test_wilson_intervals_match_study_bs(count, interval):
    assert criteria.wilson(count, 9) == pytest.approx(interval, abs=5e-4)


@pytest.mark.parametrize(
    ("train", "test", "coarse", "fine"),
    [
        (21, 45, ("direct", 75, 75), "grokking"),
        (21, 76, ("grokking", 75, 150), "grokking"),
        (21, None, ("memorization", 75, None), "memorization"),
        (None, None, ("failure", None, None), "failure"),
    ],
)
def test_outcomes_depend_on_the_logging_grid(train, test, coarse, fine):
    record = made_up.record(
        tiny(steps=9750, eval_every=13, stop_factor=None), train and 13 * train, test and 13 * test
    )
    assert (
        optimizer_landscape.classify(record),
        optimizer_landscape.classify(record, every_epoch=True).kind,
    ) == (
        coarse,
        fine,
    )


def test_a_verdict_names_its_runs_and_may_hold_in_part():
    times = {"baseline": 5000, "decay 0": None, "decay 0.1": 6000}
    runs = made_up.runs({name: [{"t_grok": t}] for name, t in times.items()})
    (entry,) = (judge(claim, runs) for claim in claims(runs) if claim.id == "A3")
    assert (entry["verdict"], entry["provisional"]) == ("partly", True)
    assert entry["runs"] == [
        runs.slots[name][0].run_id for name in ("decay 0", "decay 0.1", "baseline")
    ]


def test_nothing_is_reproduced_without_runs():
    runs = made_up.runs()
    found = claims(runs)
    assert {judge(claim, runs)["verdict"] for claim in found} == {"not tested"}
    assert judge(Claim("X", "", "", "", lambda _: iter(())), runs)["verdict"] == "not tested"
    assert len({claim.id for claim in found}) == len(found) and all(claim.test for claim in found)
    assert len(ledger(runs)["conclusions"]) == 21 + 7


def test_the_plan_covers_both_studies():
    quick, slow = "AdamW 0.001, decay 3", "AdamW 0.01, decay 0.3"
    runs = made_up.runs({quick: {"t_grok": 9000}, slow: {}})
    assert {c.name for c in sources.STUDY_A} <= set(runs.slots)
    assert [len(runs.slots[name]) for name in ("baseline", quick, slow)] == [10, 3, 1]
    grid = optimizer_landscape.script.SOURCE.values()
    assert [[slot.seed for slot in runs.planned(c)] for c in grid] == [[42, 43, 44, 45, 46]] * 36
    for rows in GRIDS.values():
        for product, names in rows.items():
            configs = [c.config for c in names]
            assert [c.lr * c.weight_decay for c in configs] == pytest.approx(
                [product] * 3, rel=0.01
            )


def test_one_name_cannot_mean_two_conditions(tmp_path):
    section = Section("s", "?", [Condition("a", tiny()), Condition("a", tiny(lr=1))])
    with pytest.raises(InputError, match="two different"):
        Runs(ResultSet(tmp_path, Settings("fp32")), [section])


def test_permutation_test_needs_seed_specific_predictions():
    sets = [range(4 * i + 1, 4 * i + 5) for i in range(4)]
    assert prediction.permutation_test([made_up.record(early=s, late=s) for s in sets]) == (
        1,
        1 / 24,
    )
    assert prediction.permutation_test([made_up.record(early=sets[0], late=sets[0])] * 4) == (1, 1)
    assert prediction.permutation_test([made_up.record(early=s, late=(22, 23)) for s in sets]) == (
        0,
        1,
    )


def test_the_split_test_finds_a_planted_effect_and_no_other():
    grid = choice.script.GRID
    runs = made_up.runs({c: {"late": (split + 1, 20)} for (split, _), c in grid.items()})
    assert choice.grid_test(runs, "split") == pytest.approx(1 / 24**3)
    assert choice.grid_test(runs, "init") == 1
    runs = made_up.runs({c: {"late": (init + 1, 20)} for (_, init), c in grid.items() if init})
    assert choice.grid_test(runs, "init") == pytest.approx(1 / 6**3)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_chance_of_faithfulness_equals_counting_coprime_sets(size):
    coprime = [math.gcd(48, *ks) == 1 for ks in itertools.combinations(range(1, 24), size)]
    assert collapse.faithful_chance(D48, D48.labels[4:], size) == pytest.approx(np.mean(coprime))


def test_chance_overlap_equals_enumeration():
    overlaps = [
        overlap(frozenset(s), frozenset({1, 2})) for s in itertools.combinations(range(23), 3)
    ]
    assert choice.chance_overlap(
        made_up.record(late=(1, 2)), made_up.record(late=(3, 4, 5))
    ) == pytest.approx(np.mean(overlaps))


def test_censored_fit_equals_least_squares_and_undoes_censoring():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 1))
    y = 2 - x[:, 0] + 0.3 * rng.normal(size=300)
    line = stats.linregress(x[:, 0], y)
    (fit,) = censored_fit(x, y, np.zeros(300, bool))
    assert fit == pytest.approx(line.slope + 1.96 * line.stderr * np.array([0, -1, 1]), abs=1e-3)
    ((slope, low, high),) = censored_fit(x, np.minimum(y, 2.3), y > 2.3)
    assert low < slope < high and abs(slope + 1) < 0.07 < abs(
        stats.linregress(x[:, 0], np.minimum(y, 2.3)).slope + 1
    )


def test_labels_come_from_configs():
    assert contrast([RunConfig(), RunConfig(lr=0.01, seed=3, steps=9)]) == ["lr 0.001", "lr 0.01"]
    assert describe(RunConfig(layers=("gdn",), split_seed=2)).endswith(
        "GDN, AdamW, lr 0.001, decay 1, split seed 2, init seed 0"
    )
