"""Has the training code changed since it was last seen to give the published records?

generated/training_code.json keeps a hash of each of its files. While they match, nothing is trained.
"""

from collections.abc import Iterator
from pathlib import Path

from groklab.errors import InputError
from groklab.files import content_hash, read_json, write_json
from groklab.paper.documents import read_text
from groklab.paper.manifest import REBUILD, differing
from groklab.store.provenance import PACKAGE
from groklab.store.records import RECORD
from groklab.study import Runs, Study
from groklab.verify import audit
from groklab.verify.parting import DIFFERS

HASHES = "generated/training_code.json"
# Everything in the package counts as training code except these, so a new folder is covered too.
NOT_TRAINING = ("study", "report", "execute", "paper", "verify", "commands", "cli.py", "_study")
STEPS = 1  # and on to the next hash, which shows any changed bit


def training_code(package: Path = PACKAGE) -> dict[str, str]:
    """A hash of each source file that can change a record. Line ends do not count."""
    return {
        path.relative_to(package.parent).as_posix(): content_hash(read_text(path))[:16]
        for path in sorted(package.rglob("*"))
        if _is_training_code(path.relative_to(package))
    }


def _is_training_code(path: Path) -> bool:
    """Editors and file systems leave hidden files, such as ._cli.py and .ipynb_checkpoints/."""
    hidden = any(part.startswith(".") for part in path.parts)
    return path.suffix in (".py", ".c", ".h") and path.parts[0] not in NOT_TRAINING and not hidden


def cases(runs: Runs) -> list[audit.Case]:
    """A few portable runs that together have all their settings. Small tables are preferred."""
    planned = [c for c in audit.cases(runs) if c.sections and not audit.passed_over(c, runs)]
    planned.sort(key=lambda case: sum(case.record["data"][side] for side in ("train", "test")))
    return audit.covering(planned, audit.settings)


def faults(study: Study, runs: Runs) -> Iterator[str]:
    """If a file has changed, retrain the start of a run for every setting, and name the misses."""
    path = study.paper / HASHES
    noted = read_json(path, REBUILD) if path.exists() else {}
    if (changed := differing(noted, training_code())) and (chosen := cases(runs)):
        try:
            audit.require_portable_arithmetic(chosen)
        except InputError as error:
            raise InputError(f"{changed} changed, and {error}") from None
        for case in chosen:
            if (found := audit.retrain(case.config, case.record, STEPS)).status == DIFFERS:
                record = runs.results.run_folder(case.config.run_id) / RECORD
                yield f"{changed} changed, and no longer trains {record}: {found.detail}"


def note(study: Study, runs: Runs) -> list[str]:
    """Store the present code's hashes, unless it has faults. Those are returned."""
    try:
        found = list(faults(study, runs))
    except InputError as error:  # it cannot be told here, so the old hashes stay
        return [str(error)]
    if not found:
        write_json(study.paper / HASHES, training_code())
    return found
