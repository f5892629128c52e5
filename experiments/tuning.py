"""How a peer is tuned, and then given less and less of the table. Section 09 declares the peers."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import cycle
from statistics import median
from typing import Any, NamedTuple

from conditions import all_records, most

from groklab import Record, RunConfig
from groklab.report import measures
from groklab.study import Condition, NotRun, Runs

FRACTIONS = (0.3, 0.2, 0.15, 0.1, 0.08, 0.06, 0.05, 0.04, 0.03)
SEEDS = range(50, 53)  # of the runs that are compared. Tuning has seeds from 0
STEPS = 10_000
FURTHER = 0.01  # a smaller gain in held-out accuracy is no reason to move
OFF_THE_PLATEAU = 0.1  # of held-out accuracy
Settings = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Peer:
    """Tuning tries each of `starts`. From the best, it doubles or halves one of `dials` at a time,
    until none of those moves does better. So the winner is never on an edge of what was tried.
    """

    name: str
    recipe: Callable[..., RunConfig]  # of `steps`, `fraction` and the settings
    starts: Sequence[Settings]
    dials: Sequence[str]
    tuning_seeds: int = 1
    tuning_fraction: float = FRACTIONS[0]
    tuning_steps: int = 4000
    steps: int = STEPS

    def follow_ups(self, runs: Runs) -> Iterator[Condition]:
        yield from Course(self, runs).conditions


class Try(NamedTuple):
    """One setting, with the medians of its seeds."""

    settings: Settings
    condition: Condition
    t_grok: float
    accuracy: float  # the best on held-out equations

    def beats(self, other: "Try") -> bool:
        if math.isinf(self.t_grok) and math.isinf(other.t_grok):
            return self.accuracy > other.accuracy + FURTHER
        return self.t_grok < other.t_grok


class Course:
    """A peer's conditions, as far as the finished runs decide them. Each follows the one before.

    The tuned peer gets each of `FRACTIONS`, until most seeds fail at one. There it is tuned again, on
    one seed. If another setting wins and gets off the plateau, that one goes on from there.
    """

    def __init__(self, peer: Peer, runs: Runs) -> None:
        self.peer, self.runs, self.is_done = peer, runs, False
        self.conditions: list[Condition] = []
        self.tunings: list[list[Try]] = []  # the first, and the second
        self.winners: list[Try] = []  # of each tuning that has ended
        self.rungs: dict[float, Condition] = {}  # at each fraction, the last that was trained
        with suppress(NotRun):
            first = self._tune("tuning", peer.starts, peer.tuning_fraction, peer.tuning_seeds)
            if failed := self._descend("tuned", first.settings, FRACTIONS[0]):
                second = self._tune("retuning", [first.settings], failed, 1)
                if second.settings != first.settings and second.accuracy > OFF_THE_PLATEAU:
                    self._descend("retuned", second.settings, failed)
            self.is_done = True

    def _tune(self, word: str, starts: Sequence[Settings], fraction: float, seeds: int) -> Try:
        tried: list[Try] = []
        self.tunings.append(tried)
        best: Try | None = None

        def wins(settings: Settings) -> bool:
            nonlocal best
            if any(settings == each.settings for each in tried):
                return False
            # A try stops once it is too slow to win.
            steps = int(min(self.peer.tuning_steps, max(100, best.t_grok if best else math.inf)))
            name = f"{word} {self.peer.name}: {label(settings)}"
            condition = self._add(name, settings, steps, fraction, range(seeds))
            records = self._records(condition)
            furthest = median(record.accuracy("test").max() for record in records)
            this = Try(settings, condition, median(map(measures.event, records)), furthest)
            tried.append(this)
            best = this if best is None or this.beats(best) else best
            return best is this

        for settings in starts:
            wins(settings)
        assert best
        moves, losses = [(dial, by) for dial in self.peer.dials for by in (2, 0.5)], 0
        for dial, by in cycle(moves):
            while wins({**best.settings, dial: best.settings[dial] * by}):
                losses = 0
            if (losses := losses + 1) == len(moves):
                break
        self.winners.append(best)
        return best

    def _descend(self, word: str, settings: Settings, largest: float) -> float | None:
        """Returns the fraction at which most seeds fail."""
        for fraction in FRACTIONS[FRACTIONS.index(largest) :]:
            name = f"{word} {self.peer.name}, {fraction:.0%}"
            self.rungs[fraction] = self._add(name, settings, self.peer.steps, fraction, SEEDS)
            if not most([*map(measures.grokked, self._records(self.rungs[fraction]))]):
                return fraction
        return None

    def _add(
        self, name: str, settings: Settings, steps: int, fraction: float, seeds: range
    ) -> Condition:
        last = self.conditions[-1] if self.conditions else None
        fields = {**settings, "steps": steps, "fraction": fraction}
        self.conditions.append(_condition(name, self.peer.recipe, seeds, last, **fields))
        return self.conditions[-1]

    def _records(self, condition: Condition) -> list[Record]:
        if (records := all_records(self.runs, condition)) is None:
            raise NotRun
        return records


@cache  # a course is worked out again whenever it is read, and a config is slow to make
def _condition(
    name: str, recipe: Any, seeds: range, follows: Condition | None, **fields: Any
) -> Condition:
    return Condition(name, recipe(**fields), seeds, control=True, follows=follows)


def label(settings: Settings) -> str:
    return ", ".join(
        f"{name} {value if isinstance(value, str) else format(value, 'g')}"
        for name, value in settings.items()
    )
