"""Section 04: the learning rate and the optimizer, and the shrinkage per step, which is lr × decay."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, partial
from importlib import import_module
from statistics import fmean

import numpy as np
from conditions import BASELINE, BASELINE_LONG, LR_3E3, MUON
from irrep_measures import overlap, winners
from matplotlib.figure import Figure

from analysis.criteria import FACTOR, agrees, falls, majority, medians
from analysis.dips import dips_figure
from analysis.markers import T_GROK, event_points, grid, looks, step_ticks
from analysis.regression import Interval, censored_fit
from analysis.reported import event_figure, event_rows, event_table
from groklab import Record
from groklab.report import measures as m
from groklab.report import words
from groklab.report.comparison import compare
from groklab.report.findings import Findings, Rows
from groklab.report.fragility import threshold
from groklab.report.labels import phrase
from groklab.report.ledger import Criteria
from groklab.report.plotting import HELD_OUT
from groklab.report.words import percent
from groklab.study import Condition, Runs

script = import_module("04_lr_optimizer")
reproduction = import_module("01_reproduction")
findings = Findings(script.SECTION)

RATES = [script.LR_3E4, BASELINE, LR_3E3, script.LR_1E2]
MUON_RATES = [script.MUON_SLOW, MUON, script.MUON_FAST]
GRIDS: dict[str, dict[float, list[Condition]]] = script.GRIDS
SOURCES = [c for c in script.SECTION.conditions if not c.control]
CONTROLS = [*script.FILLING, *script.COSINE]
UNSTABLE = 0.1
EQUAL = "runs at equal rate × decay"


def same_seed_overlaps(runs: Runs, a: Condition, b: Condition) -> list[float]:
    runs[a], runs[b]  # both must have been run
    ours, theirs = runs.finished(a), runs.finished(b)
    pairs = [(ours[seed], theirs[seed]) for seed in ours if seed in theirs]
    return [overlap(winners(x), winners(y)) for x, y in pairs if m.grokked(x) and m.grokked(y)]


def late_dips(record: Record, end: float) -> float:
    """Share of the evaluations in the last quarter before `end` with held-out accuracy under 0.95."""
    window = (record.steps > 0.75 * end) & (record.steps <= end)
    return float(np.mean(record.accuracy("test")[window] < m.DIP))


def grid_runs(runs: Runs, optimizer: str) -> list[Record]:
    return [r for row in GRIDS[optimizer].values() for c in row for r in runs[c]]


def interval(values: Interval) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(*values)


def fit_exponents(records: Sequence[Record]) -> dict[str, Interval] | None:
    """a and b in t_grok ∝ lr^a × shrinkage^b, over the runs that fit their training set.

    Decay strong enough to prevent memorising is another regime, which no power law spans.
    """
    points = tuple(
        (r.config.lr, r.config.weight_decay, min(m.event(r), r.summary["steps"]), m.grokked(r))
        for r in filter(m.memorised, records)
    )
    return _power_law(points)


@cache  # the ledger, a table and several numbers all ask for it
def _power_law(points: tuple[tuple[float, float, float, bool], ...]) -> dict[str, Interval] | None:
    lr, decay, steps, grokked = np.reshape(points, (-1, 4)).T
    x = np.log(np.column_stack([lr, lr * decay]))
    if grokked.sum() < 5 or np.linalg.matrix_rank(x - x.mean(axis=0), 0.01) < 2:
        return None
    fit = censored_fit(x, np.log(np.maximum(1, steps)), grokked == 0)
    return dict(zip(("lr", "shrinkage"), fit, strict=True))


@findings.conclusion(
    "A7",
    "The learning rate sets the plateau: a higher one memorises later and groks sooner.",
    "gap none / 17.7 / 3.4 / 1.0",
)
def learning_rate(runs: Runs) -> Criteria:
    """Over AdamW rates 0.0003 to 0.01, the median gap falls, at least fivefold from 0.001 on;
    median t_memorise grows from 0.001 on; median t_grok falls."""
    gaps, text = medians(runs, RATES, "gap")
    yield falls(gaps) and gaps[1] >= threshold(5) * gaps[-1], text
    times, text = medians(runs, RATES, "t_memorise")
    yield falls(times[:0:-1]), text
    times, text = medians(runs, RATES, "t_grok")
    yield falls(times), text


@findings.control(
    "A7c",
    "The learning rate sets the gap at equal shrinkage too.",
    EQUAL,
    "contradicted",
)
def rate(runs: Runs) -> Criteria:
    """At the baseline's lr × decay, the median gap falls with the rate, at least fivefold; and so
    does median t_grok, by any amount."""
    gaps, text = medians(runs, GRIDS["AdamW"][0.001], "gap")
    yield falls(gaps) and gaps[0] >= threshold(5) * gaps[-1], text
    times, text = medians(runs, GRIDS["AdamW"][0.001], "t_grok")
    yield falls(times), text


def small_gaps(runs: Runs) -> tuple[bool, str]:
    reported = (500 / 325, 450 / 350, 325 / 225)
    gaps = [[m.event(r, "gap") for r in runs[c]] for c in MUON_RATES]
    return all(map(agrees, reported, gaps)), medians(runs, MUON_RATES, "gap")[1]


def muon_by_dips(runs: Runs) -> Criteria:
    """Each reported Muon gap agrees with ours; in seed 0, run to 10,000 steps, under 10% of the
    evaluations after t_grok fall below 0.95 for each Muon rate; and at least 10% do for AdamW."""
    yield small_gaps(runs)
    dips = [m.dips(runs.first(c)) for c in MUON_RATES]
    yield all(d < UNSTABLE for d in dips), f"Muon dips {' / '.join(map(percent, dips))}"
    adamw = m.dips(runs.first(script.LR_1E2))
    yield adamw >= UNSTABLE, f"AdamW dips {percent(adamw)}"


@findings.conclusion(
    "A8",
    "Muon has almost no plateau at any of three rates, and ends stable; AdamW at 0.01 does not.",
    "gap 1.5 / 1.3 / 1.4",
    hindsight="The source means stable at the end. It calls its baseline stable, whose dips fail "
    "the first test. Two more seeds were then added.",
    first=muon_by_dips,
)
def muon(runs: Runs) -> Criteria:
    """Each reported Muon gap agrees with ours; run to 10,000 steps, the median final held-out
    accuracy is above 0.95 for each Muon rate; and not for AdamW."""
    yield small_gaps(runs)
    level = threshold(m.DIP, origin=1)
    *ours, adamw = (
        m.over_seeds(runs[script.RUN_ON[c]], partial(m.final, name="test"))
        for c in (*MUON_RATES, script.LR_1E2)
    )
    yield min(ours) > level, f"Muon ends at {' / '.join(map(percent, ours))}"
    yield adamw <= level, f"AdamW at {percent(adamw)}"


@findings.control("A8c", "Muon keeps its small gap at the baseline's shrinkage.", EQUAL)
def muon_at_equal_shrinkage(runs: Runs) -> Criteria:
    """For each Muon rate with lr × decay = 0.001, the median gap is at most 1.5 × 1.5."""
    for c in GRIDS["Muon"][0.001]:
        gap = m.typical(runs[c], "gap")
        yield gap <= 1.5 * threshold(FACTOR), f"{c.name}: gap {words.events(runs[c], 'gap')}"


def overlaps_with_baseline(runs: Runs) -> Iterator[tuple[str, list[float]]]:
    for label, conditions in (("rate", RATES[2:]), ("Muon", MUON_RATES[1:])):
        yield label, [o for c in conditions for o in same_seed_overlaps(runs, BASELINE, c)]


def any_difference(runs: Runs) -> Criteria:
    """On most seeds the final leading irreps differ from the baseline's, with a higher AdamW rate;
    and with Muon."""
    for label, overlaps in overlaps_with_baseline(runs):
        differing = sum(o < 1 for o in overlaps)
        text = f"{label}: {differing} of {len(overlaps)} pairs differ"
        yield majority(differing, len(overlaps)), text


@findings.conclusion(
    "A12",
    "The optimizer and learning rate change which irreps survive.",
    "no irrep shared by five runs",
    hindsight="A mere change of precision passes the first test.",
    first=any_difference,
)
def survivors(runs: Runs) -> Criteria:
    """The winners overlap the baseline's on the same seed less, by a factor of 1.5, than when
    precision alone is changed: with a higher AdamW rate; and with Muon."""
    rounding = same_seed_overlaps(runs, BASELINE, reproduction.FP32)
    for label, overlaps in overlaps_with_baseline(runs):
        if overlaps and rounding:
            ours, theirs = fmean(overlaps), fmean(rounding)
            yield threshold(FACTOR) * ours < theirs, f"{label}: {ours:.2f} against {theirs:.2f}"


@findings.hypothesis("H10", "Shrinkage sets t_grok more than the step size does.")
def power_law(runs: Runs) -> Criteria:
    """For AdamW, and for Muon: in a censored fit of t_grok to powers of lr and lr × decay, the 95%
    interval of the second exponent is below zero, and that exponent is the larger in size."""
    for optimizer in GRIDS:
        if fit := fit_exponents(grid_runs(runs, optimizer)):
            text = ", ".join(f"{k} {interval(v)}" for k, v in fit.items())
            holds = fit["shrinkage"][2] < 0 and abs(fit["shrinkage"][0]) > abs(fit["lr"][0])
            yield holds, f"{optimizer}: {text}"


@findings.hypothesis("H11", "Muon groks sooner than AdamW at equal shrinkage.")
def advantage(runs: Runs) -> Criteria:
    """At lr × decay = 0.001, Muon's best median t_grok is below AdamW's best by a factor of 1.5."""
    (adamw, slow), (muon, fast) = (medians(runs, GRIDS[o][0.001], "t_grok") for o in GRIDS)
    yield threshold(FACTOR) * min(muon) < min(adamw), f"Muon {fast}, AdamW {slow}"


@findings.hypothesis("H12", "Cosine annealing ends the oscillation after grokking.")
def annealing(runs: Runs) -> Criteria:
    """For each rate (one seed), in the last quarter of the annealed run, under 1% of evaluations
    are below 0.95, and fewer than over the same steps at a constant rate."""
    for c, constant in script.COSINE.items():
        end = runs.first(c).summary["steps"]
        ours, theirs = (late_dips(runs.first(each), end) for each in (c, constant))
        yield (
            ours < min(threshold(UNSTABLE / 10), theirs),
            f"{c.name}: {percent(ours)} against {percent(theirs)}",
        )


def passes(record: Record, level: float) -> float:
    """The first step with held-out accuracy above this level."""
    steps = record.steps[record.accuracy("test") > level]
    return float(steps[0]) if len(steps) else math.inf


@findings.number("muon.by-optimizer", "optimizer", 0.99)
@findings.number("muon.by-decay", "decay", 0.99)
@findings.number("muon.by-optimizer.90", "optimizer", 0.9)
@findings.number("muon.by-decay.90", "decay", 0.9)
def speed_up(runs: Runs, cause: str, level: float) -> str:
    """From the baseline to Muon at 0.02, by way of that Muon at the baseline's shrinkage."""
    between = GRIDS["Muon"][0.001][1]
    slow, fast = (BASELINE, between) if cause == "optimizer" else (between, MUON)
    return f"{compare(runs[slow], runs[fast], partial(passes, level=level)):.1f}"


@findings.number("shrinkage.adamw.rising", "AdamW")
@findings.number("shrinkage.muon.rising", "Muon")
def rising_rows(runs: Runs, optimizer: str) -> str:
    """The rows of equal shrinkage along which median t_grok never falls."""
    rows = GRIDS[optimizer].values()
    return words.count_of([falls(medians(runs, row, "t_grok")[0][::-1]) for row in rows])


def fitted_runs(runs: Runs, optimizer: str) -> str:
    return str(sum(map(m.memorised, grid_runs(runs, optimizer))))


def exponent(runs: Runs, optimizer: str, factor: str) -> str:
    fit = fit_exponents(grid_runs(runs, optimizer))
    return interval(fit[factor]) if fit else "undefined"


def dips_while_annealing(runs: Runs, condition: Condition, annealed: Condition) -> str:
    end = runs.first(annealed).summary["steps"]
    return percent(late_dips(runs.first(condition), end))


for optimizer in GRIDS:
    findings.number(f"exponent.{optimizer}.runs", optimizer)(fitted_runs)
    for factor in ("lr", "shrinkage"):
        findings.number(f"exponent.{optimizer}.{factor}", optimizer, factor)(exponent)
for annealed, constant in script.COSINE.items():
    findings.number(f"{annealed.name}.late", annealed, annealed)(dips_while_annealing)
    findings.number(f"{annealed.name}.late.constant", constant, annealed)(dips_while_annealing)

event_table(
    findings,
    "optimizers",
    "Learning rates and optimizers; the baseline is AdamW at 0.001.",
    SOURCES,
)


@findings.table()
def stability(runs: Runs) -> Rows:
    """Stability after grokking, seed 0. A dip is an evaluation after t_grok with held-out accuracy
    below 0.95; final is the median over the last fifth of the run, from t_grok on."""
    conditions = [c for c in SOURCES if runs.planned(c)[0].config.stop_factor is None]
    return [
        {
            "condition": c.name,
            "t_grok": words.events([r]),
            "run to": f"{r.summary['steps']:,}",
            "dips": percent(m.dips(r)),
            "final train": f"{m.final(r, 'train'):.1%}",
            "final held out": f"{m.final(r, 'test'):.1%}",
        }
        for c, (r, *_) in runs.present(conditions).items()
    ]


@findings.table()
def equal_shrinkage(runs: Runs) -> Rows:
    """The lr × decay grid, in blocks of equal shrinkage: 0.001, 0.003 and 0.01 for AdamW, and 0.001,
    0.005 and 0.02 for Muon."""
    runs.present(CONTROLS)
    conditions = [c for grid in GRIDS.values() for row in grid.values() for c in row]
    return [
        {k: v for k, v in row.items() if k != "reported"} for row in event_rows(runs, conditions)
    ]


@findings.table()
def exponents(runs: Runs) -> Rows:
    """Exponents of t_grok in the learning rate and in the shrinkage lr × decay, with 95% likelihood
    intervals, from a censored log-normal fit to the runs that memorise."""
    rows = []
    for optimizer in GRIDS:
        records = grid_runs(runs, optimizer)
        fit = fit_exponents(records) or {}
        row = {"optimizer": optimizer, "runs": str(sum(map(m.memorised, records)))}
        rows.append(row | {name: interval(v) for name, v in fit.items()})
    return rows


event_figure(
    findings,
    "learning_rates",
    "At decay 1, a higher rate or Muon closes the gap. In the last three rows the decay is cut, to "
    "keep rate × decay at the baseline's value, and the gap is back",
    {
        phrase(c.config, ["optimizer", "lr"]) + f", decay {c.config.weight_decay:g}": c
        for c in (*RATES, *MUON_RATES, *GRIDS["AdamW"][0.001][1:], GRIDS["Muon"][0.001][1])
    },
)


@findings.figure()
def stability_curves(runs: Runs) -> Figure:
    """High rates bring dips, and Muon's are shallower than AdamW's: held-out accuracy of
    seed 0 at three rates of each. The baseline is AdamW at 0.001."""
    return dips_figure(runs, [BASELINE_LONG, LR_3E3, script.LR_1E2, *MUON_RATES], 2)


@findings.figure()
def shrinkage(runs: Runs) -> Figure:
    """Shrinkage hastens grokking, and a larger step does not: t_grok against the learning rate, at
    three values of the shrinkage, rate × decay. Marks are seeds, and lines join medians. A hollow
    mark had not grokked by that step."""
    runs.present(CONTROLS)
    figure, panels = grid(1, 2, 1.9, sharey=True)
    for axes, (optimizer, rows) in zip(panels, GRIDS.items(), strict=True):
        rates = [c.config.lr for c in next(iter(rows.values()))]
        medium, light, dark, _ = looks(HELD_OUT)
        shades = light, medium, dark
        for side, (product, row), look in zip((-1, 0, 1), rows.items(), shades, strict=True):
            cells = {x + side / 5: runs[c] for x, c in enumerate(row) if runs.finished(c)}
            for x, records in cells.items():
                event_points(axes, records, "t_grok", x, look)
            middle = [m.typical(records) for records in cells.values()]
            axes.plot([*cells], middle, label=f"{product:g}", markevery=[], linewidth=0.8, **look)
        axes.set_xticks(range(len(rates)), [f"{rate:g}" for rate in rates])
        axes.set(xlabel=f"{optimizer}'s learning rate", yscale="log")
        step_ticks(axes.yaxis)
        axes.legend(
            title="shrinkage", title_fontsize=7, loc="center left", bbox_to_anchor=(1, 0.5),
            handlelength=2.6, borderaxespad=0,
        )  # fmt: skip
    panels[0].set_ylabel(T_GROK)
    return figure
