"""A rerun against the published runs: portable runs by their bytes, and all by their verdicts."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from groklab.errors import InputError
from groklab.report import measures as m
from groklab.report.words import show
from groklab.store.provenance import is_portable
from groklab.store.records import RECORD, Record
from groklab.study import ResultSet, Runs, Study
from groklab.study.measurements import Measured
from groklab.verify import verdicts
from groklab.verify.checking import disagreements, refusal, verify_records
from groklab.verify.parting import DIFFERS, IDENTICAL, Parting, parting

NOT_JUDGED, NOT_RUN, UNPUBLISHED, COPIED = "not judged", "not run", "not published", "copied"
LISTED = 5  # runs of one status are named if there are no more than this


def check(study: Study, folder: Path) -> dict[str, Any]:
    """Set each run in `folder` beside the published run of the same condition and seed."""
    results = ResultSet.open(folder)
    if results.settings.smoke:
        raise InputError(f"{folder} holds smoke runs, which reproduce nothing")
    if problems := list(verify_records(results)):
        return refusal(problems)
    rerun, published = study.runs(results), study.published()
    rows = _rows(rerun, published)
    if all(row["status"] in (NOT_RUN, UNPUBLISHED) for row in rows):
        raise InputError(f"none of the runs in {folder} has a published twin to compare it with")
    copied = {row["id"] for row in rows if row["status"] == COPIED}
    return _report(folder, rows, verdicts.compare(rerun, published, copied))


def _rows(rerun: Runs, published: Runs) -> list[dict[str, Any]]:
    """One for each run or measurement that either has."""
    rows: dict[str, dict[str, Any]] = {}  # by run id, since conditions can share a run
    plans = [(runs, runs.everything) for runs in (rerun, published)]
    for name in published.everything | rerun.everything:
        ours, theirs = (runs.finished(name) if name in plan else {} for runs, plan in plans)
        slots = [slot for _, plan in plans for slot in plan.get(name, [])]
        ids = {slot.seed: slot.run_id for slot in slots}
        for seed in ours | theirs:
            if ids[seed] in rows:
                continue
            row: dict[str, Any] = {"run": f"{name}, seed {seed}", "detail": ""}
            row["status"] = UNPUBLISHED if seed in ours else NOT_RUN
            if seed in ours and seed in theirs:
                row |= _compared(ours[seed], theirs[seed], rerun, published)
            rows[ids[seed]] = row
    return list(rows.values())


def _compared(ours: Record, twin: Record, rerun: Runs, published: Runs) -> dict[str, Any]:
    here, there = rerun.provenance(ours), published.provenance(twin)
    row: dict[str, Any] = {"id": ours.id}
    is_measured, results = isinstance(ours, Measured), rerun.results
    if here.get("utc") in (None, there.get("utc")):
        row |= {"status": COPIED, "detail": "its start time is missing, or is the published run's"}
    elif ours.sha256 == twin.sha256:
        row["status"] = IDENTICAL
    elif is_measured:
        row |= {"status": DIFFERS, "detail": f"it has {ours.summary}, and not {twin.summary}"}
    elif reason := _why_bytes_may_differ(ours, twin, here, there):
        events = (
            f"t_grok {show(m.event(ours, 't_grok'))}, published {show(m.event(twin, 't_grok'))}"
        )
        row |= {"status": NOT_JUDGED, "reason": reason, "detail": events}
    else:
        found = _parted(ours, twin)
        row |= {"status": DIFFERS, "step": found.step, "detail": str(found)}
    path = (results.measurement_folder if is_measured else results.run_folder)(ours.id) / RECORD
    return row | {"file": str(path), "ours": ours.summary, "published": twin.summary}


def _why_bytes_may_differ(
    ours: Record, twin: Record, here: dict[str, Any], there: dict[str, Any]
) -> str | None:
    if ours.config.precision != twin.config.precision:
        return "the published run has another precision"
    for whose, provenance in (("the published run", there), ("the rerun", here)):
        if not is_portable(provenance):
            kind = "PyTorch's" if "arithmetic" in provenance else "the old"
            return f"{whose} has {kind} arithmetic"
    if ours.config.run_id != twin.config.run_id:
        return "it was designed from this rerun's own results"
    return None


def _parted(ours: Record, twin: Record) -> Parting:
    """Where the logs agree, the difference lies in what is measured at the end."""
    parts = [k for k in twin.content | ours.content if twin.content.get(k) != ours.content.get(k)]
    return parting(twin.content, ours.content) or Parting(twin.summary["steps"], ", ".join(parts))


def _report(
    folder: Path, rows: list[dict[str, Any]], decided: list[verdicts.Row]
) -> dict[str, Any]:
    counts = Counter(row["status"] for row in rows)
    totals = {s: counts[s] for s in (IDENTICAL, DIFFERS, NOT_JUDGED, NOT_RUN, UNPUBLISHED, COPIED)}
    tally = ", ".join(f"{n:,} {status}" for status, n in totals.items() if n)
    whole = not counts[NOT_RUN] + counts[COPIED]
    problems = [
        f"{row['file']} is not the published {row['run']}: {row['detail']}"
        for row in rows
        if row["status"] == DIFFERS
    ] + verdicts.problems(decided)
    lines = [*_run_lines(rows), *verdicts.lines(decided), *disagreements(problems)]
    if counts[IDENTICAL] or counts[DIFFERS] or decided:
        status, same = int(bool(problems)), sum(not row["changed"] for row in decided)
        lines.append(
            f"{'DISAGREES' if problems else 'OK'}, as a {'whole' if whole else 'partial'} rerun: "
            f"{tally}. "
            + (
                f"{same} of {len(decided)} verdicts are as published."
                if decided
                else "These runs decide no verdict."
            )
        )
    elif counts[NOT_JUDGED]:
        status = 2
        lines.append(
            f"CANNOT TELL: {tally}. Such runs are judged by their verdicts, and these are too few "
            "to decide one. `groklab all --budget MINUTES` trains whole claims."
        )
    else:
        status, problems = 1, [f"{folder} is a copy of published runs, and no rerun"]
        lines.append(f"COPY: {problems[0]}: {tally}")
    found = {"whole": whole, "counts": totals, "runs": rows, "verdicts": decided}
    return {"exit": status, **found, "problems": problems, "lines": lines}


def _run_lines(rows: list[dict[str, Any]]) -> Iterator[str]:
    for status in (IDENTICAL, NOT_JUDGED, UNPUBLISHED, COPIED):
        if len(alike := [row for row in rows if row["status"] == status]) <= LISTED:
            yield from (f"{status:<14} {row['run']}  {row['detail']}".rstrip() for row in alike)
    for reason, n in Counter(row["reason"] for row in rows if "reason" in row).items():
        yield f"Runs that need not have the published bytes, since {reason}: {n:,}"
