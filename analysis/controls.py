"""Whether each source conclusion survives a control that the source did not run."""

import math
from collections.abc import Callable
from typing import Literal

from analysis import measures as m
from analysis import outcomes, selection
from analysis.claims_a import falls, n_eff_by_outcome, none_groks, share_grokked
from analysis.ledger import CONTROL, Claim, Criteria, Test, claim, percent, show, show_all
from analysis.outcomes import classify
from analysis.shrinkage import GRIDS
from groklab import Record
from groklab.study import NotRun, Runs

CLAIMS: list[Claim] = []

GDN_SETTINGS = {"Muon": "Muon 0.02", "40% data": "40% data", "50% data": "50% data"}  # -> attention
FLAT = 15  # an embedding with a larger N_eff has not collapsed
KEY_NORMS: tuple[Literal["rms", "l2"], ...] = ("rms", "l2")


def gdn_name(setting: str, key_norm: str) -> str:
    return f"GDN, GDN, {key_norm.upper()} keys, {setting}"


def pure_gdn(runs: Runs) -> list[Record]:
    return [
        r for setting in GDN_SETTINGS for norm in KEY_NORMS for r in runs[gdn_name(setting, norm)]
    ]


def stopped_flat(runs: Runs) -> dict[str, list[int]]:
    """By condition, the pure GDN seeds that grok with a flat embedding and stop soon after."""
    found: dict[str, list[int]] = {}
    for name in (gdn_name(setting, norm) for setting in GDN_SETTINGS for norm in KEY_NORMS):
        for seed, r in runs.finished(name).items():
            if r.config.stop_factor and m.at_grok(r, "n_eff") > FLAT:
                found.setdefault(name, []).append(seed)
    return found


def long_name(name: str) -> str:
    return f"{name}, long"


def long_gdn(runs: Runs) -> list[tuple[str, Record]]:
    """(condition, longer repeat) for each of those seeds."""
    pure_gdn(runs)  # not tested before the controls exist
    return [(name, r) for name in stopped_flat(runs) for r in runs[long_name(name)]]


def d48_runs(runs: Runs) -> list[Record]:
    """Every finished run on the baseline's group, once each."""
    task = runs.first("baseline").config.task
    names = [name for name, slots in runs.slots.items() if slots[0].config.task == task]
    return list({r.sha256: r for name in names for r in runs.finished(name).values()}.values())


def control(conclusion: str, statement: str) -> Callable[[Test], Test]:
    return claim(CLAIMS, f"{conclusion}c", statement, verdicts=CONTROL)


@control("A1", "Grokking does not depend on bf16 products.")
def precision(runs: Runs) -> Criteria:
    """Most fp32 seeds grok; their median t_grok agrees with the baseline's seeds."""
    yield share_grokked(runs, "baseline, fp32")
    fp32 = m.typical(runs["baseline, fp32"])
    ours = [m.event(r) for r in runs["baseline"]]
    yield m.agrees(fp32, ours), f"t_grok {show(fp32)} against {show(m.typical(runs['baseline']))}"


@control("A3", "Without decay there is no grokking in fp32 either.")
def no_decay(runs: Runs) -> Criteria:
    """No fp32 run without decay groks."""
    yield none_groks(runs, "decay 0, fp32")


@control("A7", "The learning rate sets the gap at equal shrinkage too.")
def rate(runs: Runs) -> Criteria:
    """At the baseline's lr × decay, the median gap falls with the rate, at least fivefold; and so
    does median t_grok, by any amount."""
    gaps, times = (
        [m.typical(runs[n], k) for n in GRIDS["AdamW"][0.001]] for k in ("gap", "t_grok")
    )
    yield falls(gaps) and gaps[0] >= 5 * gaps[-1], f"gap {show_all(gaps, 1)}"
    yield falls(times), f"t_grok {show_all(times)}"


@control("A8", "Muon keeps its small gap at the baseline's shrinkage.")
def muon(runs: Runs) -> Criteria:
    """For each Muon rate with lr × decay = 0.001, the median gap is at most 1.5 × 1.5."""
    for name in GRIDS["Muon"][0.001]:
        gap = m.typical(runs[name], "gap")
        yield gap <= 1.5 * m.FACTOR, f"{name}: gap {show(gap, 1)}"


@control("A9", "The collapse comes with grokking under other mixers too.")
def collapse(runs: Runs) -> Criteria:
    """Every pure GDN run that groks has a final N_eff of at most 12."""
    yes, _ = n_eff_by_outcome(pure_gdn(runs))
    if not math.isnan(yes[0]):
        yield yes[-1] <= 12, f"{sum(v <= 12 for v in yes)} of {len(yes)}; up to {show(yes[-1], 1)}"


@control("A10", "The survivors are smallest, and faithful beyond chance.")
def minimal(runs: Runs) -> Criteria:
    """In most grokked baseline seeds one two-dimensional irrep survives, which is enough for D48;
    the survivors are faithful more often than random sets of their size (p < 0.05)."""
    records = list(filter(m.grokked, runs["baseline"]))
    sizes = [len(m.winners(r)) for r in records] or [0]
    yield 2 * sizes.count(1) > len(records), f"{min(sizes)} to {max(sizes)} survive"
    count, expected, p = selection.faithfulness(records)
    yield (
        p < selection.ALPHA,
        f"{count} of {len(records)} faithful, {expected:.1f} by chance, p = {p:.2f}",
    )


@control("A11", "N_eff separates the outcomes over every D48 run in the project.")
def separation(runs: Runs) -> Criteria:
    """With the GDN controls included, every run that groks ends below every run that only
    memorises."""
    pure_gdn(runs)
    yes, no = n_eff_by_outcome(d48_runs(runs))
    yield yes[-1] < no[0], f"grokked up to {show(yes[-1], 1)}, memorised only from {show(no[0], 1)}"


@control("A12", "The optimizer changes the winners when split and init are held fixed.")
def optimizer(runs: Runs) -> Criteria:
    """AdamW and Muon on one split and init overlap no more than two Muon runs that share the split
    alone; or than two that share the init alone."""
    pairs = selection.grid_pairs(runs)
    if pairs["both, other optimizer"]:
        ours = selection.mean_overlap(pairs["both, other optimizer"])
        for shared in ("split", "init"):
            theirs = selection.mean_overlap(pairs[shared])
            yield ours <= theirs, f"{ours:.2f} against {theirs:.2f} for the same {shared}"


@control("A15", "Pure GDN does not grok with Muon or with more data.")
def attention(runs: Runs) -> Criteria:
    """No pure GDN run groks, with either kind of key."""
    records = pure_gdn(runs)
    count = sum(map(m.grokked, records))
    yield count == 0, f"{count} of {len(records)} grok"


@control("A16", "The full spectrum gives no early sign either.")
def hidden_progress(runs: Runs) -> Criteria:
    """The spectrum at step 500 does not predict the winners of baseline seeds 3 to 9
    (permutation p of at least 0.05)."""
    if len(records := selection.unseen(runs)) < 4:  # fewer seeds cannot reach p < 0.05
        raise NotRun("baseline")
    hits, p = selection.permutation_test(records)
    yield p >= selection.ALPHA, f"hit rate {percent(hits)} on {len(records)} seeds, p = {p:.4f}"


@control("B1", "AdamW's outcomes hold over five seeds and at every epoch.")
def logging(runs: Runs) -> Criteria:
    """The share that groks on the source's grid lies in the reported interval; most runs that
    look direct there are still direct when every epoch is logged."""
    records = outcomes.all_seeds(runs, "adamw")
    count = sum(classify(r).kind == "grokking" for r in records)
    yield 0.189 <= count / len(records) <= 0.733, f"{count} of {len(records)} grok"
    direct = [r for r in records if classify(r).kind == "direct"]
    still = sum(classify(r, every_epoch=True).kind == "direct" for r in direct)
    yield 2 * still > len(direct), f"{still} of {len(direct)} stay direct"


@control("B2", "Decay stops Adam from learning at a smaller scale too.")
def small_decay(runs: Runs) -> Criteria:
    """With L2 decay from 0.00001 to 0.001, training accuracy never passes."""
    kinds = [classify(r, every_epoch=True) for r in outcomes.wide_runs(runs, "adam")]
    learn, generalise = sum(o.kind != "failure" for o in kinds), sum(o.generalises for o in kinds)
    yield learn == 0, f"{learn} of {len(kinds)} learn, {generalise} generalise"


def _never_generalises(runs: Runs, optimizer: str) -> tuple[bool, str]:
    kinds = [classify(r, every_epoch=True).kind for r in outcomes.wide_runs(runs, optimizer)]
    grok, direct = kinds.count("grokking"), kinds.count("direct")
    return grok + direct == 0, f"{optimizer}: {grok} of {len(kinds)} grok, {direct} direct"


@control("B3", "SGD with momentum does not grok on a wider grid.")
def momentum(runs: Runs) -> Criteria:
    """No run generalises with rates up to 0.3 and decay up to 0.001."""
    yield _never_generalises(runs, "momentum")


@control("B4", "Plain SGD fails on a wider grid.")
def sgd(runs: Runs) -> Criteria:
    """With rates up to 3 and decay up to 0.001, training accuracy never passes."""
    kinds = [classify(r, every_epoch=True).kind for r in outcomes.wide_runs(runs, "sgd")]
    yield set(kinds) == {"failure"}, f"{kinds.count('failure')} of {len(kinds)} fail"


@control("B5", "Transitions end by epoch 600 in other seeds too.")
def horizon(runs: Runs) -> Criteria:
    """Over five seeds and every epoch, no run first passes on held-out data after epoch 600."""
    records = outcomes.all_seeds(runs, *outcomes.OPTIMIZERS)
    last = max(classify(r, every_epoch=True).test_epoch or 0 for r in records)
    yield last <= 600, f"epoch {last}"


@control("B6", "Adaptive steps and decoupled decay are needed on a wider grid too.")
def adaptive(runs: Runs) -> Criteria:
    """No run generalises with plain SGD; with momentum; with Adam and L2 decay."""
    for name in outcomes.WIDE_RATES:
        yield _never_generalises(runs, name)
