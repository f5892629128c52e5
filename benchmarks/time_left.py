"""How true the time left is: the published runs are replayed on a fake clock. Nothing is trained.

A run takes its recorded CPU time, spread evenly over its steps but for traced ablations at the end.
Every progress line after the first 30 seconds is compared with the time that was really left.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import tyro
from tabulate import tabulate

from groklab import Record, RunConfig, catalog
from groklab.commands.sections import estimator_for
from groklab.execute import forecast, progress, runner
from groklab.execute.costs import End, Estimator
from groklab.execute.forecast import TimeLeft
from groklab.store.provenance import kind_of_core
from groklab.study import ResultSet, Runs, Section, Slot
from groklab.training.loop import Progress

# Times slower, in the median. Such runs are sped up, so that a replay is one machine.
SLOWER = {"AMD AVX2": 2.7, "Intel AVX512": 1.3}
TRACING = 15.0  # seconds after the last step, as docs/performance.md gives them
START_UP, SETTLED, FACTOR = 5.0, 30.0, 1.5


class Line(NamedTuple):
    said: TimeLeft | None
    truth: float

    @property
    def close(self) -> bool:
        return self.said is not None and 1 / FACTOR <= self.said.seconds / self.truth <= FACTOR


class Replay(ResultSet):
    """The published set as it was before training, with its workers and their clock."""

    def __init__(self, published: Runs, capacity: int = 1, slowness: float = 1) -> None:
        super().__init__(published.results.folder, published.results.settings)
        self.published, self.capacity, self.slowness = published, capacity, slowness
        self.now, self.lines = 0.0, list[Line]()
        self.done: set[str] = set()
        self.running: dict[Future[Any], tuple[Path, float, float]] = {}

    def seconds(self, record: Record) -> float:
        origin = self.published.provenance(record)
        sped_up = SLOWER.get(kind_of_core(origin), 1)
        return float(origin["cpu_seconds"] * self.slowness / sped_up)

    def stepping(self, record: Record) -> float:
        return self.seconds(record) - TRACING * self.slowness * record.config.trace_ablations

    def record(self, slot: Slot) -> Record | None:
        return self.published.results.record(slot) if slot.run_id in self.done else None

    def submit(self, config: RunConfig, folder: Path) -> Future[Any]:
        start, future = max(self.now, START_UP), Future[Any]()
        end = start + self.seconds(self.published.results.load(folder))
        self.running[future] = folder, start, end
        return future

    def progress(self, future: Future[Any]) -> Progress:
        folder, start, _ = self.running[future]
        record = self.published.results.load(folder)
        step = int(
            record["summary"]["steps"] * min(1, max(0, self.now - start) / self.stepping(record))
        )
        return progress_at(record, step - step % record.config.eval_every)

    def step(self, future: Future[Any]) -> int:
        return self.progress(future).step

    def last_step(self, future: Future[Any]) -> int:
        return self.progress(future).last_step

    def wait(self, *_: object) -> SimpleNamespace:
        self.now = min(self.now + 5, *(end for *_, end in self.running.values()))
        return SimpleNamespace(done=[f for f, (*_, end) in self.running.items() if end <= self.now])

    def collect(self, future: Future[Any]) -> None:
        self.done.add(self.running.pop(future)[0].name)

    def close(self) -> None:
        pass

    @contextmanager
    def listening(self) -> Iterator[None]:
        said = []

        def draw(meter: progress.Meter, share: float, text: str, left: TimeLeft | None) -> None:
            meter.printed = self.now
            said.append((self.now, left))

        clock, bar = SimpleNamespace(monotonic=lambda: self.now), mock.Mock(disable=True)
        with ExitStack() as stack:
            for owner, changes in (
                (forecast, {"time": clock}),
                (progress, {"time": clock, "tqdm": lambda **_: bar}),
                (progress.Meter, {"draw": draw, "say": lambda *_: None}),
                (runner, {"wait": self.wait}),
            ):
                stack.enter_context(mock.patch.multiple(owner, **changes))
            yield
        self.lines = [Line(left, self.now - at) for at, left in said if SETTLED <= at < self.now]


def progress_at(record: Record, step: int) -> Progress:
    t_grok = record["summary"]["t_grok"]
    seen = t_grok if t_grok is not None and t_grok <= step else None
    return Progress(step, record.config.last_step(seen), 0, 0)


class NewSeeds(Estimator):
    """Knows each run's other seeds, and not the run itself."""

    def end(self, config: RunConfig, step: int = 0, last_step: int = 0) -> End:
        like = self._runs_like(config)
        own = config.seeds, config.order_seed
        twins = {draw: like.pop(draw) for draw in list(like) if draw[:2] == own}
        end = super().end(config, step, last_step)
        like |= twins
        return end


def alone(world: Replay, record: Record, estimator: Estimator) -> list[Line]:
    """As `quick` and `train` show it."""
    steps, seconds = record["summary"]["steps"], world.stepping(record)
    with world.listening(), closing(progress.RunReport(record.config, estimator)) as report:
        for step in record["curves"]["step"]:
            world.now = START_UP + seconds * step / steps
            report(progress_at(record, step))
        world.now = START_UP + world.seconds(record)
    return world.lines


def together(world: Replay, plan: Callable[[], list[Slot]], estimator: Estimator) -> list[Line]:
    def published() -> list[Slot]:
        return [slot for slot in plan() if world.published.results.record(slot)]

    with world.listening():
        runner.run_plan(published, world, world, estimator)
    return world.lines


def section(world: Replay, chosen: Section, new_seeds: bool = False) -> list[Line]:
    """As an experiment script shows it, with the runs that its results call for."""
    known = world.published
    estimator = estimator_for(
        catalog.shipped(), [chosen], world.settings, lambda s: bool(known.results.record(s))
    )
    if new_seeds:
        estimator = NewSeeds(known, estimator.expected)
    return together(world, lambda: Runs(world, [chosen]).all_slots(), estimator)


def sweep(world: Replay, slots: Sequence[Slot]) -> list[Line]:
    """As `groklab.sweep` shows it in an empty folder, where it knows no run."""
    return together(world, lambda: list(slots), Estimator())


def score(replays: Iterable[list[Line]]) -> dict[str, str]:
    lines = [line for replay in replays for line in replay]
    about = [line.close for line in lines if line.said is None or line.said.known]
    bounds = [
        line.truth <= line.said.seconds for line in lines if line.said and not line.said.known
    ]

    def share(hits: list[bool]) -> str:
        return f"{sum(hits) / len(hits):.1%}" if hits else "none"

    return {
        "lines": f"{len(lines):,}",
        "within 1.5": share([line.close for line in lines]),
        'say "about"': f"{len(about) / len(lines):.1%}",
        "of those, within 1.5": share(about),
        '"at most" holds': share(bounds),
    }


def main(jobs: int = 2) -> None:
    """Args:
    jobs: Runs at a time, in sections and sweeps.
    """
    runs, sections = catalog.published(), catalog.sections()
    rerun, new = Estimator(runs), NewSeeds(runs)
    grids = ([slot for name in runs.names[s.name] for slot in runs.slots[name]] for s in sections)
    cases = {
        "A lone run, published": (alone(Replay(runs), r, rerun) for r in runs.distinct()),
        "A lone run, a new seed": (alone(Replay(runs), r, new) for r in runs.distinct()),
        "A section, published": (section(Replay(runs, jobs), s) for s in sections),
        "A section, new seeds": (section(Replay(runs, jobs), s, True) for s in sections),
        "A section's runs as a sweep": (sweep(Replay(runs, jobs), grid) for grid in grids),
    }
    rows = [{"replay": name} | score(replays) for name, replays in cases.items()]
    print(tabulate(rows, "keys", "github", disable_numparse=True))


if __name__ == "__main__":
    tyro.cli(main)
