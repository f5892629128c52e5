"""Section 10's tables, and the numbers that the prose quotes."""

import math
from collections.abc import Callable
from statistics import median
from typing import Any

from analysis.analogies import numbers, tables
from analysis.analogies.tables import cell
from analysis.data_needed import hypotheses, needs
from analysis.data_needed.needs import LEARNERS, findings, need, script
from groklab.report import words
from groklab.report.findings import Rows
from groklab.report.words import count_of, percent, show
from groklab.study import Condition, Measurement, Runs


def least(runs: Runs, learner: str, family: str, n: int, noise: float = 0) -> str:
    share = need(runs, learner, family, n, noise).enough
    if math.isinf(share):
        return "fails"
    return f"{share:.1%}" if share < 0.1 or share == 0.125 else f"{share:.0%}"


def power(runs: Runs, learner: str, family: str) -> str:
    if len(needs.orders(learner, family)) < 3:
        return "–"
    found = needs.power(runs, learner, family)
    return "fails" if math.isnan(found.value) else f"{found}".replace("-", "−")


@findings.table()
def powers(runs: Runs) -> Rows:
    """The power of the order that each learner's least share goes as, with its 95% interval. A fixed
    share would be 0, and n log n equations about −0.8 at these orders. A dash means under three orders.
    The networks' shares lie on a grid, so two of their fits can be the same."""
    return [
        {"learner": learner} | {f: cell(power, runs, learner, f) for f in script.FAMILIES}
        for learner in ("floor", *LEARNERS)
        if learner != "HyperCube"
    ]


@findings.table()
def wrong_answers(runs: Runs) -> Rows:
    """The least share of the table with some training answers wrong, from three seeds. A learner fails
    if even 80% is too little. With wrong answers, the two exact learners get 100 retries."""

    def text(*place: Any) -> str:
        return cell(least, runs, *place) if place in script.MAP else "–"

    return [
        {"group": "" if noise else f"{family}, {n}", "wrong": percent(noise)}
        | {learner: text(learner, family, n, noise) for learner in LEARNERS}
        for family, n in script.NOISY_GROUPS
        for noise in (0, *script.NOISES)
    ]


def furthest(runs: Runs, arm: Condition) -> str:
    return words.spread([*map(hypotheses.furthest, runs[arm])], percent)


def furthest_with_most_data(runs: Runs, *place: Any) -> str:
    rungs = needs.rungs(runs, script.MAP[place])
    return furthest(runs, rungs[max(rungs)])


@findings.table()
def traits(runs: Runs) -> Rows:
    """From a tenth of D48: the small network without each trait, within 3,000 steps, and the transformer with
    Muon and some of them, within 4,000. The last column is each seed's best held-out accuracy, as a median
    and a range."""
    return [
        {
            "network": arm.name.removesuffix(", 10%"),
            "seeds that grok": cell(tables.successes, runs, arm),
            "gets as far as": cell(furthest, runs, arm),
        }
        for arm in (script.SMALL[0.1], *script.WITHOUT.values(), *script.GIVEN.values())
    ]


@findings.table(script.analogies.SECTION, script.SECTION)
def small_network(runs: Runs) -> Rows:
    """The twelve operations, each with 30% of its table. For the small network: the seeds that grok
    within 600 steps, and their median step or, where most fail, their held-out accuracy. For the
    search: the median share of the held-out answers that it gets right, on three other splits."""
    settings = {setting.name: setting for setting in script.analogies.SETTINGS}
    return [
        {
            "operation": name,
            "small network": cell(tables.outcome, runs, arm),
            "search": cell(tables.right_with_no_network, runs, settings[name]),
        }
        for name, arm in script.OPERATIONS.items()
    ]


def measured(runs: Runs, measurement: Measurement, name: str, form: str) -> str:
    return format(median(runs.values(measurement, name)), form)


def search_over_enumeration(runs: Runs) -> str:
    found = [ratio for f in script.FAMILIES for ratio in needs.over_enumeration(runs, f)]
    return f"{show(min(found), 1)} to {show(max(found), 1)}"


def at_the_end(runs: Runs, measure: Any, form: str) -> str:
    return format(median(map(measure, runs[script.WATCHED])), form)


def quote(name: str, function: Callable[..., str], *arguments: Any) -> None:
    findings.number(f"needed.{name}", *arguments)(function)


for fraction, arm in script.SMALL.items():
    for statistic in ("grokked", "grok"):
        quote(f"small.{100 * fraction:.0f}.{statistic}", numbers.of_arm, arm, statistic)
quote("small.irreps", at_the_end, lambda record: len(record.spectrum().leading), "g")
quote("small.in-irreps", at_the_end, hypotheses.in_leading_irreps, ".0%")
quote("small.agreement", at_the_end, lambda record: record.probe("agreement")[1][-1], ".2f")
for name, arm in script.WITHOUT.items():
    quote(f"small.{name}", tables.successes, arm)
for name, arm in script.GIVEN.items():
    quote(f"transformer.{name}", furthest, arm)
quote("d48.floor", least, "floor", *script.D48)
for learner in LEARNERS:
    quote(f"d48.{learner}", least, learner, *script.D48)
    quote(f"power.{learner}", power, learner, "dihedral")
    for noise in script.NOISES:
        quote(f"d48.{learner}.{100 * noise:.0f}", least, learner, *script.D48, noise)
quote("d48.transformer.10.best", furthest_with_most_data, "transformer", *script.D48, 0.1)
quote("at-the-floor", lambda runs: count_of(needs.at_the_floor(runs, *needs.SOLVABLE)))
quote("search-over-enumeration", search_over_enumeration)
quote("frobenius.similarity", measured, script.SIMILARITY, "completed", ".0%")
for noise, each in script.LARGE_IRREP.items():
    for name, form in (("agreement", ".2f"), ("accuracy", ".0%"), ("completed", ".0%")):
        quote(f"frobenius.{100 * noise:.0f}.{name}", measured, each, name, form)
for how, arm in script.ON_MAXIMUM.items():
    quote(f"max.{how}", numbers.of_arm, arm, "test")
