"""Which files in a run's folder are the run's own. No other is overwritten or deleted."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from groklab.config.run_config import RunConfig
from groklab.errors import InputError
from groklab.files import PARTIAL, read_json
from groklab.store.locks import is_read_only
from groklab.store.records import CHECKPOINT, PROVENANCE, RECORD, read_header
from groklab.store.snapshots import FINAL_STATE, list_snapshots, snapshot_path, snapshot_steps

MOVE = "Move it away, or choose another folder."


def stored_config(folder: Path) -> dict[str, Any] | None:
    """That of the folder's record or checkpoint. A damaged one is reported when it is read in full."""
    with suppress(InputError, KeyError):
        if (folder / RECORD).exists():
            return dict(read_json(folder / RECORD, MOVE)["config"])
        return dict(read_header(folder / CHECKPOINT, MOVE)["notes"]["config"])
    return None


def check_same_run(folder: Path, stored: dict[str, Any], config: RunConfig) -> None:
    """Refuse a folder whose files were written under another config."""
    a, b = RunConfig.from_dict(stored).to_dict(), config.to_dict()
    if differing := [name for name in a | b if a.get(name, ...) != b.get(name, ...)]:
        raise InputError(
            f"{folder} holds a run with a different {', '.join(differing)}. "
            "Choose another folder, or delete that one."
        )


def check_nothing_is_overwritten(folder: Path, config: RunConfig) -> None:
    """Each file that training would write must be absent, or be this run's own."""
    check_provenance_is_ours(folder)
    for path in filter(Path.exists, (*list_snapshots(folder).values(), folder / FINAL_STATE)):
        check_same_run(folder, read_header(path, MOVE)["notes"]["config"], config)


def check_provenance_is_ours(folder: Path) -> None:
    if (path := folder / PROVENANCE).exists() and "record_sha256" not in read_json(path, MOVE):
        raise InputError(f"{path} is not groklab's, and training would overwrite it. {MOVE}")


def delete_snapshots(folder: Path, config: RunConfig, summary: dict[str, Any]) -> None:
    last, t_grok = summary["steps"], summary["t_grok"]
    for step in {last, t_grok or 0, *(step for step in snapshot_steps(config) if step < last)}:
        snapshot_path(folder, step).unlink(missing_ok=True)
    (folder / FINAL_STATE).unlink(missing_ok=True)
    delete_leftovers(folder, config)
    with suppress(OSError):  # the user's own files are in it
        (folder / FINAL_STATE).parent.rmdir()


def delete_leftovers(folder: Path, config: RunConfig) -> None:
    """A finished run's checkpoint, and the files that a killed process was writing."""
    if is_read_only(folder):
        return
    for path in (*folder.glob(f"*{PARTIAL}"), *folder.glob(f"snapshots/*{PARTIAL}")):
        path.unlink(missing_ok=True)
    with suppress(InputError):  # there is none, or the user has since given a file that name
        check_same_run(folder, read_header(folder / CHECKPOINT, MOVE)["notes"]["config"], config)
        (folder / CHECKPOINT).unlink()
