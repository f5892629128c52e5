"""`--budget`: the claims that this machine can decide in so many minutes, and their runs."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from textwrap import shorten

from tabulate import tabulate

from groklab.commands import measuring, timing
from groklab.console import duration
from groklab.errors import InputError
from groklab.files import read_json, write_json
from groklab.report.ledger import claims
from groklab.store.records import load_provenance
from groklab.study import ResultSet, Section, Slot, Study, name_of
from groklab.study.conditions import make_slot
from groklab.verify.verdicts import STATEMENT_WIDTH, runs_behind

CHOICE = ".budget.json"  # in the results folder, since timing is noisy and a command must resume
WORTH = {"conclusions": 1.0, "hypotheses": 0.25}


def choose(
    needs: Mapping[str, set[str]],
    worth: Mapping[str, float],
    seconds: Mapping[str, float],
    fits: Callable[[set[str]], bool],
) -> list[str]:
    """Claims, each time the one whose further runs decide the most for their time.

    Args:
        needs: The runs that each claim still needs.
        worth: Of deciding each claim.
        seconds: Of each run.
        fits: Whether there is time for these runs.
    """
    chosen: list[str] = []
    left, taken = dict(needs), set[str]()

    def price(id: str) -> float:
        decided = sum(worth[other] for other, runs in left.items() if runs <= left[id])
        return sum(seconds[run] for run in sorted(left[id])) / decided

    while best := next((id for id in sorted(left, key=price) if fits(taken | left[id])), None):
        chosen.append(best)
        taken |= left.pop(best)
        left = {id: runs - taken for id, runs in left.items()}
    return chosen


class Budget:
    """The published claims that rest on these sections alone, and what `results` lacks of each."""

    def __init__(
        self,
        minutes: float,
        study: Study,
        sections: Sequence[Section],
        results: ResultSet,
        cores: int,
    ) -> None:
        self._began = time.monotonic()
        self.minutes, self.results, self.cores = minutes, results, cores
        if not (study.published_folder / "set.json").exists():
            raise InputError("--budget chooses among published claims, and this study has none")
        self.published = published = study.published()
        offered = {name for section in sections for name in published.names[section.name]}
        offered |= {each.name for section in sections for each in section.measurements}
        self.claims = {claim.id: claim for claim in claims(published) if claim.part in WORTH}
        self.behind = {
            id: slots
            for id, claim in self.claims.items()
            if (slots := runs_behind(claim, published))
            and all(s.condition.name in offered and published.results.record(s) for s in slots)
        }
        if not self.behind:
            raise InputError("--budget chooses among published claims, and these runs decide none")
        self.slots = {slot.run_id: slot for slots in self.behind.values() for slot in slots}
        self.jobs = {run: job for run, slot in self.slots.items() if (job := self._job(slot))}
        measurements = [slot for slot in self.slots.values() if slot.is_measurement]
        self.unmeasured = {  # with the seconds that each took when it was published
            slot.run_id: load_provenance(published.results.folder_of(slot)).get("cpu_seconds", 0)
            for slot in measuring.left(measurements, results)
        }
        self.needs = {
            id: {slot.run_id for slot in slots} & {*self.jobs, *self.unmeasured}
            for id, slots in self.behind.items()
        }
        self.worth = {id: WORTH[self.claims[id].part] for id in self.behind}
        self.seconds: dict[str, float] = {}

    def _job(self, published: Slot) -> timing.Job | None:
        """The rerun of a published run, unless that is done."""
        ours = make_slot(published.condition, published.rank, published.seed, self.results.settings)
        if ours.is_measurement or self.results.record(ours):
            return None
        twin = self.published.finished(published.condition)[published.seed]
        seconds = self.published.provenance(twin).get("cpu_seconds", 0)
        return timing.Job(ours.config, twin.summary["steps"], seconds)

    def chosen(self) -> list[str]:
        """The claims that this budget chose for this folder before, or else those that fit now."""
        if (path := self.results.folder / CHOICE).exists():
            stored = read_json(path, "Delete it, to choose the claims again.")
            known = [id for id in stored.get("claims", ()) if id in self.behind]
            if stored.get("minutes") == self.minutes and known:
                return known
        self._time()
        allowed = 60 * self.minutes - (time.monotonic() - self._began)
        return choose(
            self.needs,
            self.worth,
            self.seconds,
            lambda runs: not runs or self._wall(runs) <= allowed,
        )

    def remember(self, chosen: Sequence[str]) -> None:
        write_json(self.results.folder / CHOICE, {"minutes": self.minutes, "claims": list(chosen)})

    def wanted(self, chosen: Sequence[str]) -> Callable[[Slot], bool]:
        """Whether a run is behind these claims. A rerun may plan runs that were never published."""
        names = {slot.name for id in chosen for slot in self.behind[id]}
        whole = {
            name
            for name, slots in self.published.everything.items()
            if all(slot.name in names for slot in slots)
        }

        def is_wanted(slot: Slot) -> bool:
            if slot.condition.name not in self.published.everything:
                return name_of(slot.condition.follows or "") in whole
            return slot.name in names or slot.condition.name in whole

        return is_wanted

    def summary(self, chosen: Sequence[str]) -> str:
        if not chosen:
            cheapest = min(self.needs, key=lambda id: self._wall(self.needs[id]))
            seconds = self._wall(self.needs[cheapest]) + time.monotonic() - self._began
            return (
                f"no claim fits --budget {self.minutes:g} on this machine. "
                f"The cheapest, {cheapest}, takes about {duration(seconds)} in all"
            )
        offered = Counter(self.claims[id].part for id in self.behind)
        lines = []
        for part, n in offered.items():
            ids = [id for id in self.behind if id in chosen and self.claims[id].part == part]
            lines.append(f"Chosen: {len(ids)} of {n} {part}. {' '.join(ids)}".rstrip())
        runs = set().union(*(self.needs[id] for id in chosen))
        count = len(runs & self.unmeasured.keys())
        measured = f" and {count} measurements" if count else ""
        lines.append(f"{len(runs) - count} runs{measured} are left for them.")
        if runs and self.seconds:
            lines[-1] += (
                f" That takes about {duration(self._wall(runs))} on this machine, "
                f"{self.cores} at a time."
            )
        return "\n".join(lines)

    def table(self, chosen: Sequence[str]) -> str:
        """Each claim's minutes on one core: alone, and on top of the chosen claims above it."""
        self._time()
        rows, taken = [], set[str]()
        for id in [*chosen, *(id for id in self.behind if id not in chosen)]:
            runs = self.needs[id]
            alone, more = (sum(self.seconds[r] for r in each) / 60 for each in (runs, runs - taken))
            statement = shorten(self.claims[id].statement, STATEMENT_WIDTH, placeholder=" ...")
            count = len(runs & self.jobs.keys())
            rows.append((id, "chosen" * (id in chosen), count, alone, more, statement))
            if id in chosen:
                taken |= runs
        headings = ("claim", "", "runs", "core minutes\nalone", "core minutes\nadded", "statement")
        return tabulate(rows, headings, floatfmt=",.1f")

    def _time(self) -> None:
        """The runs of the claims that were cheapest to publish are timed first."""
        if self.seconds:
            return
        self.seconds = dict(self.unmeasured)
        if not self.jobs:
            return
        published = {run: job.published_seconds for run, job in self.jobs.items()} | self.unmeasured
        likely = choose(self.needs, self.worth, published, lambda _: True)
        runs = [slot.run_id for id in likely for slot in self.behind[id]]
        runs = [run for run in dict.fromkeys(runs) if run in self.jobs]
        found = timing.estimate([self.jobs[run] for run in runs], min(self.cores, len(runs)))
        self.seconds |= dict(zip(runs, found, strict=True))

    def _wall(self, runs: Collection[str]) -> float:
        """The measurements one at a time, and then the runs in the order of a `Backlog`."""
        order = sorted(
            (self.slots[run].condition.control, self.slots[run].rank, -self.seconds[run])
            for run in runs
            if run in self.jobs
        )
        measured = sum(self.unmeasured.get(run, 0) for run in runs)
        return measured + timing.wall_seconds((-seconds for *_, seconds in order), self.cores)
