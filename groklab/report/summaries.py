"""The JSON that a result set holds beside its runs: a summary of each section, and the ledger."""

import math
from typing import Any

from groklab.errors import InputError
from groklab.files import read_json, write_json
from groklab.report import measures as m
from groklab.report.ledger import ledger
from groklab.store.locks import locked
from groklab.store.records import FORMAT, Record
from groklab.study import Runs, Section


def summaries(runs: Runs) -> dict[str, dict[str, Any]]:
    """By file name. Sections with no finished run have none, and a study with no claim no ledger."""
    head = {"format": FORMAT, "smoke": runs.results.settings.smoke}
    files = {
        f"{s.name}.json": head | _section(runs, s)
        for s in runs.sections
        if any(map(runs.finished, runs.names[s.name])) or any(map(runs.finished, s.measurements))
    }
    if any(findings.claims for findings in runs.findings):
        files["ledger.json"] = head | ledger(runs)
    return files


def write_summaries(runs: Runs) -> None:
    with locked(runs.results.folder):
        for name, content in summaries(runs).items():
            write_json(runs.results.folder / name, content)


def lost(runs: Runs) -> list[str]:
    """Planned runs that a stored summary lists, and that have no record now.

    Any other planned run with no record is pending, which is no fault.
    """
    listed: set[str] = set()
    for section in runs.sections:
        if (path := runs.results.folder / f"{section.name}.json").exists():
            stored = read_json(path, "Delete it: it is written again from the records.")
            for condition in stored.get("conditions", {}).values():
                listed |= {run["id"] for run in condition["runs"]}
            for measurement in stored.get("measurements", {}).values():
                listed |= set(measurement["records"])
    planned = [*runs.all_slots(), *runs.measurement_slots()]
    gone = (s for s in planned if s.run_id in listed and not runs.results.record(s))
    return list({slot.run_id: slot.name for slot in gone}.values())


def update_summaries(runs: Runs) -> None:
    """Write the summaries again, unless that would drop a run whose record has been lost."""
    if names := lost(runs):
        raise InputError(
            f"{len(names)} published runs have lost their record, such as {names[0]!r}. Restore "
            "them, or train and publish them with `groklab all --publish --no-snapshots`."
        )
    write_summaries(runs)


def check_no_summary_is_lost(runs: Runs) -> None:
    """Refuse to overwrite the summary of another section that has the same name.

    A summary is another section's if it shares neither the question nor a condition.
    """
    for section in runs.sections:
        if (path := runs.results.folder / f"{section.name}.json").exists():
            theirs = read_json(path, "Delete it: it is written again from the records.")
            shared = set(theirs.get("conditions", ())) & set(runs.names[section.name])
            if theirs.get("question") != section.question and not shared:
                raise InputError(
                    f"two sections are named {section.name!r}: {theirs.get('question')!r} in {path}, "
                    f"and {section.question!r}. Rename this one, or choose another --results."
                )


def _section(runs: Runs, section: Section) -> dict[str, Any]:
    conditions = {}
    for name in runs.names[section.name]:
        records = list(runs.finished(name).values())
        conditions[name] = {
            "planned": len(runs.slots[name]),
            "finished": len(records),
            "grokked": sum(map(m.grokked, records)),
            "median": {event: m.typical(records, event) for event in m.EVENTS if records},
            "runs": [_run(record, section) for record in records],
        }
    measurements = {
        each.name: {
            "planned": len(runs.planned(each)),
            "records": {record.id: record.sha256 for record in runs.finished(each).values()},
        }
        for each in section.measurements
    }
    complete = all(map(runs.complete, conditions | measurements))
    found = {"question": section.question, "complete": complete, "conditions": _strict(conditions)}
    return found | ({"measurements": measurements} if measurements else {})


def _run(record: Record, section: Section) -> dict[str, Any]:
    row = {"id": record.config.run_id, "sha256": record.sha256, "seed": record.config.seed}
    row |= {key: record.summary[key] for key in ("status", "steps", *m.EVENTS)}
    row |= {f"final_{side}_accuracy": m.final(record, side) for side in ("train", "test")}
    if record["spectrum"]:
        row["final_n_eff"] = m.final(record, "n_eff")
    return row | (section.summary(record) if section.summary else {})


def _strict(value: Any) -> Any:
    """Floats to six digits, which every platform agrees on, and null for a censored or undefined one."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.6g}") if math.isfinite(value) else None
    return value
