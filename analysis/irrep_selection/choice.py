"""What chooses the winners: scaling one irrep, and the split against the initial weights."""

import itertools
from collections.abc import Iterable
from functools import partial
from importlib import import_module
from itertools import product
from statistics import fmean, median

import numpy as np
from conditions import BASELINE
from irrep_measures import candidates, overlap, winners
from scipy import stats

from analysis.criteria import most, significant
from analysis.intervals import slowdown
from groklab import Record
from groklab.report import words
from groklab.report.findings import Findings, Rows
from groklab.report.fragility import threshold
from groklab.report.ledger import Criteria
from groklab.report.words import show
from groklab.study import Condition, NotRun, Runs

script = import_module("07_irrep_selection")
findings = Findings(script.SECTION, quote_conditions=False)

SEEDS, MOMENTS = script.SEEDS, script.MOMENTS
Grid = dict[tuple[int, int], Condition]  # by split and init
DESIGNS = list(product(("boost", "suppress"), MOMENTS))


def intervened(runs: Runs, action: str, moment: str) -> list[tuple[Record, Record]]:
    """(untouched, intervened) pairs."""
    runs.present(script.GRID.values())  # not tested before the untouched runs exist
    return [
        (untouched, runs.first(condition))
        for key, untouched in script.untouched(runs).items()
        for condition in runs.following(script.REPEATED[key])
        if condition.name == script.intervention(action, moment, *key)
    ]


def target_wins(record: Record) -> bool:
    return bool(set(record.config.scale_irreps) & winners(record))


def mean_overlap(pairs: Iterable[tuple[Record, Record]]) -> float:
    return fmean(overlap(winners(a), winners(b)) for a, b in pairs)


def chance_overlap(a: Record, b: Record) -> float:
    """The expected Jaccard index of two random sets of these sizes."""
    n, i, j = len(candidates(a.spectrum())), len(winners(a)), len(winners(b))
    shared = np.arange(min(i, j) + 1)
    return float(stats.hypergeom.pmf(shared, n, i, j) @ (shared / np.maximum(1, i + j - shared)))


def crossed_runs(runs: Runs, grid: Grid) -> dict[tuple[int, int], Record]:
    """By split and init, for the inits that have been run on every split; at least three."""
    inits = set(SEEDS) - {init for (_, init), c in grid.items() if not runs.finished(c)}
    if len(inits) < 3:
        raise NotRun
    return {key: runs.first(condition) for key, condition in grid.items() if key[1] in inits}


def grid_pairs(runs: Runs, grid: Grid = script.GRID) -> dict[str, list[tuple[Record, Record]]]:
    """Pairs of runs by what they share."""
    crossed = crossed_runs(runs, grid)
    pairs: dict[str, list[tuple[Record, Record]]] = {"split": [], "init": [], "neither": []}
    for (a, x), (b, y) in itertools.combinations(crossed.items(), 2):
        pairs["split" if a[0] == b[0] else "init" if a[1] == b[1] else "neither"].append((x, y))
    adamw = runs.finished(BASELINE)
    pairs["both, other optimizer"] = [(adamw[s], crossed[s, s]) for s in adamw if (s, s) in crossed]
    return pairs


def grid_test(runs: Runs, shared: str, grid: Grid = script.GRID) -> float:
    """One-sided p that runs sharing a "split" (or "init") overlap more, by shuffling the other
    factor's groups: within each init, which run counts as having which split."""
    crossed = crossed_runs(runs, grid)
    inits = sorted({init for _, init in crossed})
    won = [[winners(crossed[split, init]) for split in SEEDS] for init in inits]
    won = won if shared == "split" else list(map(list, zip(*won, strict=True)))
    overlaps = np.array([[[[overlap(x, y) for y in d] for d in won] for x in b] for b in won])
    orders = np.array(list(itertools.permutations(range(len(won[0])))))
    every = np.indices((1, *[len(orders)] * (len(won) - 1))).reshape(len(won), -1).T
    null = sum(
        overlaps[b, orders[every[:, b]], d, orders[every[:, d]]].sum(axis=1)
        for b, d in itertools.combinations(range(len(won)), 2)
    )
    assert isinstance(null, np.ndarray)
    return float(np.mean(null >= null[0] - 1e-12))


@findings.hypothesis("H6", "Scaling an irrep changes whether it wins.")
def steer(runs: Runs) -> Criteria:
    """At init, and at memorisation: the last-ranked loser wins in most runs once its amplitude is
    tripled, and the first winner loses in most once it is cut to a third."""
    for action, verb in (("boost", "wins"), ("suppress", "loses")):
        for moment in MOMENTS:
            flags = [
                target_wins(r) == (action == "boost") for _, r in intervened(runs, action, moment)
            ]
            yield most(flags, f"{action} at {moment}: {verb}")


@findings.hypothesis("H7", "Boosting an irrep shortens the plateau.")
def plateau(runs: Runs) -> Criteria:
    """At init, and at memorisation: t_grok over the untouched run's has a median under 0.8."""
    for moment in MOMENTS:
        if ratios := [slowdown([r], [u]) for u, r in intervened(runs, "boost", moment)]:
            yield (
                median(ratios) < threshold(0.8, origin=1),
                f"at {moment}: {words.spread(ratios, partial(show, digits=2))} in {len(ratios)} runs",
            )


@findings.hypothesis("H8", "Both the split and the init choose the winners.")
def chooser(runs: Runs) -> Criteria:
    """On 4 splits × 4 inits with Muon, runs that share the split overlap more than others (exact
    permutation p < 0.05); and so do runs that share the init."""
    pairs = grid_pairs(runs)
    for shared in ("split", "init"):
        p = grid_test(runs, shared)
        yield (
            significant(p),
            f"same {shared}: {mean_overlap(pairs[shared]):.2f} against "
            f"{mean_overlap(pairs['neither']):.2f}, p = {p:.4f}",
        )


@findings.hypothesis("H15", "With AdamW, the split chooses the winners more than the init does.")
def chooser_with_adamw(runs: Runs) -> Criteria:
    """On 4 splits × 4 inits with AdamW, each run with its own order of batches, runs that share the
    split overlap more than others (exact permutation p < 0.05); and more than runs that share the
    init."""
    pairs, p = grid_pairs(runs, script.ADAMW_GRID), grid_test(runs, "split", script.ADAMW_GRID)
    split, init, neither = (mean_overlap(pairs[k]) for k in ("split", "init", "neither"))
    yield significant(p), f"same split: {split:.2f} against {neither:.2f}, p = {p:.4f}"
    yield split > init, f"same init: {init:.2f}"


@findings.control(
    "A12c",
    "The optimizer changes the winners when split and init are held fixed.",
    "other splits and weights",
)
def optimizer(runs: Runs) -> Criteria:
    """AdamW and Muon on one split and init overlap no more than two Muon runs that share the split
    alone; or than two that share the init alone."""
    pairs = grid_pairs(runs)
    if pairs["both, other optimizer"]:
        ours = mean_overlap(pairs["both, other optimizer"])
        for shared in ("split", "init"):
            theirs = mean_overlap(pairs[shared])
            yield ours <= theirs, f"{ours:.2f} against {theirs:.2f} for the same {shared}"


@findings.table()
def interventions(runs: Runs) -> Rows:
    """Tripling the amplitude of the last-ranked loser, or cutting the first winner's to a third,
    with the embedding's norm held. Muon runs, and one AdamW run to confirm. By memorisation the
    loser has shrunk, so tripling gives it far less than at init. Only AdamW has a plateau then."""
    rows = []
    for action in ("boost", "suppress"):
        for moment in MOMENTS:
            for optimizer in ("muon", "adamw"):
                pairs = [
                    p
                    for p in intervened(runs, action, moment)
                    if p[0].config.optimizer == optimizer
                ]
                ratios = [slowdown([r], [u]) for u, r in pairs]
                rows.append({
                    "intervention": f"{action} at {moment}",
                    "optimizer": "Muon" if optimizer == "muon" else "AdamW",
                    "target wins": f"{sum(target_wins(r) for _, r in pairs)}/{len(pairs)}",
                    "t_grok over the control's": words.spread(ratios, partial(show, digits=2)),
                })  # fmt: skip
    return rows


@findings.table()
def overlaps(runs: Runs) -> Rows:
    """Mean overlap (Jaccard index) of the winning irreps between two runs, by what they share, on
    4 splits × 4 inits with Muon. Chance is for random sets of the same sizes. A run that does not
    grok enters with the irreps that lead at its end."""
    return [
        {
            "shared": shared,
            "pairs": str(len(pairs)),
            "overlap": f"{mean_overlap(pairs):.2f}",
            "chance": f"{np.mean([chance_overlap(*pair) for pair in pairs]):.2f}",
        }
        for shared, pairs in grid_pairs(runs).items()
        if pairs
    ]
