"""Whole-or-nothing writes, strict JSON, and hashes that ignore layout."""

import glob
import hashlib
import json
import os
from pathlib import Path
from typing import Any

from groklab.errors import InputError

PARTIAL = ".groklab-partial"  # ends the name of a file that is still being written


def write_atomically(path: Path, data: bytes | str) -> None:
    """Readers see the old file or the new one, even after a crash or on a full disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.getpid()}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            file.write(data.encode() if isinstance(data, str) else data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def visible_files(folder: Path, pattern: str) -> list[Path]:
    """As `Path.glob`, sorted, and without hidden strays such as ._a.md and .ipynb_checkpoints/."""
    names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
    return sorted(folder / name for name in names)


def to_json(value: Any, indent: str = "") -> str:
    """Strict JSON with a line for each key, and each list of numbers on a single line."""
    inner = indent + " "
    if isinstance(value, dict) and value:
        lines = [f"{inner}{to_json(key)}: {to_json(item, inner)}" for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n" + ",\n".join(inner + to_json(item, inner) for item in value) + f"\n{indent}]"
    return json.dumps(value, allow_nan=False, ensure_ascii=False, separators=(",", ":"))


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, to_json(value) + "\n")


def read_json(path: Path, advice: str) -> dict[str, Any]:
    """A JSON object, or an `InputError` that names the file and ends with `advice`."""
    try:
        value = json.loads(path.read_bytes(), parse_constant=_refuse_constant)
        if not isinstance(value, dict):
            raise ValueError("not a JSON object")
    except FileNotFoundError:
        raise InputError(f"{path} is missing. {advice}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}). {advice}") from None
    return value


def content_hash(value: Any) -> str:
    """SHA-256 of compact, key-sorted ASCII JSON in which 1.0 is written 1."""
    text = json.dumps(_plain(value), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        # Nearly all of a record is numbers that stay as they are, and so need no call.
        return [
            v if type(v) is int or (type(v) is float and not v.is_integer()) else _plain(v)
            for v in value
        ]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not strict JSON")
