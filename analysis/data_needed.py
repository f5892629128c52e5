"""Section 10: the share of the table that each kind of learner needs."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from statistics import fmean, median
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from analysis.analogies import numbers, peers, tables
from analysis.analogies.gains import share_that_grok
from analysis.intervals import Estimate, enough
from analysis.markers import grid, legend_above
from groklab.paper.macros import EACH_CONDITION
from groklab.report import measures as m
from groklab.report.findings import Findings, Rows
from groklab.report.fragility import threshold
from groklab.report.ledger import Criteria
from groklab.report.plotting import INK, PEER, REFERENCE, TREATED
from groklab.report.words import count_of, percent, show
from groklab.study import Condition, Measurement, NotRun, Runs

script = import_module("10_data_needed")
findings = Findings(script.SECTION, quote_conditions=False)

SOLVABLE = ("cyclic", "dihedral", "Frobenius")
SEARCH_SOLVES = ("x + y", "x − y", "x / y", "x² + y²", "x·y in S5")


def shares(runs: Runs, family: str, learner: str) -> dict[int, list[float]]:
    """The least share by order, for each seed; infinite where it failed. "floor" is a learner too."""
    learner, value = ("linear algebra", "floor") if learner == "floor" else (learner, "least")
    return {
        n: [np.nan_to_num(share, nan=math.inf) for share in runs.values(each, value)]
        for n, each in script.MAP[family, learner].items()
    }


def power(runs: Runs, family: str, learner: str) -> Estimate:
    """The slope of the least share against the order, both on logarithmic scales, over all seeds."""
    points = [(n, share) for n, seeds in shares(runs, family, learner).items() for share in seeds]
    if not np.isfinite(enough(points)).all():
        return Estimate(math.nan, math.nan, math.nan, len(points))
    line = stats.linregress(*np.log(points).T)
    half = stats.t.ppf(0.975, len(points) - 2) * line.stderr
    return Estimate(line.slope, line.slope - half, line.slope + half, len(points))


def at_the_floor(runs: Runs, families: Sequence[str]) -> list[bool]:
    """For each order and seed, whether linear algebra succeeds as soon as every symbol is seen."""
    records = (
        r for f in families for e in script.MAP[f, "linear algebra"].values() for r in runs[e]
    )
    return [record.summary["least"] == record.summary["floor"] for record in records]


def over_enumeration(runs: Runs, family: str) -> list[float]:
    """At each order, the search's median least share over enumeration's."""
    ours, theirs = (shares(runs, family, learner) for learner in ("search", "enumeration"))
    return [float(median(ours[n])) / float(median(theirs[n])) for n in ours]


def successes(runs: Runs, arm: Condition | Measurement) -> list[bool]:
    return [*map(peers.succeeds, runs[arm])]


@findings.hypothesis("M1", "With no search, the small network groks D48 from a tenth of the table.")
def groks_from_a_tenth(runs: Runs) -> Criteria:
    """At least 80% of the seeds grok within 3,000 steps."""
    share, text = share_that_grok(runs, script.SMALL[0.1])
    yield share >= threshold(0.8), text


@findings.hypothesis(
    "M2", "The small network needs more than 6% of D48, which the search does not."
)
def needs_more_than_the_search(runs: Runs) -> Criteria:
    """From 6%, fewer than half of the seeds grok within 3,000 steps."""
    share, text = share_that_grok(runs, script.SMALL[0.06])
    yield share < 0.5, text


@findings.hypothesis("M3", "The small network groks the same operations that the search completes.")
def same_operations(runs: Runs) -> Criteria:
    """From 30% and within 600 steps, most seeds grok each of the five operations that the search
    completes, and none of the other seven."""
    groks = {name: fmean(successes(runs, arm)) > 0.5 for name, arm in script.OPERATIONS.items()}
    five = [groks.pop(name) for name in SEARCH_SOLVES]
    yield all(five), f"it groks {count_of(five)} that the search completes"
    yield not any(groks.values()), f"and {count_of([*groks.values()])} others"


@findings.hypothesis("M4", "Linear algebra completes a solvable group once every symbol is seen.")
def reaches_the_floor(runs: Runs) -> Criteria:
    """In each solvable family, it succeeds at the floor itself in at least 80% of the splits."""
    for family in SOLVABLE:
        flags = at_the_floor(runs, [family])
        yield fmean(flags) >= threshold(0.8), f"{family}: {count_of(flags)}"


@findings.hypothesis(
    "M5", "With no wrong answer, enumeration needs less of the table than the search."
)
def enumeration_needs_less(runs: Runs) -> Criteria:
    """At every order of each family, the search's median least share is over 1.5 times enumeration's."""
    for family in script.FAMILIES:
        ratios = over_enumeration(runs, family)
        text = f"{family}: {show(min(ratios), 1)} to {show(max(ratios), 1)} times"
        yield all(ratio > threshold(1.5) for ratio in ratios), text


@findings.hypothesis("M6", "Enumeration's share falls as one over the order's root.")
def enumeration_falls_as_a_root(runs: Runs) -> Criteria:
    """In each family, its least share goes as a power of the order within 0.15 of −0.5."""
    for family in script.FAMILIES:
        found = power(runs, family, "enumeration")
        yield abs(found.value + 0.5) < threshold(0.15), f"{family}: {found}"


@findings.hypothesis("M7", "A few wrong answers defeat the exact learners, and not the search.")
def wrong_answers(runs: Runs) -> Criteria:
    """From 10% of D48 with 1% of the answers wrong, neither exact learner gets over 99% of the rest
    right in any seed, and the search does in most."""
    for learner, measurement in script.WRONG.items():
        flags = successes(runs, measurement)
        as_predicted = fmean(flags) > 0.5 if learner == "search" else not any(flags)
        yield as_predicted, f"{learner}: {count_of(flags)}"


@findings.hypothesis(
    "M8", "The search's accuracy tells whether it has completed a Frobenius group."
)
def accuracy_tells(runs: Runs) -> Criteria:
    """From 30% of the group of order 110, with no answer wrong and with 1%, its accuracy is within
    0.1 of the share of held-out answers that it gets right, in every seed."""
    for noise, each in script.LARGE_IRREP.items():
        gap = np.abs(
            np.subtract(runs.values(each, "accuracy"), runs.values(each, "completed"))
        ).max()
        yield gap < threshold(0.1), f"{noise:.0%} wrong: off by at most {gap:.2f}"


@findings.hypothesis("M9", "A hold can be worse than no edit.")
def hold_can_harm(runs: Runs) -> Criteria:
    """From half of the table of max(x, y) and after 600 steps, the held network's median held-out
    accuracy is over 0.1 below the plain one's."""
    plain, hold = (median(m.final(r, "test") for r in runs[a]) for a in script.ON_MAXIMUM.values())
    yield plain - hold > threshold(0.1), f"{percent(hold)} against {percent(plain)}"


LOOKS: dict[str, dict[str, Any]] = {
    "search": {"color": TREATED, "marker": "o", "markersize": 3},
    "enumeration": {"color": PEER, "marker": "s", "linestyle": "--", "markersize": 3},
    "linear algebra": {"color": INK, "marker": "+", "linestyle": "", "markersize": 5},
    "floor": {"color": REFERENCE, "linewidth": 2.5, "alpha": 0.5, "zorder": 0},
}


@findings.figure(script.analogies.SECTION, script.SECTION)
def data_needed(runs: Runs) -> Figure:
    """The least share of a group's table from which each learner gets 99% of the rest right, with no
    wrong answers. Marks are medians of three seeds, or five for linear algebra and the floor, at which
    every symbol has been seen; so a mark can lie just below it. Linear algebra fails on every group
    that contains A5. The networks were tried on D48 alone, and at a few shares."""
    figure, panels = grid(1, len(script.FAMILIES), 2.7, sharex=True, sharey=True)
    for axes, family in zip(panels, script.FAMILIES, strict=True):
        for learner, look in LOOKS.items():
            by_order = shares(runs, family, learner)
            medians = [100 * median(seeds) for seeds in by_order.values()]
            axes.plot(list(by_order), medians, label=learner, **look)
        axes.set(xscale="log", yscale="log", title=family, xlabel="order, n")
        axes.set(xlim=(35, 1300), ylim=(0.17, 42))
        axes.set_xticks([50, 200, 1000], ["50", "200", "1,000"])
        axes.set_yticks([0.3, 1, 3, 10, 30], ["0.3", "1", "3", "10", "30"])
        axes.minorticks_off()
    panels[0].set_ylabel("% of the table")
    _networks_on_d48(runs, panels[1])
    legend_above(figure, panels[0])
    return figure


def _networks_on_d48(runs: Runs, axes: Axes) -> None:
    ladders: dict[str, Callable[[], peers.Ladder]] = {
        "transformer": lambda: peers.PLAIN,
        "with Muon": lambda: peers.ladder(runs, script.analogies.PEERS[1]),
        "small network": lambda: script.SMALL,
    }
    for name, rungs in ladders.items():
        with suppress(NotRun):
            if math.isfinite(least := 100 * peers.settled_need(runs, rungs())):
                axes.plot(96, least, "D", color=INK, markersize=3)
                axes.text(115, least, name, va="center")


@findings.table()
def powers(runs: Runs) -> Rows:
    """The power of the order that each learner's least share goes as, with its 95% interval. A dash
    means that it failed in some seed, even from the largest share that was tried."""

    def text(family: str, learner: str) -> str:
        found = power(runs, family, learner)
        return "–" if math.isnan(found.value) else f"{found}"

    return [
        {"learner": learner} | {f: tables.cell(text, f, learner) for f in script.FAMILIES}
        for learner in reversed(LOOKS)
    ]


@findings.table(script.analogies.SECTION, script.SECTION)
def small_network(runs: Runs) -> Rows:
    """The twelve operations, each with 30% of its table. For the small network: the seeds that grok
    within 600 steps, and their median step or, where most fail, their held-out accuracy. For the
    search: the median share of the held-out answers that it gets right, on three other splits."""
    settings = {setting.name: setting for setting in script.analogies.SETTINGS}
    return [
        {
            "operation": name,
            "small network": tables.cell(tables.outcome, runs, arm),
            "search": tables.cell(tables.right_with_no_network, runs, settings[name]),
        }
        for name, arm in script.OPERATIONS.items()
    ]


def on_d48(runs: Runs, learner: str) -> str:
    return f"{median(shares(runs, 'dihedral', learner)[96]):.1%}"


def measured(runs: Runs, measurement: Measurement, name: str, form: str) -> str:
    return format(median(runs.values(measurement, name)), form)


def spanned(runs: Runs, values: Callable[[Runs, str], list[float]], digits: int) -> str:
    """The range of some values over all the families."""
    found = [value for family in script.FAMILIES for value in values(runs, family)]
    return f"{show(min(found), digits)} to {show(max(found), digits)}"


def quote(name: str, function: Callable[..., str], *arguments: Any) -> None:
    findings.number(f"needed.{name}", *arguments)(function)


quote("small.least", numbers.settled, script.SMALL)
for fraction, arm in script.SMALL.items():
    for statistic in ("grokked", "grok", "test"):
        quote(f"small.{100 * fraction:.0f}.{statistic}", numbers.of_arm, arm, statistic)
quote("small.10.seconds", tables.seconds, script.SMALL[0.1])
quote("small.10.neff", lambda runs: EACH_CONDITION["neff"](runs[script.SMALL[0.1]]))
for learner in LOOKS:
    quote(f"d48.{learner}", on_d48, learner)
quote("at-the-floor", lambda runs: count_of(at_the_floor(runs, SOLVABLE)))
quote("search-over-enumeration", spanned, over_enumeration, 1)
for name, arm in (script.WRONG | {"small": script.SMALL_WRONG}).items():
    quote(f"wrong.{name}", tables.successes, arm)
quote("frobenius.similarity", measured, script.SIMILARITY, "completed", ".0%")
for noise, each in script.LARGE_IRREP.items():
    for name, form in (("agreement", ".2f"), ("accuracy", ".0%"), ("completed", ".0%")):
        quote(f"frobenius.{100 * noise:.0f}.{name}", measured, each, name, form)
for how, arm in script.ON_MAXIMUM.items():
    quote(f"max.{how}", numbers.of_arm, arm, "test")
