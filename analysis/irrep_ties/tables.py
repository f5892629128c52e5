"""Each arm against its plain twin, and the rules that name winners."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from statistics import fmean

from analysis.intervals import Pair, paired
from analysis.irrep_ties import hypotheses as hy
from analysis.irrep_ties import leads as ld
from analysis.irrep_ties.design import ALL_PLAIN, FINDINGS, script
from analysis.irrep_ties.hypotheses import pairs
from groklab import Record
from groklab.report import measures as m
from groklab.report import words
from groklab.report.comparison import compare
from groklab.report.findings import Rows
from groklab.report.words import count_of, percent, show
from groklab.study import Condition, NotRun, Runs

SETTINGS = [
    script.NO_DECAY, *script.LESS_DATA, script.PURE_GDN, *script.OTHER_GROUPS, *script.COMMUTATIVE
]  # fmt: skip
TWINS = dict.fromkeys(script.ARMS, script.PLAIN) | {a: f[0] for f in SETTINGS for a in f}


def wins(records: Sequence[Record]) -> str:
    return count_of([*map(ld.took_targets, records)])


def sooner(found: Sequence[Pair]) -> str:
    """The twin's t_grok over the arm's."""
    return f"{paired([(b, a) for a, b in found]):.1f}"


def gain(runs: Runs, arm: Condition) -> str:
    """The t_grok of all plain runs of the arm's setting over the arm's."""
    plain = ALL_PLAIN if TWINS[arm] is script.PLAIN else [TWINS[arm]]
    return f"{compare(runs.distinct(plain), runs[arm]):.1f}"


def _rows(runs: Runs, arms: Iterable[Condition]) -> Rows:
    rows = []
    for arm in arms:
        records = list(runs.finished(arm).values())
        row = {"arm": arm.name, "grok": "not yet run"}
        if records:
            steered = ld.targets(records[0]) and not records[0].config.shuffle_irreps
            row |= {
                "grok": count_of([*map(m.grokked, records)]),
                "t_grok": words.events(records),
                "held out at the end": words.spread([m.final(r, "test") for r in records], percent),
                "targets win": wins(records) if steered else "",
            }
            if arm is not TWINS[arm] and any(map(m.grokked, records)):
                with suppress(NotRun):
                    if TWINS[arm] is script.PLAIN:
                        row["sooner than all plain"] = gain(runs, arm)
                    row["sooner than same seeds"] = sooner(pairs(runs, arm, TWINS[arm]))
        rows.append(row)
    if all(len(row) == 2 for row in rows):
        raise NotRun
    return rows


@FINDINGS.table()
def routes(runs: Runs) -> Rows:
    """A lead for three random irreps, by each route, on seeds 10 to 19. The targets win if they are
    exactly the two-dimensional irreps that lead at the end. The last two columns say how many times
    sooner a row groks, with 95% intervals. One compares it with all the plain runs that we had by then.
    The other compares it with the plain runs of its own seeds, which happen to be slow."""
    names = {
        script.PLAIN: "none",
        script.STEERED["embedding"]: "initial embedding, tripled",
        script.STEERED["split"]: "a tenth of the split swapped",
        script.STEERED["draws"]: "uneven draws",
        script.BRIEF: "uneven draws, first 100 steps",
        script.LATE: "embedding, tripled at step 1,000",
    }
    dropped = ("arm", "held out at the end")
    return [
        {"lead": name} | {key: text for key, text in row.items() if key not in dropped}
        for name, row in zip(names.values(), _rows(runs, names), strict=True)
    ]


@FINDINGS.table()
def lead_controls(runs: Runs) -> Rows:
    """Other strengths, controls and known accelerators, against all plain runs and against the plain
    runs of their own seeds.
    An arm's name gives its route and strength: the factor on the embedding, the share of the split
    swapped, the share of the effective sample size given up, or Grokfast's gain. Grokfast is at
    the baseline's rate, and its average starts at the first gradient, as its authors' does."""
    doses = [a for arms in script.DOSES.values() for a in arms if a not in script.STEERED.values()]
    controls = [*script.SHUFFLED.values(), *script.UNFAITHFUL.values(), *script.COUNTS.values()]
    return _rows(runs, [*doses, *controls, script.FLAT, *script.ACCELERATORS])


@FINDINGS.table()
def lead_settings(runs: Runs) -> Rows:
    """A lead in other settings, each against its own plain runs. There are three targets,
    unless a name ends by giving the lead on another number of them. Where plain runs do not grok,
    the gain is only a lower bound, marked >, and its 95% interval has no upper end. Where some runs on
    each side do not, it is undetermined."""
    return _rows(runs, [arm for family in SETTINGS for arm in family])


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
