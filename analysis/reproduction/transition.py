"""Do different runs take one course through the jump, once their steps are rescaled by t_grok?"""

import math
from functools import partial
from itertools import combinations
from statistics import fmean

import numpy as np
from conditions import (
    BASELINE,
    BASELINE_LONG,
)
from matplotlib.figure import Figure
from transition_measures import TRANSITION, around_grok, transition_share

from analysis import sources
from analysis.criteria import (
    FACTOR,
)
from analysis.markers import (
    T_GROK,
    grid,
    legend_above,
    looks,
    marks_only,
    median_line,
)
from analysis.reproduction.design import FINDINGS, STATISTICS, script
from groklab import Record
from groklab.algebra.spectrum import Floats
from groklab.report import measures as m
from groklab.report import words
from groklab.report.findings import Rows
from groklab.report.fragility import threshold
from groklab.report.ledger import Criteria
from groklab.report.plotting import (
    HELD_OUT,
    INK,
    N_EFF,
    REFERENCE,
    STRUCTURE,
)
from groklab.report.words import show
from groklab.study import Runs


def near_the_mean_curve(runs: Runs) -> Criteria:
    """Seed 0 of each, from 0.3 to 2 t_grok: none is more than 0.1 (root mean square) from the mean
    curve, in held-out accuracy; and in Fourier concentration."""
    records = [runs.first(c) for c in script.ALIGNED]
    for name, label in (("test", "accuracy"), ("fourier", "concentration")):
        worst = math.nan
        if all(map(m.grokked, records)):
            curves = np.array(
                [around_grok(r, name, np.linspace(*TRANSITION, 171)) for r in records]
            )
            worst = np.sqrt(((curves - curves.mean(axis=0)) ** 2).mean(axis=1)).max()
        yield worst <= 0.1, f"{label}: {show(worst, 2)}"


@m.once
def course(record: Record, name: str) -> Floats:
    """A statistic from 0.3 to 1.5 t_grok, which every run that groks in time covers."""
    return around_grok(record, name, np.linspace(TRANSITION[0], 1.5, 121))


@FINDINGS.conclusion(
    "A13",
    "Rescaled by the step at which they grok, different runs follow one curve.",
    "one curve for four statistics",
    hindsight="The first test failed between seeds of one condition, and left out two statistics.",
    first=near_the_mean_curve,
)
def one_curve(runs: Runs) -> Criteria:
    """From 0.3 to 1.5 t_grok, runs of the four conditions differ (root mean square, averaged over
    pairs) by at most 1.5 times as much as baseline seeds do: in held-out accuracy; Fourier
    concentration; effective rank; and PCA share."""
    compared = [BASELINE if c is BASELINE_LONG else c for c in script.ALIGNED]
    grokked = {c: list(filter(m.grokked, runs[c])) for c in compared}
    if not all(grokked.values()):
        yield False, "a condition never groks"
    elif len(grokked[BASELINE]) > 1:
        for name in script.PROGRESS:
            curves = {c: np.array([course(r, name) for r in found]) for c, found in grokked.items()}
            within = _distances(curves[BASELINE], curves[BASELINE])
            seeds = within.sum() / (within.size - len(within))
            apart = fmean(_distances(a, b).mean() for a, b in combinations(curves.values(), 2))
            text = f"{STATISTICS[name]}: {apart:.2f} against {seeds:.2f}"
            yield apart <= threshold(FACTOR) * seeds, text


def _distances(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.sqrt(np.square(a[:, None] - b).mean(axis=-1)))


@FINDINGS.table()
def transition(runs: Runs) -> Rows:
    """The part of each statistic's whole change that falls between 0.3 and 2 t_grok, or the
    run's end if that is sooner. It exceeds 1 where the statistic later turns back."""
    rows = [
        {"condition": condition.name, "seeds": str(len(covering))}
        | {
            label: words.measured(covering, partial(transition_share, name=k), 2)
            for k, label in STATISTICS.items()
        }
        for condition, records in runs.present(script.ALIGNED).items()
        if (covering := list(filter(m.grokked, records)))
    ]
    source = {
        STATISTICS[name]: f"{value:.2f}" for name, (_, value) in sources.TRANSITION_SHARES.items()
    }
    return [*rows, {"condition": "reported baseline", "seeds": "1"} | source]


@FINDINGS.figure()
def aligned(runs: Runs) -> Figure:
    """Rescaled by t_grok, four conditions follow a similar course, but not one curve: the median
    of four statistics over the seeds that grok, with the range of the baseline's seeds shaded.
    Accuracy is the best so far, which leaves out the dips. The other three describe the embedding.
    Fourier concentration is the share of the five strongest frequencies in the rotations' rows.
    The legend's dashes hold for every panel."""
    figure, panels = grid(1, 4, 1.9, sharex=True)
    times = np.linspace(0, 1.5, 151)
    others = [c for c in script.ALIGNED if c is not BASELINE_LONG]
    for i, (condition, found) in enumerate(runs.present([BASELINE, *others]).items()):
        if not (records := list(filter(m.grokked, found))):
            continue
        label = f"{condition.name} ({len(records)})"
        for axes, name in zip(panels, script.PROGRESS, strict=True):
            curves = np.array([around_grok(r, name, times) for r in records])
            curves = np.maximum.accumulate(curves, axis=1) if name == "test" else curves
            look = looks(HELD_OUT if name == "test" else STRUCTURE)[i]
            median_line(axes, times, curves, label, look, shade=condition is BASELINE)
            axes.set(title=STATISTICS[name], xlabel=f"step / {T_GROK}")
    legend_above(figure, panels[0])
    return figure


@FINDINGS.figure()
def transition_shares(runs: Runs) -> Figure:
    """Most of each statistic's change comes with the jump: the part of it that falls between 0.3 and
    2 t_grok, with a mark for each run that groks. A run that ends sooner counts to its end."""
    figure, (axes,) = grid(1, 1, 2.0)
    found = runs.present(script.ALIGNED)
    for i, ((condition, records), look) in enumerate(
        zip(found.items(), looks(REFERENCE), strict=False)
    ):
        points = [
            (x + (i - 1.5) / 7 + (seed - (len(records) - 1) / 2) / 30, transition_share(r, name))
            for x, name in enumerate(STATISTICS)
            for seed, r in enumerate(records)
        ]
        axes.plot(*np.transpose(points), label=condition.name, **marks_only(look))
    source = [value for _, value in sources.TRANSITION_SHARES.values()]
    left = np.arange(len(source)) - 0.3
    axes.hlines(source, left, left + 0.6, INK, linewidth=0.8, label="reported baseline", zorder=1)
    axes.set_xticks(
        range(len(STATISTICS)), [N_EFF if v == "N_eff" else v for v in STATISTICS.values()]
    )
    axes.set_ylabel("transition share")
    legend_above(figure, axes)
    return figure
