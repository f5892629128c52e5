"""Does the baseline grok as reported, in either precision?"""

from conditions import (
    BASELINE,
)
from irrep_measures import candidates, winners
from matplotlib.figure import Figure

from analysis.criteria import (
    agrees,
    share_grokked,
)
from analysis.markers import (
    accuracy_lines,
    event_lines,
    grid,
    legend_above,
    step_axis,
)
from analysis.reported import event_table
from analysis.reproduction.design import FINDINGS, script
from groklab.report import measures as m
from groklab.report import words
from groklab.report.labels import phrase
from groklab.report.ledger import Criteria
from groklab.report.plotting import (
    INK,
    N_EFF,
    STRUCTURE,
    irrep_name,
    log_steps,
    random_level,
)
from groklab.study import Runs


@FINDINGS.conclusion(
    "A1", "The network groks D48, about 17 times later than it memorises.", "gap 17.7"
)
def groks(runs: Runs) -> Criteria:
    """Most baseline seeds grok; the reported gap agrees with theirs."""
    yield share_grokked(runs, BASELINE)
    gaps = [m.event(r, "gap") for r in runs[BASELINE]]
    yield agrees(5750 / 325, gaps), f"gap {words.events(runs[BASELINE], 'gap')}"


@FINDINGS.control("A1c", "Grokking does not depend on bf16 products.", "fp32 arithmetic")
def precision(runs: Runs) -> Criteria:
    """Most fp32 seeds grok; their median t_grok agrees with the baseline's seeds."""
    yield share_grokked(runs, script.FP32)
    fp32 = m.typical(runs[script.FP32])
    ours = [m.event(r) for r in runs[BASELINE]]
    yield (
        agrees(fp32, ours),
        f"t_grok {words.events(runs[script.FP32])} against {words.events(runs[BASELINE])}",
    )


event_table(
    FINDINGS,
    "reproduction",
    "The baseline, two modular tasks, two earlier papers' set-ups, and three conditions that we "
    "align with the baseline. As in Study A, division has half of its table and addition 40%. "
    "A scale multiplies the initial weights.",
    [c for c in script.SECTION.conditions if c is not script.KNOCKOUTS],
)


@FINDINGS.figure()
def headline(runs: Runs) -> Figure:
    """The embedding collapses with the jump, onto irreps that were ahead long before it: accuracy,
    N_eff, and each two-dimensional irrep's share of the embedding in one baseline run. The right
    panel shows the first third of the wait, with the eventual winners in bold. Verticals mark
    t_memorise and t_grok. A dotted line is the level of a random embedding."""
    record = runs.first(BASELINE)
    figure, (left, middle, right) = grid(1, 3, 1.75, width_ratios=(1, 0.85, 1.15))
    accuracy_lines(left, record)
    left.legend(
        loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, borderaxespad=0, columnspacing=1
    )
    middle.plot(*record.probe("n_eff"), color=STRUCTURE)
    random_level(middle, record.spectrum().group)
    middle.set_ylabel(f"irreps in use, {N_EFF}")
    for axes in (left, middle):
        step_axis(axes, [record])

    steps, power = record.power()
    plateau = steps <= min(m.event(record) / 3, steps[-1])
    spectrum = record.spectrum()
    for label in candidates(spectrum):
        share = 100 * power[plateau, spectrum.labels.index(label)]
        if label in winners(record):
            right.plot(steps[plateau], share, color=STRUCTURE, linewidth=1.2, zorder=3)
            end = steps[plateau][-1], share[-1]
            right.annotate(irrep_name(label), end, (2, 0), textcoords="offset points", va="center")
        else:
            right.plot(steps[plateau], share, color="0.72", linewidth=0.4)
    log_steps(right, steps[plateau][-1])
    right.set_ylabel("irrep's share (%)")
    for axes in (left, middle, right):
        event_lines(axes, record)
    return figure


@FINDINGS.figure()
def grokking(runs: Runs) -> Figure:
    """D48 has a long plateau in either precision, and the modular tasks have almost none: accuracy
    of the first seed of each. The triangles mark t_grok of every seed."""
    shown = [BASELINE, script.FP32, script.DIVISION, script.ADDITION]
    figure, panels = grid(2, 2, 3.0, sharey=True, sharex=True)
    for axes, records in zip(panels, runs.present(shown).values(), strict=False):
        accuracy_lines(axes, records[0])
        times = list(map(m.event, records))
        axes.plot(times, [1.1] * len(times), "v", color=INK, fillstyle="none", markeredgewidth=0.5)
        step_axis(axes, runs.distinct(shown))
        title = phrase(records[0].config, ("task", "fraction", "precision"))
        axes.set(title=title, ylim=(-0.03, 1.17))
        axes.label_outer()
    legend_above(figure, panels[0])
    return figure
