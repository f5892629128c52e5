"""Each arm against its plain twin, as table rows and as numbers for the prose."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from statistics import fmean
from typing import Any

from analysis.irrep_ties import hypotheses as hy
from analysis.irrep_ties import leads as ld
from analysis.irrep_ties.design import FINDINGS, script
from analysis.irrep_ties.figures import SHOWN
from analysis.irrep_ties.pairs import finished, pairs
from groklab import Record
from groklab.report import measures as m
from groklab.report import words
from groklab.report.exhibits import Rows
from groklab.report.intervals import Pair, enough, paired
from groklab.report.macros import EACH_CONDITION, Statistic
from groklab.report.words import count_of, percent, show
from groklab.study import NotRun, Runs

FAMILIES = [
    script.NO_DECAY, *script.LESS_DATA, script.PURE_GDN, *script.OTHER_GROUPS, *script.COMMUTATIVE
]  # fmt: skip
TWINS = dict.fromkeys(script.ARMS, script.PLAIN) | {a: f[0] for f in FAMILIES for a in f}


def records_of(runs: Runs, arm: Any) -> list[Record]:
    if not (records := list(finished(runs, arm).values())):
        raise NotRun
    return records


def wins(records: Sequence[Record]) -> str:
    return count_of([*map(ld.took_targets, records)])


def sooner(found: Sequence[Pair]) -> str:
    """The twin's t_grok over the arm's."""
    return f"{paired([(b, a) for a, b in found]):.1f}"


def _rows(runs: Runs, arms: Iterable[Any]) -> Rows:
    rows = []
    for arm in arms:
        records = list(finished(runs, arm).values())
        row = {"arm": arm.name, "grok": "not yet run"}
        if records:
            steered = ld.targets(records[0]) and not records[0].config.shuffle_irreps
            row |= {
                "grok": count_of([*map(m.grokked, records)]),
                "t_grok": words.events(records),
                "held out at the end": words.spread([m.final(r, "test") for r in records], percent),
                "targets win": wins(records) if steered else "",
                "times sooner": "",
            }
            if arm is not TWINS[arm]:
                with suppress(NotRun):
                    row["times sooner"] = sooner(pairs(runs, arm, TWINS[arm]))
        rows.append(row)
    if all(len(row) == 2 for row in rows):
        raise NotRun
    return rows


@FINDINGS.table()
def routes(runs: Runs) -> Rows:
    """A lead for three random irreps, by each route, on seeds 10 to 19. The targets win if they are
    exactly the two-dimensional irreps that lead at the end. The last column is the geometric mean of
    the plain run's t_grok over the steered run's, with its 95% interval."""
    names = {
        script.PLAIN: "none",
        script.STEERED["embedding"]: "initial embedding, tripled",
        script.STEERED["split"]: "a tenth of the split swapped",
        script.STEERED["draws"]: "uneven draws",
        script.BRIEF: "uneven draws, first 100 steps",
    }
    dropped = ("arm", "held out at the end")
    return [
        {"lead": name} | {key: text for key, text in row.items() if key not in dropped}
        for name, row in zip(names.values(), _rows(runs, names), strict=True)
    ]


@FINDINGS.table()
def lead_controls(runs: Runs) -> Rows:
    """Other strengths, controls and known accelerators, each against the plain runs of its seeds.
    An arm's name gives its route and strength: the factor on the embedding, the share of the split
    swapped, or the share of the effective sample size given up."""
    doses = [a for arms in script.DOSES.values() for a in arms if a not in script.STEERED.values()]
    controls = [*script.SHUFFLED.values(), *script.UNFAITHFUL.values(), *script.COUNTS.values()]
    return _rows(runs, [*doses, *controls, script.FLAT, *script.ACCELERATORS])


@FINDINGS.table()
def lead_settings(runs: Runs) -> Rows:
    """A lead in other settings, each against its own plain runs. "On 2" means two targets."""
    return _rows(runs, [arm for family in FAMILIES for arm in family])


def hit_rate(records: Sequence[Record], rule: str) -> str:
    return percent(ld.hit_rates(rule, records).diagonal().mean())


@FINDINGS.table()
def foresight(runs: Runs) -> Rows:
    """How well each rule names a plain run's winners: the share of its four picks that win, and the
    chance that it ranks a winner above a loser (AUC). The rules were fixed on seeds 0 to 9. The
    early ones read step 500, the weights are embedding and head, and the last rule adds them all."""
    sets = {"0–9": runs[script.BASELINE], "10–19": hy.with_winners(hy.unseen(runs))}
    rows = [{"rule": rule} for rule in ld.RULES]
    for seeds, records in sets.items():
        for row, rule in zip(rows, ld.RULES, strict=True):
            row[f"hits, seeds {seeds}"] = hit_rate(records, rule)
            row[f"AUC, seeds {seeds}"] = show(fmean(ld.auc(rule, r) for r in records), 2)
    return rows


EACH_ARM: dict[str, Statistic] = {
    **{key: EACH_CONDITION[key] for key in ("seeds", "grok", "gap", "test")},
    "grokked": lambda records: count_of([*map(m.grokked, records)]),
    "range": words.events,
    "wins": wins,
}


def _of_arm(runs: Runs, arm: Any, statistic: Statistic) -> str:
    return statistic(records_of(runs, arm))


def _sooner(runs: Runs, arm: Any) -> str:
    return sooner(pairs(runs, arm, TWINS[arm]))


for arm in script.ARMS:
    for key, statistic in EACH_ARM.items():
        if key != "wins" or arm is not TWINS[arm]:
            FINDINGS.number(f"tie.{arm.name}.{key}", arm, statistic)(_of_arm)
    if arm is not TWINS[arm]:
        FINDINGS.number(f"tie.{arm.name}.sooner", arm)(_sooner)


@FINDINGS.number("tie.wins", lambda r, _: ld.took_targets(r))
@FINDINGS.number("tie.kept", lambda r, _: ld.targets(r) <= m.winners(r))
@FINDINGS.number("tie.no-sooner", lambda r, twin: m.event(r) >= m.event(twin))
@FINDINGS.number("tie.under-3", lambda r, twin: 3 * m.event(r) > m.event(twin))
def over_routes(runs: Runs, test: Callable[[Record, Record], bool]) -> str:
    arms = *script.STEERED.values(), script.BRIEF
    return count_of([test(*pair) for a in arms for pair in enough(pairs(runs, a, script.PLAIN))])


@FINDINGS.number("tie.shown.grok")
def shown_grok(runs: Runs) -> str:
    return show(m.event(runs.first(script.BRIEF.by_seed[SHOWN])))


@FINDINGS.number("tie.shown.targets")
def shown_targets(runs: Runs) -> str:
    return ", ".join(runs.first(script.BRIEF.by_seed[SHOWN]).summary["leading_irreps"])


@FINDINGS.number("tie.brief-draws.sooner.90")
def sooner_to_90(runs: Runs) -> str:
    def passes(record: Record) -> float:
        return min(record.steps[record.accuracy("test") > 0.9], default=math.inf)

    found = pairs(runs, script.BRIEF, script.PLAIN)
    return f"{paired([(b, a) for a, b in found], passes, passes):.1f}"


@FINDINGS.number("tie.natural.seeds")
def plain_seeds(runs: Runs) -> str:
    return str(len(hy.all_plain(runs)))


@FINDINGS.number("tie.natural.correlation")
def correlation(runs: Runs) -> str:
    rho, p = hy.lead_against_time(hy.all_plain(runs))
    return f"{rho:.2f} (one-sided p = {p:.2f})".replace("-0", "−0")


@FINDINGS.number("tie.untouched.sooner")
def untouched(runs: Runs) -> str:
    return show(1 / hy.untouched_ratio(pairs(runs, script.STEERED["split"], script.PLAIN)).value, 1)


@FINDINGS.number("tie.guess.blind", "blind")
@FINDINGS.number("tie.guess.informed", "informed")
def guess(runs: Runs, kind: str) -> str:
    return f"{max(ld.count_guesses(r.config)[kind] for r in records_of(runs, script.STEERED['split'])):.1%}"


def _unseen_hits(runs: Runs, rule: str) -> str:
    return hit_rate(hy.with_winners(hy.unseen(runs)), rule)


for rule in ld.RULES:
    FINDINGS.number(f"tie.hits.{rule}")(partial(_unseen_hits, rule=rule))


@FINDINGS.number("tie.hits.chance")
def chance(runs: Runs) -> str:
    records = hy.with_winners(hy.unseen(runs))
    return percent(fmean(ld.among(r, m.winners(r)).mean() for r in records))


@FINDINGS.number("tie.explained.embedding", "embedding")
@FINDINGS.number("tie.explained.head", "head")
def explained(runs: Runs, matrix: str) -> str:
    weight = ld.fit_weight(runs[script.BASELINE], matrix)
    return percent(ld.explained(hy.unseen(runs), matrix, weight))
