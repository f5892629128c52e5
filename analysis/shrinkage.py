"""Separating the step size from the shrinkage per step, which is learning rate × decay."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import optimize, special, stats

from analysis import measures as m
from groklab import Record
from groklab.study import Runs

# Rows of equal shrinkage. A name that the source's table already has is that condition.
GRIDS = {
    "AdamW": {
        0.001: ["baseline", "AdamW 0.003, decay 0.333", "AdamW 0.01, decay 0.1"],
        0.003: ["AdamW 0.001, decay 3", "AdamW 0.003", "AdamW 0.01, decay 0.3"],
        0.01: ["decay 10", "AdamW 0.003, decay 3.33", "AdamW 0.01"],
    },
    "Muon": {
        0.001: ["Muon 0.005, decay 0.2", "Muon 0.02, decay 0.05", "Muon 0.05, decay 0.02"],
        0.005: ["Muon 0.005", "Muon 0.02, decay 0.25", "Muon 0.05, decay 0.1"],
        0.02: ["Muon 0.005, decay 4", "Muon 0.02", "Muon 0.05, decay 0.4"],
    },
}
Interval = tuple[float, float, float]


def grid_runs(runs: Runs, optimizer: str) -> list[Record]:
    return [r for row in GRIDS[optimizer].values() for name in row for r in runs[name]]


def interval(values: Interval) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(*values)


def censored_fit(x: np.ndarray, y: np.ndarray, censored: np.ndarray) -> list[Interval]:
    """Slopes of y on the columns of x with normal errors, where a censored y is a lower bound.

    Each is (estimate, low, high), with a 95% interval from the likelihood ratio; an end that the
    data do not bound within ±10 is infinite.
    """
    design = np.column_stack([x - x.mean(axis=0), np.ones(len(y))])

    def cost(theta: np.ndarray) -> float:
        z = (y - design @ theta[:-1]) / np.exp(theta[-1])
        return -float(np.where(censored, special.log_ndtr(-z), -(z**2) / 2 - theta[-1]).sum())

    def minimise(slope: int | None, value: float, start: np.ndarray) -> optimize.OptimizeResult:
        bounds: list[tuple[float | None, float | None]] = [(None, None)] * design.shape[1] + [
            (-5, 5)
        ]
        if slope is not None:
            bounds[slope] = (value, value)
        return optimize.minimize(
            cost, start, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-12}
        )

    best = minimise(None, 0, np.append(np.linalg.lstsq(design, y)[0], 0))
    limit = best.fun + stats.chi2.ppf(0.95, 1) / 2

    def end(slope: int, direction: int) -> float:
        def excess(value: float) -> float:
            return float(minimise(slope, value, np.append(best.x[:-1], 0)).fun - limit)

        far = best.x[slope] + 10 * direction
        return (
            direction * math.inf
            if excess(far) < 0
            else optimize.brentq(excess, best.x[slope], far, xtol=1e-4)
        )

    return [(float(best.x[i]), end(i, -1), end(i, 1)) for i in range(x.shape[1])]


def exponents(records: Sequence[Record]) -> dict[str, Interval] | None:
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
