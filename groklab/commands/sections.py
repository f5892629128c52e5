"""`all`, and the command of an experiment script: train sections, and write their summaries."""

import math
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from groklab.commands import dry_run, measuring, publication
from groklab.commands.precision import study_precision
from groklab.config.run_config import Device, Precision
from groklab.console import say
from groklab.errors import InputError
from groklab.execute.backlog import Backlog
from groklab.execute.runner import choose_workers, run_plan
from groklab.machine import available_cores
from groklab.store.records import Record, load_provenance
from groklab.study import ResultSet, Runs, Section, Settings, Slot, Study, smoke


@dataclass(frozen=True)
class Options:
    results: Path | None = None
    """The results folder; by default results/local, or results/smoke with --smoke."""
    seeds: int | None = None
    """At most this many seeds of each condition."""
    only: publication.Names = ()
    """Just the runs behind these conditions, claims or numbers: baseline A3 ..."""
    budget: float | None = None
    """Just the runs of as many claims as this machine can decide in so many minutes."""
    smoke: bool = False
    """The same pipeline on tiny tasks, in a minute or two. It reproduces nothing."""
    jobs: int | None = None
    """Runs at a time; by default one for each available core, or one on a GPU."""
    scheduler: str | None = None
    """Train on the Dask cluster at this address."""
    dry_run: bool = False
    """List the runs, or with --budget the claims, and their time on this machine. Write nothing."""
    precision: Precision = "auto"
    """For the conditions that do not fix their own. auto: as the folder's runs, or the published."""
    device: Device = "cpu"
    """Where to train."""
    snapshots: bool = True
    """Keep each run's weight snapshots, about 40 MB a run."""
    publish: bool = False
    """Write to the study's results/published, in its precision."""

    def check(self) -> None:
        """Refuse bad flags. In `__post_init__` the parser would wrap the error in its own words."""
        if self.seeds is not None and self.seeds < 1:
            raise InputError("--seeds must be at least 1")
        if self.publish and (self.smoke or self.results):
            raise InputError("--publish goes with neither --smoke nor --results")
        if self.budget is not None:
            if not 0 < self.budget < math.inf:
                raise InputError("--budget must be a number of minutes above 0")
            for flag in ("seeds", "only", "smoke", "scheduler", "publish"):
                if getattr(self, flag):
                    raise InputError(f"--budget and --{flag} do not go together")

    def folder(self, study: Study) -> Path:
        if not self.publish:
            default = Path("results", "smoke" if self.smoke else "local")
            return study.writable(self.results or default)
        if study.read_only:
            raise InputError("--publish needs a checkout, and this study is installed")
        return study.published_folder


def run_all(study: Study, options: Options) -> int:
    """Train every section, then build the paper and check it. The same command resumes."""
    status, folder = train_sections(study, study.sections, options), options.folder(study)
    if status or options.dry_run:
        return status
    if not options.budget:  # a paper of a few claims would be mostly gaps
        status = publication.paper(study, folder)
    return status or publication.check_after_training(study, folder)


def train_sections(study: Study, sections: Sequence[Section], options: Options) -> int:
    """Train these sections of the study, and return the exit status."""
    from groklab.commands.budget import Budget
    from groklab.paper.generated_text import check_names
    from groklab.report.summaries import check_no_summary_is_lost, write_summaries

    options.check()
    folder = options.folder(study)
    precision = study_precision(options.precision, study, folder)
    scheduler = None if options.dry_run else options.scheduler
    workers = choose_workers(options.jobs, scheduler, options.device, options.snapshots)
    with closing(workers):
        precision = workers.resolve_precision(precision, options.device)
        results = ResultSet(folder, Settings(precision, options.device, options.smoke))
        # A clash of names or a damaged record stops the command before anything is written.
        if (runs := study.runs(results)).findings:
            check_names(runs)
        check_no_summary_is_lost(runs)
        if options.budget:
            budget = Budget(options.budget, study, sections, results, _cores(workers.capacity))
            chosen = budget.chosen()
            if options.dry_run:
                print(budget.table(chosen), budget.summary(chosen), sep="\n")
                return 0
            if not chosen:
                raise InputError(budget.summary(chosen))
            ResultSet.create(folder, results.settings)
            budget.remember(chosen)
            say(budget.summary(chosen))
            wanted = budget.wanted(chosen)
        else:
            wanted = _wanted(study, Runs(results, sections), options)
        examples = {} if options.smoke else _published_records(study, sections, wanted)
        slots = [s for each in Runs(results, sections).measured.values() for s in each if wanted(s)]
        unmeasured = measuring.left(slots, results, is_trusted=options.publish)
        failed = {}
        if slots and options.dry_run:
            measuring.show(slots, unmeasured, _seconds_measured(study, slots))
        elif unmeasured:  # first, since runs may be designed from them
            ResultSet.create(folder, results.settings)
            failed = measuring.take(unmeasured, results)
        backlog = Backlog(
            lambda: filter(wanted, Runs(results, sections).all_slots()),
            results,
            examples.values(),
            is_trusted=options.publish or options.dry_run,
        )
        if options.dry_run:
            dry_run.show(backlog, _cores(workers.capacity), _seconds_taken(study, examples))
            return 0
        ResultSet.create(folder, results.settings)
        failed |= run_plan(backlog, workers)

    for name, reason in failed.items():
        say(f"FAILED {name}: {reason}")
    write_summaries(study.runs(results))  # every section's, since sections share runs
    failures = f"{len(failed)} runs failed. " if failed else ""
    mark = " (smoke: tiny tasks, no reproduction)" if options.smoke else ""
    print(f"{failures}Records and summaries are in {folder}{mark}")
    return 1 if failed else 0


def _wanted(study: Study, runs: Runs, options: Options) -> Callable[[Slot], bool]:
    """Whether a run passes `--seeds` and `--only`."""
    most = options.seeds or (smoke.SEEDS if options.smoke else sys.maxsize)
    names = publication.conditions_behind(study, options.only, runs)
    return lambda slot: (
        slot.rank < most and (not names or not names.isdisjoint((slot.condition.name, slot.name)))
    )


def _published_records(
    study: Study, sections: Sequence[Section], wanted: Callable[[Slot], bool]
) -> dict[str, Record]:
    """Those of the wanted runs, by name. They show how long each will take."""
    if not (study.published_folder / "set.json").exists():
        return {}
    slots = filter(wanted, Runs(study.published_set, sections).all_slots())
    return {slot.name: record for slot in slots if (record := study.published_set.record(slot))}


def _seconds_taken(study: Study, published: dict[str, Record]) -> dict[str, float]:
    folders = {
        name: study.published_set.run_folder(r.config.run_id) for name, r in published.items()
    }
    return {name: load_provenance(run).get("cpu_seconds", 0) for name, run in folders.items()}


def _seconds_measured(study: Study, slots: Sequence[Slot]) -> dict[str, float]:
    """What each of these took when it was published, by name."""
    if not (study.published_folder / "set.json").exists():
        return {}
    published = study.published_set
    return {
        slot.name: load_provenance(published.folder_of(slot)).get("cpu_seconds", 0)
        for slot in slots
        if published.record(slot)
    }


def _cores(jobs: int) -> int:
    return min(jobs, available_cores())
