"""Whether the early spectrum says which irreps win, whether a run groks, and when."""

import math
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from statistics import fmean

import numpy as np
from conditions import (
    BASELINE,
)
from irrep_measures import candidates, final_spectrum, ranking, winners
from matplotlib.figure import Figure
from scipy import stats
from transition_measures import TRANSITION, share_of_change

from analysis import sources
from analysis.cells import final_n_eff
from analysis.criteria import (
    significant,
)
from analysis.markers import grid
from groklab import Record
from groklab.report import measures as m
from groklab.report import words
from groklab.report.findings import Findings, Rows
from groklab.report.fragility import threshold
from groklab.report.ledger import Criteria
from groklab.report.plotting import HELD_OUT, REFERENCE, STRUCTURE, log_steps
from groklab.report.words import percent
from groklab.study import NotRun, Runs

script = import_module("07_irrep_selection")
reproduction = import_module("01_reproduction")
findings = Findings(script.SECTION, quote_conditions=False)

predict, EARLY_STEP = m.once(script.predict), script.EARLY_STEP
MOST_ORDERS = 50_000  # the permutation test is exact up to eight seeds, and sampled beyond


def hit_rate(predicted: frozenset[str], won: frozenset[str]) -> float:
    return len(predicted & won) / len(predicted)


def hits(record: Record) -> float:
    """The hit rate of a run's own early prediction."""
    return hit_rate(predict(record), winners(record))


def chance(record: Record) -> float:
    """The hit rate of a blind guess."""
    return len(winners(record)) / len(candidates(record.spectrum()))


def early_lead(record: Record) -> float:
    """The share of power that the predicted irreps hold at the early step."""
    spectrum = record.spectrum(EARLY_STEP)
    return float(spectrum.power[spectrum.group.indices(predict(record))].sum())


def unseen(runs: Runs, least: int = 1) -> list[Record]:
    """The grokked baseline seeds that the rule was not fixed on."""
    found = [r for r in runs[BASELINE] if r.config.seed not in script.SEEN_SEEDS and m.grokked(r)]
    if len(found) < least:
        raise NotRun
    return found


def permutation_test(records: Sequence[Record], step: float = EARLY_STEP) -> tuple[float, float]:
    """(mean hit rate, one-sided p) against pairing predictions with other seeds' winners.

    Unlike blind guessing, that null allows for irreps that win often in every seed.
    """
    rates = np.array([[hit_rate(predict(a, step), winners(b)) for b in records] for a in records])
    if len(rows := np.arange(len(records))) == 1:
        return float(rates[0, 0]), 1.0
    test = stats.permutation_test(
        (rows,), lambda order, axis: rates[rows, order.astype(int)].mean(axis), permutation_type="pairings",
        vectorized=True, n_resamples=MOST_ORDERS, alternative="greater", rng=0,
    )  # fmt: skip
    return float(test.statistic), float(test.pvalue)


def early_change(record: Record, name: str, until: float) -> float:
    """The part of a probe's whole change that falls between t_memorise and `until` × t_grok."""
    if not m.grokked(record):
        return math.nan
    start, end = m.event(record, "t_memorise"), until * m.event(record)
    return abs(share_of_change(record, name, m.at(record, name, end) - m.at(record, name, start)))


@findings.conclusion(
    "A16",
    "Nothing that the source measured moves before the jump: there is no early warning.",
    "probes flat before the jump",
)
def no_warning(runs: Runs) -> Criteria:
    """Between t_memorise and 0.3 t_grok each of the study's probes makes under a fifth of its whole
    change (median over baseline seeds): N_eff, Fourier concentration, effective rank."""
    for name, label in (
        ("n_eff", "N_eff"),
        ("fourier", "concentration"),
        ("effective_rank", "rank"),
    ):
        early = partial(early_change, name=name, until=threshold(TRANSITION[0]))
        value = m.over_seeds(runs[BASELINE], early)
        yield value < threshold(0.2), f"{label}: {percent(value)}"


@findings.control(
    "A16c", "The full spectrum gives no early sign either.", "an early sign in which irreps lead"
)
def hidden_progress(runs: Runs) -> Criteria:
    """The spectrum at step 500 does not predict the winners of baseline seeds 3 to 9
    (permutation p of at least 0.05)."""
    records = unseen(runs, 4)  # fewer seeds cannot reach p < 0.05
    hits, p = permutation_test(records)
    yield not significant(p), f"hit rate {percent(hits)} on {len(records)} seeds, p = {p:.4f}"


@findings.hypothesis("H1", "The spectrum at step 500 predicts which irreps win.")
def which(runs: Runs) -> Criteria:
    """On baseline seeds 3 to 9, the four leading two-dimensional irreps at step 500 are among the
    final ones more often than another seed's are (exact permutation p < 0.05), while median
    held-out accuracy is under 5%."""
    records = unseen(runs, 4)
    hits, p = permutation_test(records)
    accuracy = m.over_seeds(records, lambda r: m.at(r, "test", EARLY_STEP))
    yield (
        significant(p) and accuracy < threshold(0.05),
        (
            f"hit rate {percent(hits)}, chance {percent(fmean(map(chance, records)))}, "
            f"p = {p:.4f}, {len(records)} seeds, held-out accuracy {accuracy:.1%}"
        ),
    )


@findings.hypothesis("H2", "The same spectrum predicts whether a run groks.")
def whether(runs: Runs) -> Criteria:
    """Over seed 0 of Study A's AdamW conditions on 30% of D48 that memorise, the four leaders'
    share at step 500 is larger in those that grok (one-sided Mann-Whitney p < 0.05)."""
    base = runs.first(BASELINE).config
    alike = [
        condition
        for condition in sources.STUDY_A
        if (c := runs.planned(condition)[0].config).task == base.task
        and c.fraction == base.fraction
        and c.optimizer == "adamw"
    ]
    records = list(filter(m.memorised, map(runs.first, alike)))
    yes, no = ([early_lead(r) for r in records if m.grokked(r) == flag] for flag in (True, False))
    if yes and no:
        test = stats.mannwhitneyu(yes, no, alternative="greater")
        area = test.statistic / (len(yes) * len(no))
        yield (
            significant(test.pvalue),
            f"AUC {area:.2f}, p = {test.pvalue:.2f}, {len(yes)} against {len(no)} runs",
        )


@findings.hypothesis("H3", "The same spectrum predicts when a run groks.")
def when(runs: Runs) -> Criteria:
    """Over the baseline's seeds, a larger share of the four leaders at step 500 goes with a smaller
    t_grok (one-sided Spearman p < 0.05)."""
    records = runs[BASELINE]
    times = [m.event(r) for r in records]
    if len(records) >= 4 and len(set(times)) > 1:
        test = stats.spearmanr(list(map(early_lead, records)), times, alternative="less")
        yield (
            significant(test.pvalue),
            f"rank correlation {test.statistic:.2f}, p = {test.pvalue:.3f}, {len(records)} seeds",
        )


@findings.hypothesis("H9", "The early prediction carries over to other groups and depths.")
def carries_over(runs: Runs) -> Criteria:
    """For each (one seed), the run groks after step 500 and the hit rate is above chance."""
    for condition in script.REACH:
        r = runs.first(condition)
        text = f"{condition.name}: {percent(hits(r))} against {percent(chance(r))}"
        text += f", t_grok {words.events([r])}"
        yield EARLY_STEP < m.event(r) < math.inf and hits(r) > chance(r), text


@findings.number("prediction.seeds")
def scored_seeds(runs: Runs) -> str:
    return str(len(unseen(runs)))


@findings.number("prediction.init", 0)
@findings.number("prediction.step-100", 100)
@findings.number("prediction.hits", EARLY_STEP)
def mean_hits(runs: Runs, step: int) -> str:
    return percent(fmean(hit_rate(predict(r, step), winners(r)) for r in unseen(runs)))


@findings.number("early.change", TRANSITION[0])
@findings.number("early.change.half", 0.5)
def n_eff_change(runs: Runs, until: float) -> str:
    return percent(m.over_seeds(runs[BASELINE], partial(early_change, name="n_eff", until=until)))


@findings.number("early.accuracy.half")
def accuracy_half_way(runs: Runs) -> str:
    grokked = list(filter(m.grokked, runs[BASELINE]))
    return percent(m.over_seeds(grokked, lambda r: m.at(r, "test", m.event(r) / 2)))


@findings.number("prediction.p")
def p_value(runs: Runs) -> str:
    return f"{permutation_test(unseen(runs))[1]:.4f}"


@findings.number("prediction.chance")
def mean_chance(runs: Runs) -> str:
    return percent(fmean(map(chance, unseen(runs))))


@findings.number("prediction.accuracy")
def early_accuracy(runs: Runs) -> str:
    return f"{m.over_seeds(unseen(runs), lambda r: m.at(r, 'test', EARLY_STEP)):.1%}"


@findings.table(reproduction.SECTION, script.SECTION)
def survivors(runs: Runs) -> Rows:
    """The baseline's final leading irreps, largest first, and how many group elements the
    two-dimensional ones among them tell apart. Predicted are the four that lead at step 500."""
    return [
        {
            "seed": str(r.config.seed),
            "t_grok": words.events([r]),
            "N_eff": final_n_eff([r]),
            "leading irreps": " ".join(final_spectrum(r).leading),
            "told apart": str(r.spectrum().group.distinguished(winners(r))),
            "predicted": " ".join(x for x in ranking(r, EARLY_STEP) if x in predict(r)),
            "hits": percent(hits(r)),
        }
        for r in runs[BASELINE]
    ]


@findings.table()
def reach(runs: Runs) -> Rows:
    """The prediction from step 500 on other groups and depths. One seed each. It picks among the
    irreps of dimension two or more, where there are any, and never more than half of them."""
    return [
        {
            "condition": condition.name,
            "t_grok": words.events([r]),
            "held out at step 500": f"{m.at(r, 'test', EARLY_STEP):.1%}",
            "N_eff": final_n_eff([r]),
            "hit rate": percent(hits(r)),
            "chance": percent(chance(r)),
        }
        for condition, (r,) in runs.present(script.REACH).items()
    ]


@findings.figure()
def prediction(runs: Runs) -> Figure:
    """The winners are partly known long before accuracy moves: the share of each step's four
    leading irreps that go on to win. Lines are means over all baseline seeds, the pilot's too,
    until the first of them stops. The vertical marks the step at which the rule is scored."""
    records = runs[BASELINE]
    figure, (axes,) = grid(1, 1, 1.5)
    steps = min((r.power()[0] for r in records), key=len)
    rates = [fmean(hit_rate(predict(r, step), winners(r)) for r in records) for step in steps]
    curves = {
        "leaders that go on to win": rates,
        "held-out accuracy": [fmean(m.at(r, "test", step) for r in records) for step in steps],
        "a blind guess": [fmean(map(chance, records))] * len(steps),
    }
    lines = (STRUCTURE, "-"), (HELD_OUT, "-"), (REFERENCE, ":")
    for (label, values), (colour, dashes) in zip(curves.items(), lines, strict=True):
        axes.plot(steps, 100 * np.array(values), dashes, color=colour, label=label)
    axes.axvline(EARLY_STEP, color=REFERENCE, linewidth=0.5)
    log_steps(axes, steps[-1])
    axes.set(ylabel="%", ylim=(-3, 100))
    figure.legend(loc="outside right center", handlelength=2.4)
    return figure
