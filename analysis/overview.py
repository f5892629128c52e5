"""What spans the sections: the ledger as tables, what the runs cost, and the headline run."""

from collections import Counter
from collections.abc import Sequence

from conditions import BASELINE

from groklab import Record
from groklab.paper.macros import EACH_CONDITION
from groklab.report.findings import Findings, Rows
from groklab.report.ledger import BEYOND, PARTS, Entry, caveats, entries, ledger, outcome, verdict
from groklab.report.words import show
from groklab.store.provenance import kind_of_core
from groklab.study import Runs

overview = Findings()

HEADLINES = ("A1", "A3", "A7", "A8", "A9", "A15", "A16", "B6")


def widths(*shares: float) -> str:
    """LaTeX columns that wrap, each with its share of the line: for `Findings.table(columns=)`."""
    return "".join(f"L{{{share}}}" for share in shares)


VERDICTS = widths(0.035, 0.415, 0.11, 0.175, 0.232)


def _cautions(entry: Entry) -> list[str]:
    notes = caveats(entry)
    if entry["first"] and outcome(entry["first"]) != outcome(entry):
        notes[notes.index("test changed")] = f"first test: {outcome(entry['first'])}"
    return notes


def marked(entry: Entry, experiment: str = "") -> str:
    """A verdict with all that qualifies it."""
    text = verdict(entry)
    if experiment:
        text += f" {'by' if outcome(entry) in BEYOND[1:] else 'with'} {experiment}"
    notes = _cautions(entry)
    return f"{text} ({', '.join(notes)})" if notes else text


def _conclusions(runs: Runs) -> Rows:
    controls = entries(runs, "controls")
    return [
        {
            "": e["id"],
            "the source says": e["statement"],
            "we find": verdict(e),
            "caution": ", ".join(_cautions(e)),
            "beyond its conditions": "; ".join(
                marked(c, c["group"]) for c in controls if c["id"][:-1] == e["id"]
            ),
        }
        for e in entries(runs, "conclusions")
    ]


@overview.table(columns=VERDICTS, whole=True)
def verdicts(runs: Runs) -> Rows:
    """What Studies A and B conclude, what we find on their own conditions, and what we find beyond
    them. Reproduced: the evidence that the source gave appears in our runs too. Limited by an
    experiment: it shows that the conclusion needs the source's conditions. One seed: a part of the
    test rests on a single run. Fragile: the verdict changes if a threshold moves by a fifth or a
    seed is left out, or it changed with the rounding.
    First test: what we found before we changed the test, if it differs. Late
    test: written after its runs."""
    return _conclusions(runs)


@overview.table(columns=VERDICTS)
def findings(runs: Runs) -> Rows:
    """The main conclusions of the sources."""
    return [row for row in _conclusions(runs) if row[""] in HEADLINES]


@overview.number("conclusions.raised")
def raised(runs: Runs) -> str:
    """The conclusions that a changed test treats more kindly than their first test did."""
    rank = PARTS["conclusions"][::-1].index
    changed = [e for e in entries(runs, "conclusions") if e["first"] and e["first"]["criteria"]]
    return str(
        sum(rank(e["verdict"]) > rank(e["first"]["verdict"]) for e in changed if e["criteria"])
    )


def _flips(entry: Entry) -> str:
    seeds = [change.rpartition(" ")[2] for change in entry["flips"] if "seed" in change]
    changes = [change for change in entry["flips"] if "seed" not in change]
    if len(seeds) > 3:
        changes.append(f"without any of {len(seeds)} seeds")
    elif seeds:
        changes.append(f"without seed {' or '.join(seeds)}")
    return f"{marked(entry)}: flips {', '.join(changes)}" if changes else marked(entry)


def _tested(found: list[Entry], title: str, key: str = "statement") -> Rows:
    return [
        {"": e["id"], title: e[key], "test": e["test"], "ours": e["ours"], "verdict": _flips(e)}
        for e in found
    ]


@overview.table(columns=widths(0.035, 0.115, 0.375, 0.28, 0.16))
def tests(runs: Runs) -> Rows:
    """The test of each source conclusion. It is reproduced if all criteria hold, and partly if some
    do. Semicolons part the criteria, and our value for each; >N is not within N steps. A fragile
    verdict says what flips it: "with 0.96 for 0.8" means that a threshold of 0.8 is moved to 0.96."""
    return _tested(entries(runs, "conclusions"), "reported", "reported")


@overview.table(columns=widths(0.045, 0.215, 0.335, 0.235, 0.135))
def controls(runs: Runs) -> Rows:
    """The tests beyond the sources' conditions."""
    return _tested(entries(runs, "controls"), "what must hold")


@overview.table(columns=widths(0.035, 0.165, 0.38, 0.26, 0.125))
def hypotheses(runs: Runs) -> Rows:
    """Our own hypotheses. Semicolons part the criteria of a test, and our value for each."""
    return _tested(entries(runs, "hypotheses"), "hypothesis")


@overview.table(columns=widths(0.04, 0.34, 0.365, 0.11, 0.11))
def changed_tests(runs: Runs) -> Rows:
    """Tests that were changed or written after their runs were seen. A first test is still applied
    to the records, and its verdict stands beside the new one."""
    return [
        {
            "": e["id"],
            "why": e["hindsight"],
            "first test": e["first"]["test"] if e["first"] else "none",
            "its verdict": outcome(e["first"]) if e["first"] else "",
            "verdict now": verdict(e),
        }
        for part in ledger(runs).values()
        for e in part
        if e["hindsight"]
    ]


@overview.table(columns=widths(0.05, 0.33, 0.15, 0.2, 0.23))
def reported_numbers(runs: Runs) -> Rows:
    """Every reported number beside ours. A step count or a magnitude agrees if it lies within our
    seeds' range or a factor of 1.5 of our median; a share, within 0.1."""
    return [
        {
            "": e["id"],
            "quantity": e["statement"],
            "reported": e["reported"],
            "ours": e["ours"],
            "verdict": marked(e),
        }
        for e in entries(runs, "numbers")
    ]


def seconds(runs: Runs, records: Sequence[Record]) -> float:
    return sum(runs.provenance(r)["cpu_seconds"] for r in records)


@overview.table()
def costs(runs: Runs) -> Rows:
    """What the runs cost, in minutes on the kind of core that trained them. A shared run
    counts in each of its sections and once in the total."""
    kind_of = {r.sha256: kind_of_core(runs.provenance(r)) for r in runs.distinct()}
    rows = []
    for name, conditions in (runs.names | {"total": list(runs.slots)}).items():
        records = runs.distinct(conditions)
        planned = len({slot.run_id for c in conditions for slot in runs.slots[c]})
        row = {
            "section": name,
            "runs": f"{len(records)} of {planned}" if len(records) < planned else str(planned),
            "steps": f"{sum(r.summary['steps'] for r in records):,}",
        }
        for kind, _ in Counter(sorted(kind_of.values())).most_common():
            some = [r for r in records if kind_of[r.sha256] == kind]
            minutes = f"{seconds(runs, some) / 60:,.0f} ({len(some)} runs)"
            row[kind] = minutes if some else "none"
        rows.append(row)
    return rows


@overview.number("compute.hours")
def hours(runs: Runs) -> str:
    return f"{seconds(runs, runs.distinct()) / 3600:.1f}"


@overview.number("compute.measuring.minutes")
def minutes_of_measuring(runs: Runs) -> str:
    records = [r for slot in runs.measurement_slots() for r in runs.finished(slot.name).values()]
    return show(seconds(runs, records) / 60)


@overview.number("compute.cpu", "cpu")
@overview.number("compute.kernels", "cpu_kernels")
@overview.number("compute.torch", "torch")
def recorded(runs: Runs, field: str) -> str:
    return " and ".join(sorted({str(runs.provenance(r)[field]) for r in runs.distinct()}))


@overview.number("quick.memorise", "memorise")
@overview.number("quick.grok", "grok")
@overview.number("quick.gap", "gap")
@overview.number("quick.steps", "steps")
def quick(runs: Runs, statistic: str) -> str:
    return EACH_CONDITION[statistic]([runs.first(BASELINE)])


@overview.number("quick.irreps")
def quick_irreps(runs: Runs) -> str:
    return ", ".join(runs.first(BASELINE).summary["leading_irreps"])
