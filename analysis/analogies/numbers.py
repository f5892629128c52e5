"""The numbers of section 09 that the paper and the docs quote."""

from collections.abc import Callable
from itertools import product
from statistics import median, median_low
from typing import Any

from analysis.analogies import elsewhere, gains, peers, plateau, tables
from analysis.analogies.design import FINDINGS, script
from groklab.paper.macros import EACH_CONDITION, Statistic
from groklab.report import measures as m
from groklab.report import words
from groklab.report.comparison import compare
from groklab.report.words import count_of, percent, show
from groklab.study import Condition, Named, NotRun, Runs

ARMS = {
    "plain": script.PLAIN,
    "plain.10": script.PLAIN_TENTH,
    "brief-draws": script.BRIEF,
    "shuffled": script.SHUFFLED,
    "shuffled.10": script.SHUFFLED_HOLD,
    "own-directions.10": script.OWN_DIRECTIONS,
    "grokfast.short-memory": script.SHORT_MEMORY,
    "grokfast.long-warm-up": script.LONG_WARM_UP,
    **script.METHOD,
    **{f"{how}.d152": arm for how, arm in script.LARGE.items()},
    **{f"{how}.{100 * s:.0f}": arm for how, arms in script.LESS.items() for s, arm in arms.items()},
    **{f"lift.{count}": arm for count, arm in script.LIFTS.items()},
}
SETTINGS = {
    "conjugation": "conjugation in S5",
    "gdn": "pure GDN",
    "no-decay": "no decay",
    "noise.10": "10% label noise",
    "relabelled": "relabelled D48",
}


OF_RECORDS: dict[str, Statistic] = {
    **{name: EACH_CONDITION[name] for name in ("seeds", "grok", "grok.min", "grok.max", "test")},
    "grokked": lambda records: count_of([*map(m.grokked, records)]),
    "dip": lambda records: count_of([m.dips(each) > 0 for each in records if m.grokked(each)]),
}


def of_arm(runs: Runs, arm: Condition, statistic: str) -> str:
    return OF_RECORDS[statistic](runs[arm])


def ratio(runs: Runs, slow: Condition, fast: Condition, interval: bool = True) -> str:
    found = compare(runs[slow], runs[fast])
    return f"{found:.1f}" if interval else show(found.ratio)


def first_seed(runs: Runs, arm: Condition) -> str:
    return words.median_event([runs.first(arm)])


def searched(runs: Runs, fraction: float, name: str, form: str) -> str:
    return format(median(runs.values(script.COMPLETED[fraction], name)), form)


def in_setting(runs: Runs, setting: Any, how: str, statistic: str) -> str:
    arm = setting.plain if how == "plain" else elsewhere.treated(runs, setting)[how]
    return of_arm(runs, arm, statistic)


def of_peer(runs: Runs, peer: Any, function: Callable[..., str], *more: Any) -> str:
    """A function of the tuned peer's runs at 30%."""
    return function(runs, peers.at_thirty(runs, peer), *more)


def least_of_peer(runs: Runs, peer: Any) -> str:
    return percent(peers.settled_need(runs, peers.ladder(runs, peer)))


def at_limit(runs: Runs, peer: Any, below: bool, function: Callable[..., str], *more: Any) -> str:
    """A function of a peer's runs at the least fraction that it needs, or at the next one below."""
    least = peers.settled_need(runs, rungs := peers.ladder(runs, peer))
    fraction = max((each for each in rungs if each < least), default=0) if below else least
    if fraction not in rungs:
        raise NotRun
    return function(runs, rungs[fraction], *more)


def held(runs: Runs, count: bool) -> str:
    """At the first evaluation of the held runs at 10%: their leading irreps' number, or share."""
    spectra = [r.spectrum(r.config.eval_every) for r in runs[script.LESS["hold"][0.1]]]
    if count:
        return show(median_low(len(each.leading) for each in spectra))
    return f"{median(each.power[each.group.indices(each.leading)].sum() for each in spectra):.1%}"


def on_plateau(runs: Runs, end: int) -> str:
    """The median agreement at the plateau's start (0) or end (1)."""
    values = (m.at(r, "agreement", plateau.plateau(r)[end]) for r in runs[script.PLAIN])
    return show(median(values), 2)


def peak_without_decay(runs: Runs) -> str:
    return show(max(r.probe("agreement")[1].max() for r in runs[script.NO_DECAY]), 2)


def early_norm(runs: Runs, arm: Named) -> str:
    return show(m.over_seeds(runs[arm], lambda record: m.at(record, "norm_total", 1000)))


def foresight(runs: Runs, sign: plateau.Sign) -> str:
    return show(plateau.foresight(runs[script.PLAIN], sign)[0], 2)


def quote(name: str, function: Callable[..., str], *arguments: Any) -> None:
    FINDINGS.number(f"analogies.{name}", *arguments)(function)


for name, arm in ARMS.items():
    for statistic in OF_RECORDS:
        quote(f"{name}.{statistic}", of_arm, arm, statistic)
    if arm.config.fraction == 0.3 and arm is not script.PLAIN:
        quote(f"{name}.sooner", ratio, script.PLAIN, arm)
for how in peers.OURS:
    quote(f"{how}.gain", ratio, script.PLAIN, script.METHOD[how], False)
    quote(f"{how}.seconds", tables.seconds, script.TIMED[how])
quote("norm.plain", early_norm, script.PLAIN)
quote("norm.grokfast", early_norm, "Grokfast 2")
quote("norm.tripled-rate", early_norm, "AdamW 0.003, decay 0.333")
quote("shown.grok", first_seed, script.LESS["hold"][0.1])
quote("shown.plain", first_seed, script.PLAIN)
quote("held.irreps", held, True)
quote("held.share", held, False)
for fraction, alone in script.COMPLETED.items():
    quote(f"alone.{100 * fraction:.0f}.succeeds", tables.successes, alone)
    quote(f"alone.{100 * fraction:.0f}.agreement", searched, fraction, "agreement", ".2f")
    quote(f"alone.{100 * fraction:.0f}.right", searched, fraction, "completed", ".1%")
    quote(f"alone.{100 * fraction:.0f}.rank", searched, fraction, "rank", ".0f")
for peer in (*script.PEERS, *script.HYPERCUBES):
    quote(f"{peer.name}.least", least_of_peer, peer)
    quote(f"{peer.name}.least.grokked", at_limit, peer, False, of_arm, "grokked")
    quote(f"{peer.name}.least.seconds", at_limit, peer, False, tables.seconds)
    quote(f"{peer.name}.below.grokked", at_limit, peer, True, of_arm, "grokked")
    quote(f"{peer.name}.below.test", at_limit, peer, True, of_arm, "test")
for peer in script.PEERS:
    quote(f"{peer.name}.grok", of_peer, peer, of_arm, "grok")
    quote(f"{peer.name}.seconds", of_peer, peer, tables.seconds)
    quote(f"{peer.name}.over-start", of_peer, peer, ratio, gains.START)
for name, title in SETTINGS.items():
    setting = next(each for each in script.SETTINGS if each.name == title)
    quote(f"on.{name}.alone", tables.right_with_no_network, setting)
    for how, statistic in product(("plain", *script.EDITS), ("grok", "grokked", "test")):
        quote(f"on.{name}.{how}.{statistic}", in_setting, setting, how, statistic)
for family in script.LEAST:
    quote(f"exponent.{family}", lambda runs, each: show(gains.exponent(runs, each), 2), family)
quote("plateau.start", on_plateau, 0)
quote("plateau.end", on_plateau, 1)
quote("plateau.no-decay.peak", peak_without_decay)
for sign in (plateau.agreement, plateau.leading_share, plateau.held_out_loss):
    quote(f"foresight.{sign.__name__}", foresight, sign)
