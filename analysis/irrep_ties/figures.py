"""The steered run beside its plain twin, the dose curve, and how leads grow."""

from collections.abc import Sequence
from contextlib import suppress
from statistics import median

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from analysis.intervals import enough
from analysis.irrep_ties import leads as ld
from analysis.irrep_ties.design import ALL_PLAIN, FINDINGS, script
from analysis.irrep_ties.hypotheses import dose_slope, lead_against_time
from analysis.markers import T_GROK, grid, legend_above, lines_only, looks, median_line, step_ticks
from groklab import Record
from groklab.report import measures as m
from groklab.report.plotting import (
    HELD_OUT,
    PEER,
    REFERENCE,
    STRUCTURE,
    TRAINING,
    TREATED,
    irrep_name,
    log_steps,
)
from groklab.study import NotRun, Runs

LEAD_STEPS = [*range(0, 300, 25), *range(300, 1000, 100), *range(1000, 3001, 250)]


@FINDINGS.figure()
def steering(runs: Runs) -> Figure:
    """One seed's accuracy and irreps over time: with even draws it groks after a long plateau, and
    after 100 uneven batches (shaded) it groks at once, on the three irreps that they favoured. The
    two runs share their training set, their initial weights and every later batch. Below, each line
    is one irrep's share of the token embedding. This is the first of the new seeds."""
    plain, steered = (runs.first(arm) for arm in (script.PLAIN, script.BRIEF))
    figure, panels = grid(2, 2, 2.9, sharex=True, sharey="row", height_ratios=(1, 1.3))
    titles = "Even draws", "100 uneven batches"
    for record, title, top, bottom in zip(
        (plain, steered), titles, panels[:2], panels[2:], strict=True
    ):
        top.plot(*m.series(record, "train"), "--", color=TRAINING, label="training")
        top.plot(*m.series(record, "test"), color=HELD_OUT, label="held out")
        when = f"groks at step {m.event(record):,.0f}" if m.grokked(record) else "does not grok"
        top.set(title=f"{title}: {when}", ylim=(-0.03, 1.03))
        steps, power = record.power()
        labels = record.spectrum().labels
        others = [i for i, label in enumerate(labels) if i and label not in ld.targets(steered)]
        bottom.plot(steps, power[:, others], color=REFERENCE, linewidth=0.4, alpha=0.6)
        for label, look in zip(steered.config.favour_irreps, looks(STRUCTURE), strict=False):
            share = power[:, labels.index(label)]
            bottom.plot(steps, share, linewidth=1.5, label=irrep_name(label), **lines_only(look))
        log_steps(bottom, max(plain.steps[-1], steered.steps[-1]))
    for axes in panels[1::2]:
        axes.axvspan(0, steered.config.favour_until or 0, color=REFERENCE, alpha=0.15, linewidth=0)
    panels[0].set_ylabel("accuracy")
    panels[0].legend(loc="upper left")
    panels[2].set(ylabel="share of embedding", ylim=(0, None))
    panels[2].legend(loc="upper left", ncols=3, title="favoured on the right", alignment="left")
    return figure


def _lead_against_steps(axes: Axes, records: Sequence[Record], colour: str, label: str) -> None:
    for grokked, name in ((True, label), (False, f"{label}, not grokked by this step")):
        if shown := [r for r in records if m.grokked(r) == grokked]:
            axes.plot(
                [*map(ld.lead, shown)], [*map(m.capped, shown)], "o", color=colour, label=name,
                markerfacecolor=colour if grokked else "white", markersize=3, markeredgewidth=0.6,
            )  # fmt: skip


@FINDINGS.figure()
def dose(runs: Runs) -> Figure:
    """By every route, a larger lead groks sooner. The lead is the targets' share of the embedding at
    step 100, over their share of a random one, so 1 is a tie. Each point is a run; a plain one enters
    with its best faithful triple. Each line is a power law, with the mean of the exponents that are
    fitted within each seed."""
    figure, panels = grid(1, len(script.DOSES), 2.2, sharex=True, sharey=True)
    for axes, (route, arms) in zip(panels, script.DOSES.items(), strict=True):
        steered = [record for arm in arms for record in runs[arm]]
        _lead_against_steps(axes, steered, TREATED, "given a lead")
        _lead_against_steps(axes, runs.distinct(ALL_PLAIN), REFERENCE, "plain")
        axes.set(xscale="log", yscale="log", xlabel="lead at step 100", title=route.capitalize())
        with suppress(NotRun):
            exponent = dose_slope(runs, route).value
            x, y = np.log([[ld.lead(r), m.capped(r)] for r in steered]).T
            ends = np.array([x.min(), x.max()])
            axes.plot(np.exp(ends), np.exp(y.mean() + exponent * (ends - x.mean())), color=TREATED)
            axes.set_title(f"{route.capitalize()}: exponent ${exponent:.1f}$")
    for axes in panels:
        axes.set_xticks([1, 1.5, 2, 3, 5], ["1", "1.5", "2", "3", "5"])
        axes.xaxis.set_minor_formatter(NullFormatter())
        step_ticks(axes.yaxis)
    panels[0].set_ylabel("steps to grok")
    legend_above(figure, panels[0])
    return figure


@FINDINGS.figure()
def lead_over_time(runs: Runs) -> Figure:
    """Step 100 is too early to see a lead that a run finds for itself. Left: the lead of the best
    faithful triple, or of the targets, up to the step at which half the seeds pass 10% on held-out
    data (median and range). Right: in plain runs, the rank correlation of that lead with the step at
    which they grok. We drew this after seeing the runs."""
    plain = list(enough(runs.distinct(ALL_PLAIN)))
    groups = (
        ("plain", plain, looks(REFERENCE)[0]),
        ("100 uneven batches", runs[script.BRIEF], looks(TREATED)[0]),
        ("Muon", runs[script.ACCELERATORS[0]], looks(PEER)[0] | {"linestyle": "--"}),
    )
    figure, (left, right) = grid(1, 2, 2.0, sharex=True)
    for label, records, look in groups:
        end = median(map(ld.before_rise, records))
        steps = [step for step in LEAD_STEPS if step <= end]
        leads = [[ld.lead(record, step) for step in steps] for record in records]
        median_line(left, steps, leads, f"{label} ({len(records)})", look, shade=True)
    steps = [step for step in LEAD_STEPS if step <= 2000]
    right.plot(steps, [lead_against_time(plain, step)[0] for step in steps], color=REFERENCE)
    right.axhline(0, color=REFERENCE, linestyle=":")
    right.set(ylabel=f"correlation with {T_GROK}", ylim=(-1, 0.4))
    left.set(ylabel="lead", ylim=(1, None))
    for axes in (left, right):
        log_steps(axes, LEAD_STEPS[-1])
    legend_above(figure, left)
    return figure


@FINDINGS.figure()
def unfaithful(runs: Runs) -> Figure:
    """Targets that are not faithful lift held-out accuracy at once, but it does not stall where the
    quotient group says (dashed): it creeps up from below. Each line is a seed, with a designed
    split for three irreps that confuse each element with one, two or three others."""
    found = {k: runs.finished(arm).values() for k, arm in script.UNFAITHFUL.items()}
    if not all(found.values()):
        raise NotRun
    figure, panels = grid(1, len(found), 1.7, sharey=True)
    for axes, (k, records) in zip(panels, found.items(), strict=True):
        for record in records:
            axes.plot(*m.series(record, "test"), color=HELD_OUT, linewidth=0.8)
        axes.axhline(1 / k, color=REFERENCE, linestyle="--")
        axes.locator_params("x", nbins=4)
        axes.set(title=f"Kernel of {k}", xlabel="step", ylim=(0, 1))
    panels[0].set_ylabel("held-out accuracy")
    return figure


@FINDINGS.figure()
def early_growth(runs: Runs) -> Figure:
    """Measured against predicted growth of the irreps in the first 50 steps: the prediction gives
    the trend, and leaves most of the scatter. While the logits are near zero and attention is near
    uniform, the embedding's gradient is linear in the counts of operands against answers. So each
    irrep's lead should move towards its lead in those counts, by one factor for all irreps, which
    was fitted on seeds 0 to 9. This ignores Adam's scaling and the noise of batches. Each point is
    one two-dimensional irrep in one plain run of seeds 10 to 19."""
    figure, panels = grid(1, 2, 2.4, sharex=True, sharey=True)
    for axes, matrix in zip(panels, ("embedding", "head"), strict=True):
        weight = ld.fit_weight(runs[script.BASELINE], matrix)
        pull, change = ld.pooled_growth(runs[script.PLAIN], matrix)
        axes.plot(weight * pull, change, "o", color=STRUCTURE, markersize=2, markeredgewidth=0)
        axes.axline((0, 0), slope=1, color=REFERENCE, linewidth=0.6)
        axes.locator_params("x", nbins=5)
        axes.set(title=matrix.capitalize(), xlabel="predicted change in lead")
    panels[0].set_ylabel("measured change in lead")
    return figure
