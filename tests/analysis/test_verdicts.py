"""Every test of sections 01 to 07 says yes to one made-up set of runs, and no to another."""

from functools import partial
from importlib import import_module

import made_up
import pytest
from conditions import BASELINE, BASELINE_LONG, LR_3E3, MUON, NO_DECAY, TENTH_DECAY
from made_up import jump

from analysis import sources
from analysis.lr_optimizer import GRIDS, RATES
from analysis.study import STUDY
from groklab.report.ledger import PARTS, judge

first, data, decay, rates, gdn, mlp, selection = (
    import_module(section.script.removesuffix(".py")) for section in STUDY.sections[:7]
)
CLAIMS = {claim.id: claim for findings in STUDY.findings for claim in findings.claims}
TESTED_ELSEWHERE = ("analysis.irrep_ties", "analysis.analogies", "analysis.data_needed")
NEVER, STUCK = {}, {"t_memorise": None}
CASES = {}  # id -> a function that gives the arguments of made_up.runs, for yes or for no


def case(*ids):
    return lambda function: CASES.update(dict.fromkeys(ids, function))


def groks(t_grok=5000, **more):
    return {"t_grok": t_grok} | more


def dipping(t_grok, level):
    """Grokked, and from then on at `level` in two evaluations of three."""
    return groks(t_grok, test=lambda s: 0 if s < t_grok else 1 if (s - t_grok) % 75 == 0 else level)


# Section 01


@case("A1", "N2")
def _(yes):
    return {BASELINE: groks() if yes else NEVER}


@case("A1c")
def _(yes):
    return {BASELINE: groks(), first.FP32: groks(6000) if yes else [groks(), NEVER, NEVER]}


@case("A9", "N3")
def _(yes):
    if yes:
        return {(BASELINE, BASELINE_LONG): groks(late=(1, 2, 3))}
    return {(BASELINE, BASELINE_LONG): groks(early=(1,), lead=0.3, late=(), collapse=20_000)}


@case("A10")
def _(yes):  # 21 and 22 are faithful together and neither is alone; even indices never are
    return {BASELINE: groks(late=(21, 22) if yes else (2, 4, 6))}


@case("A10c")
def _(yes):
    return {BASELINE: groks(late=(7,) if yes else (1, 2, 3, 4))}


@case("A13")
def _(yes):
    def run(slot):
        start = 2000 if yes or slot.condition in (BASELINE, BASELINE_LONG) else 4750
        rise = jump(start - 250 * (slot.seed % 2), 0.0, 0.9)
        probes = dict.fromkeys(first.PROGRESS[1:], rise)
        return groks(test=lambda step: 1 if step >= 5000 else rise(step), probes=probes)

    return {(BASELINE, *first.ALIGNED): run}


@case("A14")
def _(yes):
    grows, stays = jump(2000, 1, 3), jump(2000, 1, 1.5)
    qkv, head = (grows, stays) if yes else (stays, grows)
    return {BASELINE: groks(probes={"norm_total": grows, "norm_qkv": qkv, "norm_head": head})}


@case("A17")
def _(yes):  # read on the plateau, and not after it
    lost, kept = jump(2250, 0.05, 0.9), jump(2250, 0.9, 0.05)
    patterns, mlps = (lost, kept) if yes else (kept, lost)
    probes = {"train_without_patterns": patterns, "train_without_mlps": mlps}
    return {first.KNOCKOUTS: groks(probes=probes)}


@case("A18")
def _(yes):
    return {BASELINE_LONG: groks(late=(*range(1, 8), "parity") if yes else (1, "parity"))}


@case("A19")
def _(yes):
    at = 5000 if yes else None
    probes = {"fourier": jump(at, 0.3, 0.95), "pca_share": jump(at, 0.1, 0.4)}
    return {BASELINE_LONG: groks(probes=probes)}


@case("A21")
def _(yes):
    return {first.DIVISION: groks(700 if yes else 20_000)}


@case("H16")
def _(yes):
    return {first.DIVISION: groks(500), first.POWER: NEVER if yes else groks(20_000)}


@case("H17")
def _(yes):  # a run that never fits has no plateau
    scales = [groks(2000), NEVER if yes else groks(7000), STUCK]
    return {first.POWER: groks(900)} | dict(zip(first.LARGER, scales, strict=True))


@case("N113", "N114")
def _(yes):  # each frequency brings its conjugate
    return {first.NANDA: groks(9000, late=range(1, 6)) if yes else groks(3000, late=(1, 2))}


# Sections 02 and 03


@case("A2")
def _(yes):
    def run(slot):
        share = round(100 * slot.config.fraction)
        if yes:
            return groks({30: 6000, 35: 3000, 40: 2000, 50: 500}.get(share))
        return groks(6000, t_memorise=2 * share**2)

    return {tuple(data.SECTION.conditions): run}


@case("A3")
def _(yes):
    without = NEVER if yes else [NEVER, NEVER, groks(39_000)]
    return {BASELINE: groks(), NO_DECAY: without, TENTH_DECAY: groks(27_000 if yes else 6000)}


@case("A3c", "A3d", "A5")
def _(yes):
    conditions = (decay.NO_DECAY_FP32, decay.STABLEMAX, *decay.ONE_FAMILY)
    return {conditions: NEVER if yes else [NEVER, NEVER, groks(9000)]}


@case("A4")
def _(yes):
    early, late = (7000, 14_500) if yes else (12_000, 10_500)
    return {decay.FROM_2000: groks(early), decay.FROM_10000: groks(late)}


@case("A6")
def _(yes):
    lost = groks(test=lambda step: 0.5 if step > 9000 else float(step >= 5000))
    return {decay.UNTIL_8000: groks() if yes else lost}


@case("A20")
def _(yes):
    return {BASELINE: dipping(5000, 0.5), decay.SPARES_1D: dipping(5000, 0.5 if yes else 1)}


@case("N20")
def _(yes):
    return {NO_DECAY: [groks(), NEVER, NEVER] if yes else [groks(), groks(), NEVER]}


@case("N110")
def _(yes):
    one_in_eight = groks(test=lambda step: step >= 5000 and step % 200 != 25)
    return {BASELINE_LONG: one_in_eight if yes else groks()}


@case("N111")
def _(yes):  # which accepts either of two reported values
    curves = {
        "step": [0, 10_000],
        "test_correct": [0, 0],
        "train_correct": [0, 800 if yes else 570],
    }
    return {rates.LR_1E2: {"curves": curves}}


@case("N89")
def _(yes):  # the peak after memorising, and not the higher start
    peak = 27 if yes else 10
    return {BASELINE_LONG: groks(probes={"norm_qkv": lambda s: {0: 30, 4000: peak}.get(s, 5)})}


# Section 04


@case("A7")
def _(yes):
    runs = [groks(20_000), groks(6000), groks(2500, t_memorise=700), groks(900, t_memorise=850)]
    return dict(zip(RATES, runs if yes else runs[::-1], strict=True))


@case("A7c")
def _(yes):
    times = (6000, 3000, 900) if yes else (6000, 7000, 9000)
    return {c: groks(t) for c, t in zip(GRIDS["AdamW"][0.001], times, strict=True)}


@case("A8")
def _(yes):
    muon, adamw = (groks(425), dipping(900, 0.3)) if yes else (dipping(3000, 0.3), groks(900))
    return {both: adamw if both[0] is rates.LR_1E2 else muon for both in rates.RUN_ON.items()}


@case("A8c", "H11")
def _(yes):
    muon, adamw = (tuple(GRIDS[name][0.001]) for name in ("Muon", "AdamW"))
    return {muon: groks(450 if yes else 4000), adamw: groks()}


@case("A12")
def _(yes):
    changed = (LR_3E3, rates.LR_1E2, MUON, rates.MUON_FAST)
    same, other = groks(late=(1, 2, 3)), groks(late=(3, 4, 5))
    return {(BASELINE, first.FP32): same, changed: other if yes else same}


@case("H10")
def _(yes):
    def run(slot):
        cause = slot.config.lr * (slot.config.weight_decay if yes else 1)
        return groks(round(100 / cause**0.5 * (1 + slot.seed / 10))) if slot.seed < 2 else None

    return {tuple(c for grid in GRIDS.values() for row in grid.values() for c in row): run}


@case("H12")
def _(yes):
    annealed = groks(2000) if yes else dipping(2000, 0.5)
    return {tuple(rates.COSINE): annealed, tuple(rates.COSINE.values()): dipping(2000, 0.5)}


# Section 05, and the final spectra


@case("A15")
def _(yes):
    hybrid, pure = (groks(), NEVER) if yes else (NEVER, [NEVER, NEVER, groks()])
    return {(gdn.GDN_FIRST, gdn.GDN_LAST): hybrid, gdn.PURE: pure}


@case("A15c")
def _(yes):
    return {tuple(gdn.EASIER.values()): NEVER, gdn.EASIER["Muon", "l2"]: NEVER if yes else groks()}


@case("A9c")
def _(yes):
    return {tuple(gdn.EASIER.values()): groks(2000, late=(1, 2, 3) if yes else ())}


@case("H13", "H14")
def _(yes):  # all are flat at t_grok, and the short ones to their end
    return (
        {},
        lambda slot: (
            groks(1000, late=(1, 2, 3) if yes else (), collapse=3000)
            if "keys" in slot.condition.name
            else None
        ),
    )


@case("A11", "A11c")
def _(yes):
    def run(slot):
        return groks(500, late=(1, 2, 3) * yes) if slot.seed else {"late": (1, 2, 3) * (not yes)}

    on_d48 = (c for c in sources.STUDY_A if c.config.task == BASELINE.config.task)
    return {(*on_d48, *gdn.EASIER.values()): lambda s: run(s) | {"steps": 1000}}


# Section 06


def epochs(train=None, test=None, **more):
    return {"t_memorise": train and 13 * train, "t_grok": test and 13 * test} | more


GROKS, DIRECT, MEMORISES, FAILS = epochs(20, 200), epochs(20, 20), epochs(20), epochs()
AS_REPORTED = {
    **{("adamw", lr, wd): GROKS for lr in (0.03, 0.01) for wd in (0.01, 0.1)},
    ("adamw", 0.1, 0.1): DIRECT,
    ("adam", 0.03, 0): GROKS,
    ("momentum", 0.1, 0): MEMORISES | {"test": jump(1000, 0, 0.74)},
}


def sweep(outcome):
    """`outcome` takes (optimizer, lr, decay)."""
    grids = mlp.SOURCE, mlp.DEFAULT_KERNELS, mlp.WIDE
    return {c: outcome(key) for grid in grids for key, c in grid.items()}


@case("B1", "B2", "B3", "B4", "B5", "B6", "B7", "B2c", "B3c", "B4c", "B5c", "B6c", "B7c")
def _(yes):
    return sweep(lambda key: AS_REPORTED.get(key, FAILS) if yes else epochs(20, 700))


@case("B1c")
def _(yes):  # passing at epochs 20 and 40 looks direct on the source's log, and is not
    return sweep(lambda key: AS_REPORTED.get(key, FAILS) if yes else epochs(20, 40))


# Section 07


def four(k):
    """Sets of irreps that differ for each k up to 9."""
    return tuple((2 * k + i) % 23 + 1 for i in range(4))


def foretold(yes):
    """Seeds 3 to 7. Each one's early leaders win, or all have the same leaders and winners."""
    sets = [four(2 * seed if yes else 0) for seed in range(5)]
    return {BASELINE: [None] * 3 + [groks(early=s, late=s) for s in sets]}


CASES["H1"], CASES["A16c"] = foretold, lambda yes: foretold(not yes)


@case("A16")
def _(yes):
    at = 5000 if yes else 1000
    probes = dict.fromkeys(("fourier", "effective_rank"), jump(at, 0.3, 0.9))
    return {BASELINE: groks(late=(1, 2), collapse=at, probes=probes)}


@case("H2")
def _(yes):
    def run(slot):
        grokked = slot.config.weight_decay == 1
        return groks(5000 if grokked else None, early=four(0), lead=0.1 if grokked == yes else 0.05)

    return {tuple(sources.STUDY_A): run}


@case("H3")
def _(yes):
    def run(slot):
        return groks(
            5000 + slot.seed * (-250 if yes else 250), early=four(0), lead=0.05 + slot.seed / 100
        )

    return {BASELINE: run}


@case("H4", "H5")
def _(yes):
    def ablations(low, high):
        """The leading set, then two random ones, at two snapshots."""
        columns = {"restricted_loss": low, "excluded_loss": high}
        columns |= {
            "keep_correct": [250 * v - 250 for v in high],
            "drop_correct": [250 * v - 250 for v in low],
        }
        return {"irreps": [["ρ_1"]], "step": [0, 6000]} | {k: [v, v] for k, v in columns.items()}

    low, high = [1, 5, 5], [5, 1, 1]
    run = groks(late=(1,), ablations=ablations(low, high) if yes else ablations(high, low))
    return {BASELINE: run, selection.NO_DECAY_TRACE: {"ablations": ablations([3] * 3, [3] * 3)}}


@case("H6", "H7")
def _(yes):
    untouched = groks(2000, early=(1, 2, 3), late=(1, 2, 3))

    def intervened(slot):
        if not getattr(slot.config, "scale_irreps", None):  # a measurement has no such field
            return None
        boosted = slot.config.scale_irreps if slot.config.scale_factor > 1 else ()
        return groks(1000, late=(2, 3, *boosted)) if yes else untouched

    return {(BASELINE, *selection.GRID.values()): untouched}, intervened


def crossed(grid, winners):
    return {c: groks(1000, late=winners(split, init)) for (split, init), c in grid.items()}


@case("H8")
def _(yes):
    return crossed(selection.GRID, lambda split, init: (1 + split, 5 + init) if yes else (1, 2))


@case("H15")
def _(yes):
    return crossed(selection.ADAMW_GRID, lambda split, init: (1 + (split if yes else init), 20))


@case("A12c")
def _(yes):
    def adamw(slot):
        return groks(late=(22, 23) if yes else (1 + slot.seed, 5 + slot.seed))

    return crossed(selection.GRID, lambda split, init: (1 + split, 5 + init)) | {BASELINE: adamw}


@case("H9")
def _(yes):
    return {tuple(selection.REACH): groks(early=(1, 2), late=(1, 2) if yes else (5,))}


def world(id, yes):
    found = CASES[id](yes)
    return made_up.runs(*found) if isinstance(found, tuple) else made_up.runs(found)


@pytest.mark.parametrize("yes", [True, False], ids=["yes", "no"])
@pytest.mark.parametrize("id", CASES)
def test_every_criterion_can_hold_and_can_fail(id, yes):
    entry = judge(CLAIMS[id], world(id, yes))
    for result in filter(None, [entry, entry["first"]]):
        assert set(result["criteria"]) == {yes}, result["ours"]
        assert result["verdict"] == PARTS[CLAIMS[id].part][0 if yes else 2]


def test_no_verdict_function_lacks_its_cases():
    """Reported numbers share a few functions, and each of those needs one number's cases."""

    def function(claim):
        return claim.run.func if isinstance(claim.run, partial) else claim.run

    covered = {function(CLAIMS[id]) for id in CASES}
    lacking = [
        claim.id
        for claim in CLAIMS.values()
        if claim.run
        and function(claim) not in covered
        and not function(claim).__module__.startswith(TESTED_ELSEWHERE)
    ]
    assert lacking == []


# What each changed test was changed for: the first and the present one must part here.
TURNS = {
    "A4": (
        {decay.FROM_2000: groks(4500), decay.FROM_10000: groks(12_500)},
        "not reproduced",
        "partly",
    ),
    "A6": ({decay.UNTIL_8000: dipping(5000, 0.98)}, "not reproduced", "reproduced"),
    "A12": (
        {BASELINE: groks(late=(1, 2, 3))}
        | {(first.FP32, LR_3E3, rates.LR_1E2, MUON, rates.MUON_FAST): groks(late=(1, 2, 4))},
        "reproduced",
        "not reproduced",
    ),
    "A18": (
        {BASELINE_LONG: [groks(late=(1, 2))] + [groks(late=(*range(1, 8), "parity"))] * 2},
        "not reproduced",
        "reproduced",
    ),
    "B2": (
        sweep(lambda key: AS_REPORTED.get(key, FAILS)) | {mlp.SOURCE["adam", 0.03, 0]: MEMORISES},
        "partly",
        "reproduced",
    ),
}


@pytest.mark.parametrize("id", TURNS)
def test_a_changed_test_keeps_its_first_verdict(id):
    runs, before, now = TURNS[id]
    entry = judge(CLAIMS[id], made_up.runs(runs))
    assert (entry["first"]["verdict"], entry["verdict"]) == (before, now) and entry["hindsight"]
