"""`--dry-run`: a plan's runs, and how long they would take on this machine."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from tabulate import tabulate

from groklab.commands import timing
from groklab.console import duration
from groklab.execute.backlog import Backlog


def show(backlog: Backlog, cores: int, published_seconds: Mapping[str, float]) -> None:
    """Print a row for each run, and the time that those still to be trained would take.

    `published_seconds` is by the run's name.
    """
    cores = min(cores, len(backlog.waiting))
    seconds = _seconds(backlog, cores, published_seconds) if backlog.waiting else {}
    rows = [
        (slot.name, run, backlog.ends[run].step, seconds.get(run), "" if run in seconds else "done")
        for run, slot in backlog.slots.items()
    ]
    print(tabulate(rows, ("run", "id", "steps", "seconds", ""), intfmt=",", floatfmt=",.0f"))

    steps = sum(backlog.ends[run_id].step for run_id in seconds)
    print(f"{len(seconds)} of {len(rows)} runs are left: about {steps:,} steps.")
    if seconds:
        total = timing.wall_seconds((seconds[slot.run_id] for slot in backlog.waiting), cores)
        print(
            f"That takes about {duration(total)} on this machine, {cores} at a time.\n"
            "A run is counted up to where like runs ended, or else to its budget. "
            "Results can call for more runs."
        )


def _seconds(backlog: Backlog, cores: int, published: Mapping[str, float]) -> dict[str, float]:
    """For each waiting run, by id. The kinds of run that have the most work are timed first."""
    work = Counter[tuple[Any, ...]]()
    for slot in backlog.waiting:
        work[timing.kind(slot.config)] += backlog.work(slot)
    slots = sorted(backlog.waiting, key=lambda slot: (-work[timing.kind(slot.config)], slot.rank))
    jobs = [
        timing.Job(slot.config, backlog.ends[slot.run_id].step, published.get(slot.name, 0))
        for slot in slots
    ]
    return dict(zip((slot.run_id for slot in slots), timing.estimate(jobs, cores), strict=True))
