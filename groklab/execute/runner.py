"""Training every unfinished run of a plan, once each, on whatever workers there are."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from groklab.console import Bar
from groklab.errors import InputError, SchedulerLost
from groklab.execute.backlog import Backlog
from groklab.execute.cluster import DaskWorkers
from groklab.execute.progress import PlanProgress
from groklab.execute.workers import LocalWorkers, Report, Workers
from groklab.machine import default_jobs
from groklab.study import Slot

POLL_SECONDS = 0.5


def choose_workers(
    jobs: int | None,
    scheduler: str | None,
    device: str,
    keep_snapshots: bool,
    start_from: Path | None = None,
) -> Workers:
    """The cluster at `scheduler`, or else `jobs` local processes. The caller closes them."""
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise InputError(f"jobs must be a whole number of at least 1, not {jobs!r}")
    if not scheduler:
        return LocalWorkers(jobs or default_jobs(device), keep_snapshots, start_from)
    if jobs:
        raise InputError("jobs has no effect with a scheduler, which uses every worker")
    if start_from:
        raise InputError(
            "branches cannot train on a cluster, whose workers lack the parent's folder"
        )
    return DaskWorkers(scheduler)


def run_plan(
    backlog: Backlog, workers: Workers, listen: Callable[[Slot, Report], object] | None = None
) -> dict[str, str]:
    """Train until nothing is left, and return why each failed run failed, by its name.

    `listen` is given each evaluation once, also if a run goes back to its checkpoint.
    """
    running: dict[Future[Any], Slot] = {}
    heard: dict[str, int] = {}  # the latest step that `listen` was given, by run id
    with Bar() as bar:
        progress = PlanProgress(backlog, bar)

        @contextmanager
        def isolated(slot: Slot) -> Iterator[None]:
            """One run's failure does not stop the others."""
            try:
                yield
            except (SchedulerLost, Warning):  # a warning is raised if the caller asked for that
                raise
            except Exception as error:
                backlog.set_back(slot, error)
                progress.stopped(slot, error)

        while backlog.waiting or running:
            capacity = workers.capacity
            while len(running) < capacity and (slot := backlog.take()):
                with isolated(slot):
                    progress.started(slot)
                    folder = backlog.results.run_folder(slot.run_id)
                    running[workers.submit(slot.config, folder)] = slot
            progress.show({slot: workers.steps(future) for future, slot in running.items()})

            if not running:
                time.sleep(POLL_SECONDS)
            done = wait(running, POLL_SECONDS, FIRST_COMPLETED).done
            if listen:
                for future, slot in running.items():
                    for report in list(workers.reports(future)):
                        if report[0] > heard.get(slot.run_id, -1):
                            heard[slot.run_id] = report[0]
                            listen(slot, report)
            for future in done:
                slot = running.pop(future)
                with isolated(slot):
                    outcome = workers.collect(future)
                    progress.warned(slot, outcome.warnings)
                    if outcome.error:
                        raise outcome.error
                    progress.finished(slot, backlog.finish(slot))
            backlog.refresh()
    return backlog.failed
