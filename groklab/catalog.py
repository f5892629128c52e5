"""Finding the study that ships with the library. The rest of the library is handed a `Study`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import TYPE_CHECKING, Any

from groklab.config.run_config import RunConfig
from groklab.store.provenance import PACKAGE
from groklab.study import Section, Study

if TYPE_CHECKING:
    from groklab.benchmarking import Benchmark
    from groklab.report.run_lists import StudyRuns

# A wheel carries the study inside the package; a checkout has it beside the package.
IN_CHECKOUT = not (PACKAGE / "_study").is_dir()
ROOT = PACKAGE.parent if IN_CHECKOUT else PACKAGE / "_study"
PUBLISHED = ROOT / "results" / "published"


class _Finder(MetaPathFinder):
    """Finds the study's top-level modules in its own folders."""

    def __init__(self) -> None:
        self.names = {"analysis", *(path.stem for path in ROOT.glob("experiments/*.py"))}

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        folders = [str(ROOT), str(ROOT / "experiments")]
        return PathFinder.find_spec(name, folders) if name in self.names else None

    def loaded(self) -> set[str]:
        return {name for name in list(sys.modules) if name.partition(".")[0] in self.names}


@contextmanager
def _study_modules() -> Iterator[None]:
    """Names such as `analysis` mean the study's modules here, and the caller's own afterwards."""
    finder = _Finder()
    before = {name: sys.modules[name] for name in finder.loaded()}
    for name, module in before.items():
        file = Path(getattr(module, "__file__", None) or "").resolve()
        if not any(file.is_relative_to(ROOT / folder) for folder in ("analysis", "experiments")):
            del sys.modules[name]
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        for name in finder.loaded():
            del sys.modules[name]
        sys.modules.update(before)


@cache
def shipped() -> Study:
    """The paper's study. Importing its sections and analysis takes a few seconds."""
    with _study_modules():
        return replace(import_module("analysis.study").STUDY, read_only=not IN_CHECKOUT)


def published() -> "StudyRuns":
    """The runs behind the paper.

    Example:
        runs = groklab.published()
        runs["baseline"]  # the records of one condition, in order of seed
        runs.to_frame()  # a row for each run
    """
    from groklab.report.run_lists import StudyRuns  # here, since pandas is slow to import

    study = shipped()
    return StudyRuns(study.published_set, study.sections, study.findings)


def benchmark(
    config: RunConfig,
    out: str | Path,
    *,
    label: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    keep_snapshots: bool = True,
) -> "Benchmark":
    """Train a method as the paper trained its peers, and add it to the paper's comparison.

    It gets their task, seeds, budget and stopping rule, in fp32, and less and less of the table
    until most seeds fail. A second call trains only what is missing.

    Args:
        config: The method. Its seed, fraction, steps, stopping rule and precision are replaced.
        out: The results folder.
        label: The name of its row. By default, its settings that are no defaults.
        jobs, scheduler, keep_snapshots: As for `sweep`.

    Example:
        found = groklab.benchmark(RunConfig(optimizer="muon", lr=0.05), "muon")
        print(found.table, found.latex())
        found.plot("muon.png")
    """
    from groklab.benchmarking import run_benchmark

    folder = shipped().writable(Path(out))
    where = {"jobs": jobs, "scheduler": scheduler, "keep_snapshots": keep_snapshots}
    return run_benchmark(_rules(), published(), config, folder, label, **where)


@cache
def _rules() -> Any:
    with _study_modules():
        return import_module("analysis.analogies.benchmark")


def study_of(section: Section) -> tuple[Study, Section]:
    """The study that a script's section belongs to, and that study's own copy of the section.

    Any section but a shipped one, unchanged, is a study by itself.
    """
    if (ROOT / "experiments" / section.script).exists():
        for own in shipped().sections:
            if _outline(own) == _outline(section):
                return shipped(), own
    return Study(ROOT, [section], read_only=not IN_CHECKOUT), section


def _outline(section: Section) -> list[object]:
    conditions = [(c.name, c.config, c.seeds, c.per_seed) for c in section.conditions]
    measurements = [(m.name, m.arguments, m.seeds) for m in section.measurements]
    return [section.name, section.script, *conditions, *measurements]
