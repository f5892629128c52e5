"""How much of the paper is rounding? The runs were first trained with PyTorch's arithmetic.

The seeds are the same, so a retrained run and its first training differ by rounding alone.
"""

import math
from itertools import combinations
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from conditions import BASELINE
from matplotlib.figure import Figure

from analysis.markers import T_GROK, grid, step_ticks
from groklab import Record
from groklab.files import read_json
from groklab.report import ledger
from groklab.report import measures as m
from groklab.report.findings import Findings
from groklab.report.plotting import HELD_OUT, INK, REFERENCE
from groklab.report.words import count_of
from groklab.store.provenance import is_portable
from groklab.study import Condition, NotRun, Runs

FIRST = read_json(Path(__file__).with_name("first_training.json"), "Restore it.")
findings = Findings(other_rounding=FIRST["verdicts"])

KINDS = {"transformer": ("transformers", HELD_OUT, "o"), "mlp": ("Study B's MLP", INK, "s")}


def kind_of(record: Record) -> str:
    name = record.config.model.partition("(")[0]
    return name if name in ("mlp", "hypercube") else "transformer"


class Pair(NamedTuple):
    """A retrained run, and its first training's t_grok, which may be infinite, and last step."""

    record: Record
    first_grok: float
    first_steps: int


def pairs(runs: Runs, records: list[Record], kind: str | None = None) -> list[Pair]:
    """Of those of the records that have been retrained."""
    found = []
    for record in records:
        first = FIRST["events"].get(record.config.run_id)
        if first and kind in (None, kind_of(record)) and is_portable(runs.provenance(record)):
            found.append(Pair(record, math.inf if first[1] is None else first[1], first[2]))
    return found


def factor(a: float, b: float) -> float:
    return max(a, b) / min(a, b)


def factors(
    runs: Runs, kind: str, only: Condition | None = None
) -> tuple[list[float], list[float]]:
    """By how much t_grok differs between two trainings of a seed, and between two retrained seeds.

    Both come from the runs that grok both times.
    """
    by_rounding, by_seed = {}, {}
    for name in [only.name] if only else runs.slots:
        both = [
            pair
            for pair in pairs(runs, list(runs.finished(name).values()), kind)
            if m.grokked(pair.record) and math.isfinite(pair.first_grok)
        ]
        for a, b in combinations(both, 2):  # by their hashes, since conditions can share a run
            by_seed[a.record.sha256, b.record.sha256] = factor(m.event(a.record), m.event(b.record))
        for pair in both:
            by_rounding[pair.record.sha256] = factor(m.event(pair.record), pair.first_grok)
    return list(by_rounding.values()), list(by_seed.values())


def some(values: list[float]) -> list[float]:
    if not values:
        raise NotRun
    return values


@findings.number("rounding.retrained")
def retrained(runs: Runs) -> str:
    return f"{len(pairs(runs, runs.distinct())):,}"


@findings.number("rounding.transformer.runs", "transformer")
@findings.number("rounding.mlp.runs", "mlp")
def compared(runs: Runs, kind: str) -> str:
    return f"{len(factors(runs, kind)[0]):,}"


@findings.number("rounding.transformer.by-rounding", "transformer", 0)
@findings.number("rounding.transformer.by-seed", "transformer", 1)
@findings.number("rounding.mlp.by-rounding", "mlp", 0)
@findings.number("rounding.mlp.by-seed", "mlp", 1)
@findings.number("rounding.baseline.by-rounding", "transformer", 0, BASELINE)
@findings.number("rounding.baseline.by-seed", "transformer", 1, BASELINE)
def typical(runs: Runs, kind: str, which: int, only: Condition | None = None) -> str:
    return f"{median(some(factors(runs, kind, only)[which])):.2f}"


@findings.number("rounding.transformer.most")
def most(runs: Runs) -> str:
    return f"{max(some(factors(runs, 'transformer')[0])):.1f}"


@findings.number("rounding.once")
def grok_once(runs: Runs) -> str:
    """The runs that grok in only one training, among those that grok in either."""
    events = [
        (m.grokked(p.record), math.isfinite(p.first_grok)) for p in pairs(runs, runs.distinct())
    ]
    return count_of([now != first for now, first in events if now or first])


@findings.number("rounding.changed")
def changed(runs: Runs) -> str:
    """The conclusions, controls and hypotheses whose verdicts differ from the first training's."""
    parts = ("conclusions", "controls", "hypotheses")
    entries = (entry for part in parts for entry in ledger.entries(runs, part))
    return ", ".join(e["id"] for e in entries if ledger.OTHER_ROUNDING in e["flips"]) or "none"


@findings.number("rounding.numbers-changed")
def numbers_changed(runs: Runs) -> str:
    return count_of([ledger.OTHER_ROUNDING in e["flips"] for e in ledger.entries(runs, "numbers")])


@findings.figure()
def rounding(runs: Runs) -> Figure:
    """How far rounding alone moves t_grok. Left: each retrained run that groks in either training.
    A hollow mark groks in only one, and has its last step for the other. Right: the share of
    pairs of runs whose t_grok differ by at most each factor."""
    figure, (scatter, shares) = grid(1, 2, 2.3)
    for kind, (label, colour, marker) in KINDS.items():
        by_rounding, by_seed = factors(runs, kind)
        look: dict[str, Any] = {
            "color": colour,
            "marker": marker,
            "markersize": 3,
            "markeredgewidth": 0.6,
        }
        scatter.plot([], [], label=label, linestyle="", **look)
        for record, first, steps in pairs(runs, runs.distinct(), kind):
            if groks := math.isfinite(first) + m.grokked(record):
                face = colour if groks == 2 else "white"
                scatter.plot(min(first, steps), m.capped(record), markerfacecolor=face, **look)
        for values, cause, dashes in ((by_rounding, "rounding", "-"), (by_seed, "seed", "--")):
            share = np.linspace(0, 1, len(values) + 1)
            name = f"{label}, by {cause}"
            shares.step([1, *sorted(values)], share, dashes, where="post", color=colour, label=name)
    scatter.set(xscale="log", yscale="log", xlabel=f"{T_GROK}, first training")
    scatter.set(ylabel=f"{T_GROK}, retrained")
    scatter.plot(*[scatter.get_xlim()] * 2, color=REFERENCE, linewidth=0.5, zorder=0)
    step_ticks(scatter.xaxis)
    step_ticks(scatter.yaxis)
    shares.set_xscale("log", base=2)
    shares.xaxis.set_major_formatter("{x:g}")
    shares.set(xlabel=f"factor between two {T_GROK}", ylabel="share of pairs", ylim=(0, 1.03))
    scatter.legend()
    shares.legend(loc="lower right")
    return figure
