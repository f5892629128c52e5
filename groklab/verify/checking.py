"""Does everything derived from a result set still follow from its records?"""

from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from pathlib import Path
from typing import Any

from groklab.errors import Edited, InputError
from groklab.files import read_json
from groklab.paper import documents
from groklab.paper.generated_text import GeneratedText
from groklab.paper.manifest import REBUILD, Manifest
from groklab.report import plotting
from groklab.report.ledger import outcome
from groklab.report.summaries import lost, summaries
from groklab.store.records import RECORD, Record, summarise
from groklab.study import ResultSet, Study
from groklab.study.measurements import Measured
from groklab.verify import code_changes
from groklab.verify.consistency import impossibilities

SHOWN = 20


def check(study: Study, folder: Path) -> dict[str, Any]:
    """Check the records, then all that is made from them and, if published, the documents."""
    results, published = ResultSet.open(folder), study.is_published(folder)
    report: dict[str, Any] = {"smoke": results.settings.smoke}
    if problems := record_faults(results):
        return report | refusal(problems)
    text = GeneratedText(study, study.runs(results))
    problems = [*_derived(text, published), *(_written(text) if published else ())]
    lines = [*_overview(text), *disagreements(problems)]
    if published and (gone := lost(text.runs)):
        lines.append(
            f"Published runs with no record: {len(gone)}, such as {gone[0]!r}. "
            "Restore them, or train and publish them with `groklab all --publish --no-snapshots`."
        )
    if not problems:
        installed = published and study.read_only  # a wheel holds no pictures
        made = "macros" if installed else "figures, the paper"
        lines.append(
            f"OK: summaries, verdicts, tables, {made} and quoted numbers follow from the records."
        )
    if text.smoke:
        lines.append(
            "SMOKE: tiny tasks. This shows that the pipeline works, and reproduces nothing."
        )
    verdicts = Counter(entry["verdict"] for entry in text.ledger["conclusions"])
    report |= {"runs": text.finished, "planned": text.planned, "verdicts": dict(verdicts)}
    report |= {"measurements": text.measured, "planned_measurements": text.to_measure}
    return report | {"exit": 1 if problems else 0, "problems": problems, "lines": lines}


def refusal(problems: list[str]) -> dict[str, Any]:
    """The report on records that are not fit to be compared with anything."""
    return {"exit": 1, "problems": problems, "lines": disagreements(problems)}


def disagreements(problems: Sequence[str]) -> list[str]:
    lines = [f"DISAGREES {problem}" for problem in problems[:SHOWN]]
    if len(problems) > SHOWN:
        lines.append(f"... and {len(problems) - SHOWN} more, which --json lists")
    return lines


def _overview(text: GeneratedText) -> Iterator[str]:
    yield (
        f"{text.finished} of {text.planned} planned runs have a record, "
        "and each matches its hash and makes sense."
    )
    if text.to_measure:
        yield f"So do {text.measured} of {text.to_measure} planned measurements."
    found = text.finished + text.measured
    if text.planned + text.to_measure - found > len(lost(text.runs)):
        yield "The others have not been trained yet."
    if unplanned := len(run_folders(text.runs.results.folder)) - found:
        yield f"{unplanned} more are in no section's plan, and no number rests on them."
    for part in ("conclusions", "hypotheses"):
        if counts := Counter(map(outcome, text.ledger[part])):
            listed = ", ".join(f"{n} {verdict}" for verdict, n in sorted(counts.items()))
            yield f"{part.capitalize()}: {listed}."


def _derived(text: GeneratedText, published: bool) -> Iterator[str]:
    """Faults in the files that commands write."""
    study, folder, files = text.study, text.runs.results.folder, text.files()
    for name, content in summaries(text.runs).items():
        stored = read_json(folder / name, "Restore it, or run `groklab all` again.")
        yield from (f"{folder / name}: {d}" for d in _differences(stored, content, ""))
    manifest = Manifest(study.paper if published else folder / "paper", study.paper)
    for name, words in files.items():
        yield from _compare_text(manifest.paper / "generated" / name, words)
    yield from (f"{path} is not made by the study. Delete it." for path in manifest.strays(files))
    if not manifest.path.exists():
        yield f"{manifest.path} is missing. {REBUILD}"
        return
    manifest.read()
    if published:
        yield from code_changes.faults(study, text.runs)
    if not (published and study.read_only):
        with plotting.style():
            for exhibit in text.figures:
                yield from manifest.figure_faults(exhibit.name, exhibit.build(text.runs))
        yield from manifest.pdf_faults()


def _written(text: GeneratedText) -> Iterator[str]:
    """Faults in the paper's prose and in the Markdown documents."""
    yield from text.prose_faults()
    yield from text.unmet
    for path in documents.quoting(text.study.root):
        yield from documents.stale_quotes(path, text.quotable)


def record_faults(results: ResultSet) -> list[str]:
    """Records that were edited or contradict themselves; failing those, any in the wrong folder."""
    return list(verify_records(results)) or list(_misfiled(results))


def run_folders(folder: Path) -> list[Path]:
    """Those of its runs, and then those of its measurements."""
    kinds = ("runs", "measurements")
    if not (paths := [p for kind in kinds for p in sorted(folder.glob(f"{kind}/*/{RECORD}"))]):
        raise InputError(f"{folder} holds no finished run")
    return [path.parent for path in paths]


def verify_records(results: ResultSet) -> Iterator[str]:
    """Check each record against its hash, and then against itself: a hash is easily made anew."""
    for run in run_folders(results.folder):
        try:
            faults = list(_contradictions(results.load(run)))
        except Edited as error:
            yield str(error)
        except (LookupError, TypeError, AttributeError) as error:
            yield f"{run / RECORD} lacks a part, or has one of the wrong kind ({error!r})"
        else:
            yield from (f"{run / RECORD}: {fault}" for fault in faults)


def _contradictions(record: Record) -> Iterator[str]:
    if isinstance(record, Measured):
        if not all(isinstance(value, int | float | None) for value in record.summary.values()):
            yield f"{record.id} has a value that is no number"
        return
    yield from (faults := list(impossibilities(record)))
    if not faults:
        stored = record.summary
        diverged = stored["status"] == "diverged"
        ours = summarise(record.config, record.content, stored["steps"], diverged)
        yield from _differences(stored, ours, "summary")


def _misfiled(results: ResultSet) -> Iterator[str]:
    for run in run_folders(results.folder):
        if (record := results.load(run)).id == run.name:
            continue
        if isinstance(record, Measured):
            yield f"{run / RECORD} is that of {record.id}. It was moved or rewritten."
        else:
            config = record.config
            yield (
                f"{run / RECORD} has the config of run {config.run_id}, {config.changes()}. "
                "It was moved or rewritten, or a default of RunConfig has changed."
            )


def _differences(stored: Any, expected: Any, where: str) -> Iterator[str]:
    if stored == expected:
        return
    if isinstance(stored, dict) and isinstance(expected, dict):
        for key in stored | expected:
            yield from _differences(
                stored.get(key, "nothing"), expected.get(key, "nothing"), f"{where}/{key}"
            )
    elif isinstance(stored, list) and isinstance(expected, list) and len(stored) == len(expected):
        for i, pair in enumerate(zip(stored, expected, strict=True)):
            yield from _differences(*pair, f"{where}/{i}")
    else:
        yield f"{where} is {stored!r:.80}, but the records give {expected!r:.80}"


def _compare_text(path: Path, expected: str) -> Iterator[str]:
    """Lines are aligned first, so that one added or lost does not implicate all that follow."""
    if not path.exists():
        yield f"{path} is missing. {REBUILD}"
        return
    stored, ours = (
        [" ".join(line.split()) for line in text.splitlines()]
        for text in (documents.read_text(path, REBUILD), expected)
    )
    if stored == ours:
        return
    for _, start, end, i, j in SequenceMatcher(None, stored, ours, autojunk=False).get_opcodes():
        for offset, (a, b) in enumerate(zip_longest(stored[start:end], ours[i:j], fillvalue="")):
            if a != b:
                yield f"{path}:{min(start + offset, end) + 1} has {a!r}, but the records give {b!r}"
