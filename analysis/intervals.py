"""Means and ratios over seeds, with Student's 95% interval, allowing for runs that never grok."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from groklab.report import measures as m
from groklab.report.comparison import FEWEST, grid_variance
from groklab.report.measures import Measure, capped
from groklab.report.words import ratio_with_interval
from groklab.store.records import Record
from groklab.study import NotRun

Pair = tuple[Record, Record]


class Estimate(NamedTuple):
    """A value with its 95% interval. It formats as "1.2 (0.9 to 1.7)"."""

    value: float
    low: float
    high: float
    seeds: int

    def __format__(self, spec: str) -> str:
        value, low, high = (format(x, spec or ".2f") for x in self[:3])
        return f"{value} ({low} to {high})"


class Ratio(Estimate):
    """A geometric mean. Censoring opens the interval on one side, or on both."""

    def __format__(self, spec: str) -> str:
        return ratio_with_interval(self.value, self.low, self.high, spec or ".2f")

    def within(self, factor: float) -> bool:
        return 1 / factor < self.low and self.high < factor


def enough(found: Sequence[Any]) -> Sequence[Any]:
    """`found`, if it has at least three items. Otherwise the result waits for more runs."""
    if len(found) < FEWEST:
        raise NotRun
    return found


def estimate(values: Sequence[float], least_variance: float = 0) -> Estimate:
    """The mean of at least three values."""
    mean, n = float(np.mean(enough(values))), len(values)
    variance = max(float(np.var(values, ddof=1)), least_variance)
    half = float(stdtrit(n - 1, 0.975) * math.sqrt(variance / n))
    return Estimate(mean, mean - half, mean + half, n)


def _exponential(logs: Estimate, more: bool = False, less: bool = False) -> Ratio:
    """`more` and `less` say that censored runs may hide a larger or a smaller ratio."""
    value, low, high = map(math.exp, logs[:3])
    return Ratio(value, 0 if less else low, math.inf if more else high, logs.seeds)


def geometric(logs: Sequence[float]) -> Ratio:
    """The geometric mean of the ratios that have these logarithms."""
    return _exponential(estimate(logs))


def _logs(records: Sequence[Record], measure: Measure) -> tuple[list[float], bool]:
    """The logarithm of each run's step, and whether any of them is only a lower bound."""
    censored = any(math.isinf(measure(r)) for r in records)
    return [math.log(capped(r, measure)) for r in records], censored


def paired(found: Sequence[Pair], top: Measure = m.event, bottom: Measure = m.event) -> Ratio:
    """The first run's t_grok over the second's. Pairs of one seed are averaged, and count once."""
    (a, more), (b, less) = _logs([a for a, _ in found], top), _logs([b for _, b in found], bottom)
    by_seed: dict[Any, list[float]] = {}
    for (_, twin), log in zip(found, np.subtract(a, b), strict=True):
        by_seed.setdefault(twin.config.seeds, []).append(log)
    grid = fmean(grid_variance(a, top) + grid_variance(b, bottom) for a, b in enough(found))
    return _exponential(estimate([*map(fmean, by_seed.values())], grid), more, less)


def slowdown(records: Sequence[Record], reference: Sequence[Record]) -> float:
    """The ratio of their median t_grok."""
    return m.typical(records) / max(1, m.typical(reference))
