"""Section 03: how much weight decay is needed, when, on which modules, and for how long."""

from importlib import import_module
from statistics import median

from conditions import BASELINE, BASELINE_LONG, NO_DECAY, TENTH_DECAY
from matplotlib.figure import Figure

from analysis.criteria import FACTOR, LATE, agrees, alike, none_groks
from analysis.dips import dips_figure
from analysis.intervals import slowdown
from analysis.reported import event_figure, event_table
from groklab.report import measures as m
from groklab.report import words
from groklab.report.comparison import compare
from groklab.report.findings import Findings
from groklab.report.fragility import threshold
from groklab.report.ledger import Criteria
from groklab.report.words import percent, show
from groklab.study import Condition, Runs

script = import_module("03_weight_decay")
findings = Findings(script.SECTION)


@findings.conclusion(
    "A3",
    "Weight decay is necessary, and a tenth of it delays grokking about sixfold.",
    "none without; 5.5 times later",
)
def decay_needed(runs: Runs) -> Criteria:
    """No run without decay groks; the reported delay is within a factor of 1.5 of t_grok at decay
    0.1 over the baseline's median."""
    yield none_groks(runs, NO_DECAY)
    delay = slowdown(runs[TENTH_DECAY], runs[BASELINE])
    yield agrees(31_550 / 5750, [delay]), f"delay factor {show(delay, 1)} in the median"


@findings.control(
    "A3c",
    "Without decay there is no grokking in fp32 either, within 10,000 steps.",
    "fp32 arithmetic",
)
def no_decay(runs: Runs) -> Criteria:
    """No fp32 run without decay groks."""
    yield none_groks(runs, script.NO_DECAY_FP32)


@findings.control(
    "A3d", "Without decay there is no grokking with StableMax either.", "another softmax"
)
def stablemax(runs: Runs) -> Criteria:
    """With a loss whose gradient rounding cannot stop, no run without decay groks."""
    yield none_groks(runs, script.STABLEMAX)


@findings.number("decay-0.1.delay")
def tenth_delay(runs: Runs) -> str:
    return f"{compare(runs[TENTH_DECAY], runs[BASELINE]):.1f}"


def delays(runs: Runs, late: Condition) -> list[float]:
    return [m.event(r) - r.config.decay_start for r in runs[late]]


@findings.number("decay-from-2000.delay", script.FROM_2000)
@findings.number("decay-from-10000.delay", script.FROM_10000)
def delay_in_words(runs: Runs, late: Condition) -> str:
    longest = min(r.config.steps - r.config.decay_start for r in runs[late])
    return words.spread(delays(runs, late), lambda d: show(d) if d <= longest else f">{longest:,}")


def reported_delays(runs: Runs) -> Criteria:
    """For each onset, the reported delay agrees with our t_grok minus the onset."""
    for late, reported in ((script.FROM_2000, 5325), (script.FROM_10000, 4150)):
        yield agrees(reported, delays(runs, late)), f"{late.name}: {delay_in_words(runs, late)}"


@findings.conclusion(
    "A4",
    "Whenever decay is switched on, grokking follows 4000 to 5300 steps later.",
    "5,325 and 4,150",
    hindsight="The first test checked the size of the delay, and not the claim that it is fixed.",
    first=reported_delays,
)
def onset(runs: Runs) -> Criteria:
    """The median delays after the two onsets are within a factor of 1.5 of each other; and, for
    each onset, the reported delay agrees with ours."""
    early, late = (median(delays(runs, c)) for c in (script.FROM_2000, script.FROM_10000))
    yield alike(early, late), f"median delays {show(early)} and {show(late)}"
    yield from reported_delays(runs)


@findings.conclusion(
    "A5", "Decay on one kind of module alone is not enough.", "none of three groks"
)
def families(runs: Runs) -> Criteria:
    """For each family, no run that decays it alone groks."""
    for condition in script.ONE_FAMILY:
        yield none_groks(runs, condition)


def kept(runs: Runs, level: float) -> Criteria:
    for r in runs[script.UNTIL_8000]:
        if m.event(r) <= (r.config.decay_stop or 0):
            yield m.final(r, "test") > level, f"seed {r.config.seed}: {m.final(r, 'test'):.1%}"


def stays_above_the_threshold(runs: Runs) -> Criteria:
    """Each run that grokked before decay stopped has a final held-out accuracy above 0.99."""
    return kept(runs, 0.99)


@findings.conclusion(
    "A6",
    "Decay is not needed to keep the solution.",
    "accuracy holds to step 30,000",
    hindsight="The first test turned on a tenth of a point of accuracy, which is no loss of the solution.",
    first=stays_above_the_threshold,
)
def removal(runs: Runs) -> Criteria:
    """Each run that grokked before decay stopped has a final held-out accuracy above 0.95, the
    level below which the source counts a dip."""
    return kept(runs, threshold(m.DIP, origin=1))


@findings.conclusion(
    "A20",
    "The dips after grokking remain if LayerNorm's parameters get no decay.",
    "14.1% of evaluations, against 12.0%",
    hindsight=LATE,
)
def dips_remain(runs: Runs) -> Criteria:
    """With 1-D parameters spared there are dips, and their median share is not below the
    baseline's by a factor of 1.5."""
    spared, plain = (m.over_seeds(runs[c], m.dips) for c in (script.SPARES_1D, BASELINE))
    holds = spared > 0 and threshold(FACTOR) * spared >= plain
    yield holds, f"{percent(spared)} against {percent(plain)}"


event_table(
    findings,
    "weight_decay",
    "Weight decay by size, timing and module family; the baseline has 1 throughout.",
    script.SECTION.conditions,
)


event_figure(
    findings,
    "decay",
    "Grokking waits for weight decay, and memorisation does not",
    {
        "decay 1, the baseline": BASELINE,
        "decay 0.1": TENTH_DECAY,
        "no decay": NO_DECAY,
        "decay from step 2,000": script.FROM_2000,
        "decay from step 10,000": script.FROM_10000,
        "decay on attention alone": script.ON_ATTENTION,
        "decay on the MLPs alone": script.ON_MLP,
        "decay on embeddings alone": script.ON_EMBEDDINGS,
    },
)


@findings.figure()
def decay_removal(runs: Runs) -> Figure:
    """The dips die away once the decay stops: held-out accuracy of seed 0 with decay throughout, and
    with decay switched off at step 8000."""
    return dips_figure(runs, [BASELINE_LONG, script.UNTIL_8000], 1)
