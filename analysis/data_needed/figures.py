"""Section 10's figures: the map."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis.data_needed.needs import findings, need, orders, script
from analysis.markers import grid, marks_only
from groklab.report.plotting import HELD_OUT, INK, PEER, REFERENCE, STRUCTURE, TREATED
from groklab.study import NotRun, Runs

LOOKS: dict[str, dict[str, Any]] = {
    "transformer": {"color": HELD_OUT, "marker": "D"},
    "small network": {"color": STRUCTURE, "marker": "^"},
    "search": {"color": TREATED, "marker": "o"},
    "HyperCube": {"color": PEER, "marker": "s"},
    "enumeration": {"color": INK, "marker": "x", "linestyle": "--", "linewidth": 0.7},
    "linear algebra": {
        "color": INK,
        "marker": "o",
        "linestyle": "",
        "markersize": 6,
        "fillstyle": "none",
        "markeredgewidth": 0.6,
    },
    "floor": {"color": REFERENCE, "linewidth": 2.5, "alpha": 0.5, "zorder": 0},
}
LABELS = {
    "transformer": "transformer, Muon",
    "search": "our search",
    "HyperCube": "shared HyperCube",
    "enumeration": "exact: enumeration",
    "linear algebra": "exact: linear algebra",
    "floor": "floor: all symbols seen",
}
SIZE: dict[str, Any] = {"markersize": 3.5}
FAILS = 150  # the height, in %, of the row for a learner that fails from every share


def _line(axes: Axes, learner: str, x: Sequence[float], shares: Sequence[float]) -> None:
    heights = [100 * share if math.isfinite(share) else math.nan for share in shares]
    axes.plot(x, heights, label=LABELS.get(learner, learner), **SIZE | LOOKS[learner])


def _axis_of_shares(axes: Axes, top: float) -> None:
    axes.set(yscale="log", ylim=(0.15, top))
    ticks = [tick for tick in (0.3, 1, 3, 10, 30, 80) if tick < top]
    axes.set_yticks(ticks, [f"{tick:g}%" for tick in ticks])
    axes.minorticks_off()


def _by_order(runs: Runs, axes: Axes, family: str) -> None:
    for learner in LOOKS:
        with suppress(NotRun):
            tried = orders(learner, family)
            _line(axes, learner, tried, [need(runs, learner, family, n).enough for n in tried])
    axes.set(xscale="log", xlim=(35, 1300), xlabel="elements in the group")
    axes.set_xticks([50, 200, 1000], ["50", "200", "1,000"])


def _by_noise(runs: Runs, axes: Axes) -> None:
    (family, n), noises = script.D48, (0, *script.NOISES)
    failing: list[list[str]] = [[] for _ in noises]
    for learner in list(LOOKS)[:-1]:
        with suppress(NotRun):
            shares = [need(runs, learner, family, n, noise).enough for noise in noises]
            _line(axes, learner, range(len(noises)), shares)
            for learners, share in zip(failing, shares, strict=True):
                if math.isinf(share):
                    learners.append(learner)
    for x, learners in enumerate(failing):
        for place, learner in enumerate(learners):
            aside = 0.2 * (place - (len(learners) - 1) / 2)
            axes.plot(x + aside, FAILS, **marks_only(SIZE | LOOKS[learner]))
    axes.axhspan(105, 220, color="0.93", linewidth=0, zorder=0)
    axes.text(-0.3, FAILS, "fails even at 80%", va="center")
    axes.set_xticks(range(len(noises)), [f"{noise:.0%}" for noise in noises])
    axes.set(xlabel="training answers that are wrong", xlim=(-0.4, 3.5))


@findings.figure()
def data_needed(runs: Runs) -> Figure:
    """How much of a group's multiplication table each learner needs: the least share from which most
    of its three to five seeds get 99% of the other answers right. The two exact solvers, our search and
    HyperCube assume a group, or nearly one. The two networks do not, and have 3,000 steps. The floor is
    the least share that holds every symbol. Left: the symmetries of ever larger polygons; a line ends where
    larger ones were too costly. Right: those of the 48-gon, with label noise. A mark in the grey band
    is a learner that fails from every share that we tried."""
    figure, (by_order, by_noise) = grid(1, 2, 2.25, sharey=True)
    _by_order(runs, by_order, "dihedral")
    _by_noise(runs, by_noise)
    _axis_of_shares(by_order, 220)
    by_order.set(title="Dihedral groups, no wrong answer", ylabel="least share of the table")
    by_noise.set_title("D48, with 96 elements")
    figure.legend(*by_order.get_legend_handles_labels(), loc="outside right center")
    return figure


@findings.figure()
def families(runs: Runs) -> Figure:
    """The least share of the table in four families of groups, with no wrong answer. The networks'
    shares lie on a grid that grows by about a quarter. The others are medians of three seeds, or five
    for linear algebra and the floor, so a mark can lie just below the floor. Linear algebra fails on every
    group that contains A5, and the small network on the first two Frobenius groups. The other missing marks
    were too costly."""
    figure, panels = grid(1, len(script.FAMILIES), 2.7, sharex=True, sharey=True)
    for axes, family in zip(panels, script.FAMILIES, strict=True):
        _by_order(runs, axes, family)
        _axis_of_shares(axes, 100)
        axes.set(title=family, xlabel="order, n")
    panels[0].set_ylabel("least share of the table")
    handles = panels[1].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=4)
    return figure
