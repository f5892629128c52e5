"""What each learner needs at each place on the map, read from its measurements or its ladder."""

import math
from importlib import import_module
from statistics import median
from typing import NamedTuple

import numpy as np
from conditions import most, most_grok
from least_shares import Ladder
from scipy import stats
from search_measures import WITHIN

from analysis.intervals import Estimate, enough
from groklab.report import measures as m
from groklab.report.findings import Findings
from groklab.study import Condition, NotRun, Runs

script = import_module("10_data_needed")
findings = Findings(script.SECTION, quote_conditions=False)

EXACT = ("linear algebra", "enumeration")
LEARNERS = (*EXACT, "HyperCube", "search", "small network", "transformer")
SOLVABLE = ("cyclic", "dihedral", "Frobenius")


class Need(NamedTuple):
    """Most seeds fail from one share of the table, and succeed from the other, which may be infinite."""

    too_little: float
    enough: float

    def is_below(self, other: "Need") -> bool:
        return math.isfinite(self.enough) and self.enough <= other.too_little


def orders(learner: str, family: str) -> list[int]:
    """Those at which it was tried. The floor counts as a learner."""
    learner = "linear algebra" if learner == "floor" else learner
    return [n for n in script.FAMILIES[family] if (learner, family, n, 0) in script.MAP]


def shares(runs: Runs, learner: str, family: str, n: int, noise: float = 0) -> list[float]:
    """The least share for each seed, or a network's one for most seeds. Infinite where it failed."""
    learner, value = ("linear algebra", "floor") if learner == "floor" else (learner, "least")
    if isinstance(found := script.MAP[learner, family, n, noise], Ladder):
        return [_of_ladder(runs, found).enough]
    return [math.inf if math.isnan(share) else share for share in runs.values(found, value)]


def need(runs: Runs, learner: str, family: str, n: int, noise: float = 0) -> Need:
    if isinstance(found := script.MAP.get((learner, family, n, noise)), Ladder):
        return _of_ladder(runs, found)
    least = median(shares(runs, learner, family, n, noise))
    return Need(least / WITHIN, least)


def rungs(runs: Runs, ladder: Ladder) -> dict[float, Condition]:
    """By their share of the table, once each is decided."""
    found = [ladder.first, *runs.following(ladder.first)]
    if any(most_grok(runs, rung) is None for rung in found):
        raise NotRun
    return {rung.config.fraction: rung for rung in found}


def _of_ladder(runs: Runs, ladder: Ladder) -> Need:
    groks = {share: most([*map(m.grokked, runs[c])]) for share, c in rungs(runs, ladder).items()}
    least = min((share for share in groks if groks[share]), default=math.inf)
    return Need(max((share for share in groks if share < least), default=0), least)


def power(runs: Runs, learner: str, family: str, largest: float = math.inf) -> Estimate:
    """The slope of the least share against the order, both on logarithmic scales, over all seeds."""
    tried = [n for n in orders(learner, family) if n <= largest]
    points = [(n, share) for n in tried for share in shares(runs, learner, family, n)]
    if not np.isfinite(enough(points)).all():
        return Estimate(math.nan, math.nan, math.nan, len(points))
    line = stats.linregress(*np.log(points).T)
    half = stats.t.ppf(0.975, len(points) - 2) * line.stderr
    return Estimate(line.slope, line.slope - half, line.slope + half, len(points))


def at_the_floor(runs: Runs, *families: str) -> list[bool]:
    """For each order and seed, whether linear algebra succeeds as soon as every symbol is seen."""
    places = [("linear algebra", f, n, 0) for f in families for n in script.FAMILIES[f]]
    return [r.summary["least"] == r.summary["floor"] for p in places for r in runs[script.MAP[p]]]


def over_enumeration(runs: Runs, family: str, largest: float = math.inf) -> list[float]:
    """At each order, the search's median least share over enumeration's."""
    return [
        need(runs, "search", family, n).enough / need(runs, "enumeration", family, n).enough
        for n in script.FAMILIES[family]
        if n <= largest
    ]


def search_is_first(runs: Runs, family: str, n: int, noise: float) -> bool:
    """Whether it needs less than every other learner that was tried there."""
    others = [each for each in LEARNERS if (each, family, n, noise) in script.MAP]
    others.remove("search")
    ours = need(runs, "search", family, n, noise)
    return all(ours.is_below(need(runs, other, family, n, noise)) for other in others)
