"""Does one set of runs grok sooner than another? Runs that never grok count too."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from groklab.errors import InputError
from groklab.report import measures as m
from groklab.report import plotting
from groklab.report.labels import labels_of
from groklab.report.measures import Measure
from groklab.report.selection import OneOrMore, as_records
from groklab.report.words import ratio_with_interval
from groklab.store.records import Record
from groklab.study import NotRun

FEWEST = 3  # runs, below which there is no interval
SHUFFLES = 50_000  # p counts every way to deal the runs to the sides, or else this many random ones


class TooFewRuns(NotRun, InputError):
    """A comparison needs more runs. In a study, a claim that meets this waits for them."""


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found. `f"{comparison:.1f}"` is the ratio with its interval."""

    ratio: float
    """The steps that `a` takes over those that `b` takes, so below 1 means that `a` is sooner."""
    interval: tuple[float, float]
    """The ratio's 95% interval. If it reaches 0 or infinity, the ratio is only a bound."""
    a: Sequence[Record]
    b: Sequence[Record]
    event: Measure

    @cached_property
    def p(self) -> float:
        """Of the two-sided permutation log-rank test that `a` and `b` take equally long.

        It is never below 0.1 with three runs a side, nor below 0.029 with four.
        """
        runs = [*self.a, *self.b]
        steps = np.array([m.capped(run, self.event) for run in runs])
        reached = np.isfinite([self.event(run) for run in runs])
        # A run's score is its events, 0 or 1, less those expected of it while it was at risk.
        at_risk = steps[:, None] >= steps
        scores = reached - at_risk @ (reached / at_risk.sum(axis=0))
        test = stats.permutation_test(
            np.split(scores, [len(self.a)]),
            lambda a, _, axis: np.abs(a.sum(axis)).round(9),  # so that equal sums tie
            n_resamples=SHUFFLES,
            batch=1000,
            alternative="greater",
            rng=0,
        )
        return float(test.pvalue)

    def __format__(self, spec: str) -> str:
        return ratio_with_interval(self.ratio, *self.interval, spec) if spec else repr(self)

    def __repr__(self) -> str:
        return f"Comparison(steps of a over b: {self:.3g}, log-rank p = {self.p:.2g})"

    def plot(self, path: str | Path | None = None, ax: Axes | None = None) -> Figure:
        """The share of each side that has grokked, against the step."""
        records = [*self.a, *self.b]
        labels = labels_of(records)
        sides = ("a", self.a, labels[: len(self.a)]), ("b", self.b, labels[len(self.a) :])
        with plotting.style():
            axes = ax or plotting.Picture(figsize=(plotting.WIDTH, 2.6)).add_subplot()
            for (side, runs, own), colour in zip(sides, plotting.COLOURS, strict=False):
                name = f"{side}: {own[0]}" if len(set(own)) == 1 else side
                label = plotting.legend_text(name, runs)
                plotting.draw_share_grokked(axes, runs, self.event, color=colour, label=label)
            if self.event is not m.event:
                axes.set_ylabel("share of runs that reached the event")
            plotting.log_steps(axes, max(record.summary["steps"] for record in records))
            axes.legend()
            return plotting.saved(axes.figure.figure, path)


def compare(a: OneOrMore, b: OneOrMore, event: Measure = m.event) -> Comparison:
    """How many times as long the runs `a` take to grok as the runs `b`.

    The ratio is one of geometric means, and its interval is Welch's on the logarithms, so the two
    sides may differ in spread. A run that never groks is censored: it tells only that its step lies
    beyond its end, and its side's mean is then fitted by maximum likelihood. If fewer than three
    runs of a side grok, the others count at their ends, and the ratio is only a bound.

    Args:
        a: At least three records or run folders. They need not share seeds with `b`.
        b: The runs to set them against, also at least three.
        event: The step to compare, infinite if a run did not get there. By default t_grok.

    Example:
        >>> runs = groklab.published()
        >>> groklab.compare(runs["decay 0.1"], runs["baseline"]).interval
    """
    a, b = as_records(a), as_records(b)
    if min(len(a), len(b)) < FEWEST:
        raise TooFewRuns(
            f"a comparison needs at least {FEWEST} runs on each side, and these have {len(a)} and "
            f"{len(b)}. Train more seeds."
        )
    if any(len({record.sha256 for record in side}) < len(side) for side in (a, b)):
        raise InputError(
            "one side of the comparison has a run twice, which would make the interval too narrow. "
            "Conditions can share runs: `runs.distinct(conditions)` gives each once."
        )
    top, bottom = (
        _log_mean(
            tuple((m.capped(r, event), math.isinf(event(r))) for r in runs),
            fmean(grid_variance(r, event) for r in runs),
        )
        for runs in (a, b)
    )
    ratio, variance = math.exp(top.value - bottom.value), top.variance + bottom.variance
    margin = 1.0
    if variance:
        freedom = variance**2 / sum(side.variance**2 / side.freedom for side in (top, bottom))
        margin = math.exp(stats.t.ppf(0.975, freedom) * math.sqrt(variance))
    low = 0 if bottom.is_bound else ratio / margin
    high = math.inf if top.is_bound else ratio * margin
    if top.is_bound and bottom.is_bound:
        ratio = math.nan
    return Comparison(ratio, (low, high), a, b, event)


def grid_variance(record: Record, event: Measure) -> float:
    """Of the logarithm of a step that is known only to the nearest evaluation.

    Runs that tie are taken to vary by this much. A step that never came has none.
    """
    return math.log1p(record.config.eval_every / max(event(record), 1)) ** 2 / 12


class _LogMean(NamedTuple):
    value: float
    variance: float  # of the value, and not of the runs
    freedom: int
    is_bound: bool


@lru_cache(maxsize=256)  # a study compares many conditions with the same plain runs
def _log_mean(runs: tuple[tuple[float, bool], ...], least_variance: float) -> _LogMean:
    """The mean log step of runs that are each (step, whether it is censored)."""
    steps, censored = map(np.array, zip(*runs, strict=True))
    logs, n, events = np.log(steps), len(runs), int(np.sum(~censored))
    if events == n or events < FEWEST or np.ptp(logs[~censored]) == 0:
        variance = max(logs.var(ddof=1), least_variance)
        return _LogMean(logs.mean(), variance / n, n - 1, is_bound=events < n)
    data = stats.CensoredData.right_censored(logs, censored)
    mean, spread = stats.norm.fit(data, loc=logs.mean(), scale=logs.std())
    # The observed information about the mean and the log spread, in units of the spread.
    z = (logs - mean) / spread
    slope = np.where(censored, np.exp(stats.norm.logpdf(z) - stats.norm.logsf(z)), z)
    curvature = np.where(censored, slope * (slope - z), 1)
    mixed = curvature * z + slope
    information = curvature.sum() - mixed.sum() ** 2 / (z @ mixed)
    # With Bessel's correction, so that it is the usual variance when no run is censored.
    return _LogMean(mean, spread**2 / information * events / (events - 1), events - 1, False)
