"""The numbers that the prose quotes."""

from collections.abc import Callable

from irrep_measures import winners

from analysis.intervals import enough
from analysis.irrep_ties import hypotheses as hy
from analysis.irrep_ties import leads as ld
from analysis.irrep_ties.design import ALL_PLAIN, FINDINGS, script
from analysis.irrep_ties.hypotheses import pairs
from analysis.irrep_ties.tables import TWINS, gain, wins
from groklab import Record
from groklab.paper.macros import EACH_CONDITION, Statistic
from groklab.report import measures as m
from groklab.report import words
from groklab.report.words import count_of, show
from groklab.study import Condition, Runs

EACH_ARM: dict[str, Statistic] = {
    "seeds": EACH_CONDITION["seeds"],
    "grokked": lambda records: count_of([*map(m.grokked, records)]),
    "range": words.events,
    "wins": wins,
}


def _of_arm(runs: Runs, arm: Condition, statistic: Statistic) -> str:
    return statistic(runs[arm])


for arm in script.ARMS:
    for key, statistic in EACH_ARM.items():
        if key != "wins" or arm is not TWINS[arm]:
            FINDINGS.number(f"tie.{arm.name}.{key}", arm, statistic)(_of_arm)
    if arm is not TWINS[arm]:
        FINDINGS.number(f"tie.{arm.name}.gain", arm)(gain)


def all_plain(runs: Runs) -> list[Record]:
    return list(enough(runs.distinct(ALL_PLAIN)))


@FINDINGS.number("tie.all-plain.seeds")
def plain_seeds(runs: Runs) -> str:
    return str(len(all_plain(runs)))


@FINDINGS.number("tie.wins", ld.took_targets)
@FINDINGS.number("tie.kept", lambda record: ld.targets(record) <= winners(record))
def over_routes(runs: Runs, test: Callable[[Record], bool]) -> str:
    arms = *script.STEERED.values(), script.BRIEF
    return count_of([test(record) for arm in arms for record in enough(runs[arm])])


@FINDINGS.number("tie.shuffled.grokked")
def shuffled_grokked(runs: Runs) -> str:
    return count_of([m.grokked(r) for a in script.SHUFFLED.values() for r in runs[a]])


def later_correlation(runs: Runs, step: int) -> str:
    return f"{hy.lead_against_time(all_plain(runs), step)[0]:.2f}"


for step in (100, 1500):
    FINDINGS.number(f"tie.all-plain.correlation.{step}", step)(later_correlation)


@FINDINGS.number("tie.untouched.sooner")
def untouched(runs: Runs) -> str:
    return show(1 / hy.untouched_ratio(pairs(runs, script.STEERED["split"], script.PLAIN)).value, 1)
