"""`paper`, `check` and `audit`: from finished records to the paper, and back."""

import gc
import json as json_module
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits
from tyro.conf import UseAppendAction

from groklab.errors import InputError
from groklab.machine import default_jobs
from groklab.study import ResultSet, Runs, Study

# The flag can be repeated, so that `--only=-x --only=-y` can give names that start with a dash.
Names = UseAppendAction[tuple[tuple[str, ...], ...]]


def paper(study: Study, results: Path | None = None) -> int:
    """Write every table, figure and macro, a Markdown report, and the PDF if LaTeX is installed.

    Args:
        results: Build from this rerun, into its paper/ folder, and not from the published records.
    """
    from groklab.paper.build import build
    from groklab.report.summaries import update_summaries
    from groklab.verify import code_changes

    if results is not None and not study.is_published(results):
        return build(study, study.runs(ResultSet.open(results)), results / "paper")
    with _reading():
        runs = study.published()
        if study.read_only:
            return build(study, runs, Path("results", "paper"))
        update_summaries(runs)
        status = build(study, runs, study.paper)
    for fault in code_changes.note(study, runs):
        print(f"warning: {fault}", file=sys.stderr)
    return status


def check(
    study: Study, results: Path | None = None, explain: str | None = None, json: bool = False
) -> int:
    """Check the published numbers. Exit 0: agrees. 1: disagrees. 2: cannot tell.

    Args:
        results: Compare this rerun, whole or partial, with the published runs and verdicts.
        explain: Show the runs behind a claim, number, table, figure or condition. With
            --results, they are the rerun's.
        json: Print one JSON object.
    """
    from groklab.verify import checking, lookup, reruns

    def report() -> dict[str, Any]:
        rerun = None if results is None or study.is_published(results) else results
        if explain is not None and rerun:
            runs = study.runs(ResultSet.open(rerun))
            return lookup.explain(explain, study, runs, [f"--results={rerun}"])
        if explain is not None:
            return lookup.explain(explain, study, study.published())
        with _reading():
            if rerun:
                return reruns.check(study, rerun)
            return checking.check(study, study.published_folder)

    return _answer(report, json)


def audit(
    study: Study,
    all: bool = False,
    results: Path | None = None,
    only: Names = (),
    seed: int = 0,
    steps: int | None = None,
    jobs: int | None = None,
    json: bool = False,
) -> int:
    """Retrain the first steps of records. Exit 0: agrees. 1: disagrees. 2: cannot tell.

    Args:
        all: Every portable record, and not a sample that covers each section, model and optimizer.
        results: The records of this results folder, and not the published ones.
        only: Just these runs, or those behind these: 'baseline, seed 0' A3 table.mixers ...
        seed: Draws the sample.
        steps: Retrain this many, and on to the next hash of the weights; by default 50.
        jobs: Runs at a time; by default one for each available core.
        json: Print one JSON object.
    """
    from groklab.verify import audit as auditing
    from groklab.verify import checking

    def report() -> dict[str, Any]:
        for name, value in (("steps", steps), ("jobs", jobs)):
            if value is not None and value < 1:
                raise InputError(f"--{name} must be at least 1")
        if all and only:
            raise InputError("--all and --only do not go together")
        found = ResultSet.open(results or study.published_folder)
        if problems := checking.record_faults(found):
            return checking.refusal(problems)
        runs = study.runs(found)
        pool = auditing.cases(runs)
        if only:
            pool = auditing.named(pool, list(chain(*only)), study, runs)
        return auditing.audit(
            runs,
            pool,
            seed=None if all or only else seed,
            steps=steps or auditing.STEPS,
            jobs=jobs or default_jobs("cpu"),
            show=partial(print, file=sys.stderr if json else sys.stdout, flush=True),
        )

    return _answer(report, json)


def check_after_training(study: Study, folder: Path) -> int:
    """The last step of `all`: compare with the published runs, or else check the folder alone."""
    from groklab.verify import checking

    if ResultSet.open(folder).settings.smoke or not study.published_folder.exists():
        return _print(checking.check(study, folder), as_json=False)
    return check(study, folder)


def conditions_behind(study: Study, only: Names, runs: Runs) -> set[str]:
    """Resolve `--only`: each name is a condition of `runs`, or a published claim or number."""
    names = set(chain(*only))
    wanted = names & runs.everything.keys()
    for name in sorted(names - wanted):
        if slots := runs.run_named(name):
            wanted.add(slots[0].name)
            continue
        from groklab.verify import lookup

        known = study.published() if study.published_folder.exists() else study.runs(runs.results)
        conditions = set(lookup.explain(name, study, known)["conditions"])
        if not conditions & set(runs.everything):
            raise InputError(f"none of these sections' runs is behind {name!r}")
        wanted |= conditions
    return wanted


@contextmanager
def _reading() -> Iterator[None]:
    """Speed up the analysis of many records.

    Its arrays are too small to gain from threads. The records are millions of objects, which the
    garbage collector would walk again and again.
    """
    with ExitStack() as undo:
        undo.enter_context(threadpool_limits(1))
        if gc.isenabled():
            undo.callback(gc.enable)
            gc.disable()
        yield


def _answer(report: Callable[[], dict[str, Any]], as_json: bool) -> int:
    """Print a report and return its exit status. With `as_json`, bad input is JSON too."""
    try:
        return _print(report(), as_json)
    except InputError as error:
        if not as_json:
            raise
        return _print({"exit": 2, "lines": [str(error)]}, as_json)


def _print(report: dict[str, Any], as_json: bool) -> int:
    status: int = report["exit"]
    if as_json:
        outcome = ("agrees", "disagrees", "cannot tell")[status]
        print(json_module.dumps({"status": outcome} | report, indent=1))
    else:
        print("\n".join(report["lines"]), file=sys.stderr if status == 2 else sys.stdout)
    return status
