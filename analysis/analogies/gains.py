"""Parts 2, 3 and 6: how much sooner, from how little data, and whether any subspace would do."""

import math
from statistics import fmean, median

import numpy as np

from analysis.analogies.design import FINDINGS, script
from analysis.intervals import enough
from groklab.report import measures as m
from groklab.report.comparison import Comparison, compare
from groklab.report.fragility import threshold
from groklab.report.ledger import Criteria
from groklab.report.words import count_of, percent
from groklab.study import Condition, Runs

START, HOLD = script.METHOD["start"], script.METHOD["hold"]


def sooner(runs: Runs, arm: Condition) -> Comparison:
    """The plain runs' steps over this arm's."""
    return compare(runs[script.PLAIN], runs[arm])


def label(arm: Condition) -> str:
    """The paper calls a watched run plain, since its probe changes no weight."""
    return arm.name.replace("watched", "plain")


def share_that_grok(runs: Runs, arm: Condition) -> tuple[float, str]:
    flags = [*map(m.grokked, records := enough(runs[arm]))]
    reached = percent(median(m.final(record, "test") for record in records))
    return fmean(flags), f"{label(arm)}: {count_of(flags)} grok, and the median ends at {reached}"


def least_fractions(
    runs: Runs, family: str, name: str = "least_fraction"
) -> dict[int, list[float]]:
    """By order, for each seed. Infinite where the largest fraction that was tried is too small."""
    return {
        n: [np.nan_to_num(value, nan=math.inf) for value in runs.values(arm, name)]
        for n, arm in script.LEAST[family].items()
    }


def exponent(runs: Runs, family: str) -> float:
    """The slope of the median least fraction against the order, both on logarithmic scales."""
    fractions = least_fractions(runs, family)
    medians = [*map(median, fractions.values())]
    if not np.isfinite(medians).all():
        return math.nan
    return float(np.polyfit(np.log([*fractions]), np.log(medians), 1)[0])


@FINDINGS.hypothesis("G6", "Started in the subspace, the network groks five times sooner.")
def start_is_sooner(runs: Runs) -> Criteria:
    """The 95% interval of the plain runs' steps over the started runs' lies above 5."""
    found = sooner(runs, START)
    yield found.interval[0] > threshold(5), f"{found:.1f} times sooner"


@FINDINGS.hypothesis("G7", "Held in the subspace, the network groks five times sooner.")
def hold_is_sooner(runs: Runs) -> Criteria:
    """The 95% interval of the plain runs' steps over the held runs' lies above 5."""
    found = sooner(runs, HOLD)
    yield found.interval[0] > threshold(5), f"{found:.1f} times sooner"


@FINDINGS.hypothesis("G8", "The brief uneven draws also work on new seeds.")
def draws_work_again(runs: Runs) -> Criteria:
    """The 95% interval of the plain runs' steps over those with 100 uneven batches lies above 3."""
    found = sooner(runs, script.BRIEF)
    yield found.interval[0] > threshold(3), f"{found:.1f} times sooner"


@FINDINGS.hypothesis("G9", "The start is no slower than the draws, which know the group.")
def as_good_as_knowing(runs: Runs) -> Criteria:
    """The 95% interval of the started runs' steps over those of the brief draws lies below 1.25."""
    found = compare(runs[START], runs[script.BRIEF])
    yield found.interval[1] < threshold(1.25), f"{found:.2f} times as long"


@FINDINGS.hypothesis("G10", "Held, the network groks from a tenth of the table.")
def groks_from_a_tenth(runs: Runs) -> Criteria:
    """At 10%, at least 80% of the held seeds grok within 3,000 steps, and no plain seed does within
    10,000."""
    share, text = share_that_grok(runs, script.LESS["hold"][0.1])
    yield share >= threshold(0.8), text
    share, text = share_that_grok(runs, script.PLAIN_TENTH)
    yield share == 0, text


@FINDINGS.hypothesis("G11", "With a tenth of the table, the start alone is not enough.")
def start_is_not_enough(runs: Runs) -> Criteria:
    """At 10%, at most 20% of the started seeds grok within 3,000 steps."""
    share, text = share_that_grok(runs, script.LESS["start"][0.1])
    yield share <= threshold(0.2), text


@FINDINGS.hypothesis("G12", "Held, the network groks D152 from a twentieth of its table.")
def groks_a_larger_group(runs: Runs) -> Criteria:
    """More than half of the seeds grok within 3,000 steps."""
    share, text = share_that_grok(runs, script.LARGE["hold"])
    yield share > 0.5, text


@FINDINGS.hypothesis(
    "G13", "The fraction that the search needs falls as one over the order's root."
)
def falls_as_a_root(runs: Runs) -> Criteria:
    """In each family, the median least fraction goes as a power of the order within 0.15 of −0.5."""
    for family in script.LEAST:
        power = exponent(runs, family)
        yield abs(power + 0.5) < threshold(0.15), f"{family}: {power:.2f}"


@FINDINGS.hypothesis("G14", "The search needs more than to have seen every symbol.")
def needs_more_than_symbols(runs: Runs) -> Criteria:
    """At every order, its median least fraction is over twice the fraction at which all symbols are seen."""
    for family in script.LEAST:
        least, seen = (
            least_fractions(runs, family),
            least_fractions(runs, family, "all_seen_fraction"),
        )
        ratios = [float(median(least[n])) / float(median(seen[n])) for n in least]
        text = f"{family}: {min(ratios):.1f} to {max(ratios):.1f} times"
        yield all(ratio > threshold(2) for ratio in ratios), text


@FINDINGS.hypothesis("G20", "The subspace is of no use with its symbols shuffled.")
def shuffled_is_useless(runs: Runs) -> Criteria:
    """Started at 30%, the 95% interval of how many times sooner it groks lies below 2. Held at 10%,
    no seed groks within 3,000 steps."""
    found = sooner(runs, script.SHUFFLED)
    yield found.interval[1] < threshold(2), f"{found:.2f} times sooner"
    share, text = share_that_grok(runs, script.SHUFFLED_HOLD)
    yield share == 0, text


@FINDINGS.hypothesis("G21", "A low rank alone is not enough.")
def low_rank_is_useless(runs: Runs) -> Criteria:
    """Held to the embedding's own 12 leading directions at 10%, no seed groks within 3,000 steps."""
    share, text = share_that_grok(runs, script.OWN_DIRECTIONS)
    yield share == 0, text


@FINDINGS.hypothesis("G22", "A lift helps by breaking a tie, and not by supplying features.")
def breaks_a_tie(runs: Runs) -> Criteria:
    """With the same tenfold lift for 18 irreps, the network takes over twice as long as with 3, and
    is less than twice as soon as a plain one, both by 95% intervals."""
    found = compare(runs[script.LIFTS[18]], runs[script.LIFTS[3]])
    yield found.interval[0] > threshold(2), f"18 take {found:.1f} times as long as 3"
    found = sooner(runs, script.LIFTS[18])
    yield found.interval[1] < threshold(2), f"18 are {found:.1f} times sooner than none"
