"""Arms as runs by seed."""

from typing import Any

from groklab import Record
from groklab.report.intervals import Pair
from groklab.study import Runs


def finished(runs: Runs, arm: Any) -> dict[int, Record]:
    """By seed. It asks for every seed, so a claim stays provisional until all have run."""
    return {s: r for c in arm.by_seed.values() for s, r in runs.finished(c).items()}


def pairs(runs: Runs, arm: Any, reference: Any) -> list[Pair]:
    """(run, reference run) for the arm's seeds in which both have finished."""
    twins = {s: runs.finished(reference.by_seed[s]) for s in arm.by_seed}
    return [(r, twins[s][s]) for s, r in finished(runs, arm).items() if twins[s]]
