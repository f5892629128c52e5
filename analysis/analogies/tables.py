"""Section 09's tables. A dagger marks a result whose planned runs are not all trained."""

import math
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

from conditions import most
from tuning import Course, Peer, Try, label

from analysis.analogies import elsewhere, gains, peers
from analysis.analogies.design import FINDINGS, script
from groklab.report import measures as m
from groklab.report import words
from groklab.report.findings import Rows
from groklab.report.words import count_of, percent, show
from groklab.study import Condition, Named, NotRun, Runs

PENDING = "not yet run"


def cell(text: Callable[..., str], *arguments: Any) -> str:
    try:
        return text(*arguments)
    except NotRun:
        return PENDING


def marked(runs: Runs, arm: Named, text: str) -> str:
    return text if runs.complete(arm) else f"{text}†"


def steps(runs: Runs, arm: Named) -> str:
    return marked(runs, arm, words.events(runs[arm]))


def successes(runs: Runs, arm: Named) -> str:
    return marked(runs, arm, count_of([*map(peers.succeeds, runs[arm])]))


def seconds(runs: Runs, arm: Named) -> str:
    return show(peers.seconds(runs, arm))


def reached(runs: Runs, arm: Named) -> str:
    return percent(m.over_seeds(runs[arm], partial(m.final, name="test")))


def outcome(runs: Runs, arm: Condition) -> str:
    """How many seeds grok, and when; or if most do not, how far they get."""
    if most([*map(m.grokked, runs[arm])]):
        return f"{successes(runs, arm)}, at {words.median_event(runs[arm])}"
    return f"{successes(runs, arm)}; {reached(runs, arm)} right"


def least(runs: Runs, rungs: peers.Ladder) -> str:
    fraction, settled, fails_below = peers.need(runs, rungs)
    if math.isfinite(fraction):
        text = percent(fraction) if fails_below else f"{percent(fraction)}, the least tried"
    elif fails_below:
        text = f"over {percent(max(rungs))}"
    else:
        raise NotRun
    return text if settled else f"{text}†"


def method_row(runs: Runs, name: str, rungs: peers.Ladder, timed: Named | None) -> dict[str, str]:
    row = {"method": name, "steps to grok at 30%": "–", "CPU seconds": "–"}
    if timed:
        row["steps to grok at 30%"] = cell(steps, runs, rungs[0.3])
        row["CPU seconds"] = cell(seconds, runs, timed)
    return row | {"least fraction of the table": cell(least, runs, rungs)}


@FINDINGS.table(*peers.SECTIONS)
def methods(runs: Runs) -> Rows:
    """What each method needs on D48. Steps are medians with their range. The CPU seconds to grok at
    30% are medians of the same three seeds, and include evaluation, and the search or the weaker model.
    The least fraction is the smallest at which most seeds get 99% of the held-out answers right. The
    tuned methods were tuned again where they first failed, and were not tried at 25%. HyperCube and
    the small network are no transformers."""
    rows = [method_row(runs, "plain", peers.PLAIN, script.TIMED["plain"])]
    for how, rungs in peers.OURS.items():
        rows.append(method_row(runs, f"analogies, {how}", rungs, script.TIMED[how]))
    rows.append(method_row(runs, "analogies, no network", script.COMPLETED, None))
    for peer in (*script.PEERS, *script.HYPERCUBES):
        try:
            rungs = peers.ladder(runs, peer)
        except NotRun:
            rows.append(method_row(runs, f"{peer.name}, tuned", {}, None))
        else:
            timed = rungs[0.3] if peer in script.PEERS else None  # HyperCube's steps are full-batch
            rows.append(method_row(runs, f"{peer.name}, tuned", rungs, timed))
    return [*rows, method_row(runs, "small network, no search", peers.SMALL, None)]


@FINDINGS.table()
def less_data(runs: Runs) -> Rows:
    """The analogies with less of D48's table. For a network: the seeds that grok within 3,000 steps,
    and their median step or, where most fail, their held-out accuracy. With no network: the seeds in
    which over 99% of the held-out answers are right, and the median share that is."""
    rows = []
    for fraction in script.LESS["hold"]:
        row = {"fraction of the table": percent(fraction)}
        row |= {how: cell(outcome, runs, arms[fraction]) for how, arms in script.LESS.items()}
        rows.append(row | {"no network": cell(_completed, runs, script.COMPLETED[fraction])})
    for fraction in (0.05, 0.04):
        completed = cell(_completed, runs, script.COMPLETED[fraction])
        rows.append({"fraction of the table": percent(fraction), "no network": completed})
    return rows


def _completed(runs: Runs, arm: Named) -> str:
    right = median(runs.values(arm, "completed"))
    return f"{successes(runs, arm)}; {right:.1%} right"


@FINDINGS.table()
def other_settings(runs: Runs) -> Rows:
    """Other tasks and settings, each with 30% of its table. The first nine are mod 97. The search's
    agreement, its accuracy on the training equations that it keeps aside, and the share of held-out
    answers that are right with no network are medians of three seeds. For a
    network: the seeds that grok within the plain runs' budget of steps, and their median step or, where
    most fail, their held-out accuracy. Where the search finds nothing, the method's runs are plain."""
    return [_setting(runs, setting) for setting in script.SETTINGS]


def right_with_no_network(runs: Runs, setting: Any) -> str:
    return percent(elsewhere.searched(runs, setting, "completed"))


def _setting(runs: Runs, setting: Any) -> dict[str, str]:
    def treated(how: str) -> str:
        arms = elsewhere.treated(runs, setting)
        return outcome(runs, arms[how]) if arms else "nothing found"

    return {
        "setting": setting.name,
        "agreement": cell(lambda: show(elsewhere.searched(runs, setting), 2)),
        "own accuracy": cell(lambda: percent(elsewhere.searched(runs, setting, "accuracy"))),
        "no network": cell(right_with_no_network, runs, setting),
        "budget": f"{setting.plain.config.steps:,}",
        "plain": cell(outcome, runs, setting.plain),
        **{how: cell(treated, how) for how in script.EDITS},
    }


@FINDINGS.table()
def analogy_controls(runs: Runs) -> Rows:
    """The method beside its controls, on seeds from 50. The last column is the plain runs' steps over
    the arm's, with its 95% interval. An equal lift amplifies that many of the group's irreps tenfold."""
    at_thirty = [script.PLAIN, *script.METHOD.values(), script.BRIEF, script.SHUFFLED]
    at_thirty += script.LIFTS.values()
    at_ten = [script.PLAIN_TENTH, script.LESS["hold"][0.1], script.SHUFFLED_HOLD]
    at_ten += [script.OWN_DIRECTIONS]

    def sooner(arm: Condition) -> str:
        return f"{gains.sooner(runs, arm):.1f}" if arm in at_thirty[1:] else ""

    return [
        {
            "arm": gains.label(arm),
            "seeds that grok": cell(outcome, runs, arm),
            "times sooner": cell(sooner, arm),
        }
        for arm in (*at_thirty, *at_ten)
    ]


@FINDINGS.table()
def tuning(runs: Runs) -> Rows:
    """Every tuning run of the peers, in order. A try stops once it is too slow to win. It wins if it groks
    sooner or, where neither groks, if it gets over a point further."""
    return [
        {
            "run": tried.condition.name.removeprefix("tuning "),
            "from": percent(tried.condition.config.fraction),
            "t_grok": steps(runs, tried.condition),
            "best held-out accuracy": percent(tried.accuracy),
        }
        for peer in (*script.PEERS, *script.HYPERCUBES)
        for tries in Course(peer, runs).tunings
        for tried in tries
    ]


def _chosen(peer: Peer, winner: Try) -> str:
    """Without the settings that all its starts share and that tuning does not move."""
    moves = {name for name in winner.settings if len({s[name] for s in peer.starts}) > 1}
    shown = {k: v for k, v in winner.settings.items() if k in moves or k in peer.dials}
    return label(shown).replace("weight_decay", "decay").replace("aux_lr", "AdamW's lr")


@FINDINGS.table()
def winners(runs: Runs) -> Rows:
    """The settings that won each peer's tuning, and its second tuning where it first failed. The last
    column has the winner's median step on the tuning seeds, or else its best held-out accuracy."""

    def row(peer: Peer, winner: Try, tries: list[Try], is_first: bool) -> dict[str, str]:
        fraction, groks = winner.condition.config.fraction, math.isfinite(winner.t_grok)
        outcome = words.median_event(runs[winner.condition])
        return {
            "peer": peer.name if is_first else "",
            "from": percent(fraction),
            "tries": str(len(tries)),
            "winner": _chosen(peer, winner),
            "gets to": f"step {outcome}" if groks else f"{percent(winner.accuracy)} right",
        }

    courses = [peers.course(runs, peer) for peer in (*script.PEERS, *script.HYPERCUBES)]
    return [
        row(course.peer, winner, tries, winner is course.winners[0])
        for course in courses
        for winner, tries in zip(course.winners, course.tunings, strict=False)
    ]
