"""Claims as data, and the rule that turns their tests into verdicts. The ledger lists them all."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from groklab.files import content_hash
from groklab.report.fragility import Trial
from groklab.study import NotRun, Runs, refuse_clashes

Criteria = Iterator[tuple[bool, str]]
"""For each criterion of a test, whether it holds and the value that we found."""
Test = Callable[[Runs], Criteria]
Entry = dict[str, Any]
"""A claim and its verdict, as ledger.json holds it."""
Failure = Literal["limited", "contradicted"]

# The parts of a ledger, each with its words for: all criteria hold, some do, none does.
PARTS = {
    "conclusions": ("reproduced", "partly", "not reproduced"),
    "controls": ("survives", "partly", "does not survive"),
    "hypotheses": ("supported", "partly", "not supported"),
    "numbers": ("reproduced", "partly", "not reproduced"),
}
NOT_TESTED, NOT_YET = "not tested", "not yet run"
OTHER_ROUNDING = "with other rounding"  # among the changes that flip a verdict
# What a control shows of a conclusion outside its source's conditions, from best to worst.
BEYOND = ("holds", "limited", "contradicted")


@dataclass(frozen=True)
class Claim:
    id: str
    statement: str
    reported: str
    test: str
    run: Test | None  # None: it cannot be tested, and `test` says why
    part: str = "conclusions"
    group: str = ""  # a control's experiment, which counts once; or a reported number's kind
    failure: Failure = "limited"  # what it means for the conclusion if this control fails
    hindsight: str = ""  # why the test was written or changed after its runs were seen
    first: Test | None = None  # the test as it was before that change


def docstring_of(function: Callable[..., Any]) -> str:
    return " ".join((function.__doc__ or "").split())


def _word(part: str, held: Sequence[bool]) -> str:
    if not held:
        return NOT_TESTED
    all_hold, some_hold, none_holds = PARTS[part]
    return all_hold if all(held) else some_hold if any(held) else none_holds


def _apply(test: Test | None, claim: Claim, trial: Trial) -> Entry:
    try:
        criteria = trial.run(test) if test else []
    except NotRun:
        criteria = []
    held = [holds for holds, _ in criteria]
    ours = "; ".join(text for _, text in criteria)
    result = {"ours": ours, "criteria": held, "verdict": (word := _word(claim.part, held))}
    if claim.part == "controls":
        meanings = {"survives": "holds", "partly": "limited", "does not survive": claim.failure}
        result["finding"] = meanings.get(word, NOT_TESTED)
    return result


def judge(claim: Claim, runs: Runs) -> Entry:
    """Apply a claim's test, see whether its verdict is fragile, and list the runs behind it."""
    trial, first_trial = Trial(runs), Trial(runs)
    found = _apply(claim.run, claim, trial)
    tested = bool(found["criteria"])
    varied = dict(trial.outcomes(claim.run)) if claim.run and tested else {}
    flips = [how for how, held in varied.items() if _word(claim.part, held) != found["verdict"]]
    if tested and _differs_by_rounding(claim, runs, found["verdict"]):
        flips.append(OTHER_ROUNDING)
    first = None
    if claim.first:
        first = {"test": docstring_of(claim.first)} | _apply(claim.first, claim, first_trial)
    conditions = list(trial.asked | first_trial.asked)
    slots = [slot for name in conditions for slot in runs.planned(name)]
    return {
        "id": claim.id,
        "statement": claim.statement,
        "reported": claim.reported,
        "test": claim.test,
        **found,
        "provisional": tested and not all(map(runs.complete, trial.read_whole)),
        "pending": not tested and not all(map(runs.complete, trial.asked)),
        "seeds": trial.seeds if tested else 0,
        "variations": len(varied),
        "flips": flips,
        "fragile": bool(flips),
        "hindsight": claim.hindsight,
        "first": first,
        "group": claim.group or claim.id,
        "conditions": conditions,
        "runs": [slot.run_id for slot in slots if runs.results.record(slot)],
    }


def text_hash(test: str) -> str:
    return content_hash(test)[:8]


def _differs_by_rounding(claim: Claim, runs: Runs, verdict: str) -> bool:
    others = (f.other_rounding[claim.id] for f in runs.findings if claim.id in f.other_rounding)
    return any(then != verdict and test == text_hash(claim.test) for then, test in others)


def claims(runs: Runs) -> list[Claim]:
    """In the order of their ids, with A2 before A10."""
    found = [claim for findings in runs.findings for claim in findings.claims]
    refuse_clashes("claims", ((claim.id, repr(claim.statement)) for claim in found))
    return sorted(found, key=lambda c: re.sub(r"\d+", lambda digits: digits[0].zfill(9), c.id))


@lru_cache(maxsize=len(PARTS))
def entries(runs: Runs, part: str) -> list[Entry]:
    return [judge(claim, runs) for claim in claims(runs) if claim.part == part]


def ledger(runs: Runs) -> dict[str, list[Entry]]:
    return {part: entries(runs, part) for part in PARTS}


def outcome(entry: Entry) -> str:
    """The verdict, or for a control what it means for its conclusion."""
    return NOT_YET if entry.get("pending") else str(entry.get("finding", entry["verdict"]))


def verdict(entry: Entry) -> str:
    """The outcome, with a dagger if planned seeds are still missing."""
    return f"{outcome(entry)}†" if entry["provisional"] else outcome(entry)


def caveats(entry: Entry) -> list[str]:
    flags = {
        "one seed": entry["seeds"] == 1,
        "fragile": entry["fragile"],
        "test changed": entry["first"],
        "late test": entry["hindsight"] and not entry["first"],
    }
    return [word for word, applies in flags.items() if applies]
