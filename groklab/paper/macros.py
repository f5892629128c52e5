"""The named numbers that a paper and its documents may quote."""

import math
import re
from collections.abc import Callable, Iterator
from functools import partial

from groklab.report import ledger
from groklab.report import measures as m
from groklab.report.findings import Number
from groklab.report.words import censored, percent, show
from groklab.store.records import Record
from groklab.study import Condition, NotRun, Runs, refuse_clashes

NOT_RUN = "(not run)"
Statistic = Callable[[list[Record]], str]


def _event(name: str, pick: Callable[[list[float]], float] | None = None) -> Statistic:
    def text(records: list[Record]) -> str:
        value = pick([m.event(r, name) for r in records]) if pick else m.typical(records, name)
        return censored(value, records, name)

    return text


def _median(measure: m.Measure, digits: int = 1) -> Statistic:
    return lambda records: show(m.over_seeds(records, measure), digits)


EACH_CONDITION: dict[str, Statistic] = {
    "seeds": lambda records: str(len(records)),
    "grokked": lambda records: str(sum(map(m.grokked, records))),
    "steps": _median(lambda r: r.summary["steps"], 0),
    "memorise": _event("t_memorise"),
    "grok": _event("t_grok"),
    "grok.min": _event("t_grok", min),
    "grok.max": _event("t_grok", max),
    "gap": _event("gap"),
    "neff": _median(lambda r: m.final(r, "n_eff") if r["spectrum"] else math.nan),
    "train": lambda records: percent(m.over_seeds(records, partial(m.final, name="train"))),
    "test": lambda records: percent(m.over_seeds(records, partial(m.final, name="test"))),
    "test.min": lambda records: f"{min(m.final(r, 'test') for r in records):.1%}",
    "dips": lambda records: percent(m.dips(records[0])),
}
EACH_CLAIM: dict[str, Callable[[ledger.Entry], str]] = {
    "verdict": ledger.verdict,
    "outcome": ledger.outcome,
    "ours": lambda entry: entry["ours"] or NOT_RUN,
}
OTHER_COUNTS = ("not tested", "pending", "one seed", "fragile", "test changed", "verdict changed")


def slug(name: str) -> str:
    """A name as part of a macro's. One with no Latin letter, such as 群, is spelt in code points."""
    if not re.search("[a-z]", name.lower()):
        name = re.sub(r"[^\W\d_]", lambda letter: f"u{ord(letter[0]):04x}", name)
    return re.sub(r"[^a-z0-9.]+", "-", name.lower()).strip("-")


def declared(runs: Runs) -> dict[str, Number]:
    """Every number by name, not yet computed. Two that would share a name are an error."""
    quoted = {c.name: c for findings in runs.findings for c in findings.quoted}
    refuse_clashes("conditions", ((slug(name), repr(name)) for name in quoted))
    found: list[tuple[str, str, Number]] = [
        (f"{slug(name)}.{key}", f"the {key} of condition {name!r}", partial(of_condition, c, text))
        for name, c in quoted.items()
        for key, text in EACH_CONDITION.items()
    ]
    for findings in runs.findings:
        found += [(slug(n), f"{n!r} in {findings.file}", number) for n, number in findings.numbers]
    found += [(name, f"the ledger's {name}", number) for name, number in _of_ledger(runs)]
    for kind in ("finished", "pending", "planned"):
        found.append((f"runs.{kind}", "the count of runs", partial(_count_runs, kind)))
        found.append((f"measurements.{kind}", "their count", partial(_count_measurements, kind)))
    refuse_clashes("numbers", ((name, origin) for name, origin, _ in found))
    return {name: number for name, _, number in found}


def compute(number: Number, runs: Runs) -> str:
    try:
        return str(number(runs))
    except NotRun:
        return NOT_RUN


def numbers(runs: Runs) -> dict[str, str]:
    return {name: compute(number, runs) for name, number in declared(runs).items()}


def of_condition(condition: Condition, statistic: Statistic, runs: Runs) -> str:
    return statistic(runs[condition])


def _count_runs(kind: str, runs: Runs) -> str:
    finished, planned = len(runs.distinct()), len({slot.run_id for slot in runs.all_slots()})
    counts = {"finished": finished, "pending": planned - finished, "planned": planned}
    return f"{counts[kind]:,}"


def _count_measurements(kind: str, runs: Runs) -> str:
    done = [bool(runs.finished(slot.name)) for slot in runs.measurement_slots()]
    counts = {"finished": sum(done), "pending": done.count(False), "planned": len(done)}
    return f"{counts[kind]:,}"


def _tags(entry: ledger.Entry) -> list[str]:
    """The counts of its part that include this claim, such as total, supported and fragile."""
    first = (entry["first"] or entry)["verdict"]
    tags = ["total", entry["verdict"], f"first.{first}", *ledger.caveats(entry)]
    if first != entry["verdict"]:
        tags.append("verdict changed")
    if entry["pending"]:
        tags.append("pending")
    return tags


def _count_claims(part: str, tag: str, runs: Runs) -> str:
    return str(sum(tag in _tags(entry) for entry in ledger.entries(runs, part)))


def _count_experiments(word: str, runs: Runs) -> str:
    """How many experiments have `word` as the worst finding of their controls, or how many in all."""
    controls = ledger.entries(runs, "controls")
    gravest = {e["group"]: w for w in ledger.BEYOND for e in controls if e["finding"] == w}
    return str(sum(word in (found, "experiments") for found in gravest.values()))


def _of_claim(claim: ledger.Claim, key: str, runs: Runs) -> str:
    (entry,) = (e for e in ledger.entries(runs, claim.part) if e["id"] == claim.id)
    return EACH_CLAIM[key](entry)


def _of_ledger(runs: Runs) -> Iterator[tuple[str, Number]]:
    for word in ("experiments", *ledger.BEYOND):
        yield f"beyond.{word}", partial(_count_experiments, word)
    for part, verdicts in ledger.PARTS.items():
        by_first_tests = [f"first.{verdict}" for verdict in verdicts]
        for tag in ("total", *verdicts, *by_first_tests, *OTHER_COUNTS):
            yield f"{part}.{slug(tag)}", partial(_count_claims, part, tag)
        for claim in ledger.claims(runs):
            if claim.part == part and part != "numbers":
                for key in EACH_CLAIM:
                    yield f"{claim.id}.{key}", partial(_of_claim, claim, key)
