"""A cache on disk, so that the kernels are built, and a stored run replayed, only once.

An entry is used only if it is the user's own, and starts with the checksum of its key and its
contents. The folder can be deleted at any time. If it cannot be written, each process does the work.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

CHECKSUM_BYTES = 32
UNAVAILABLE = OSError, RuntimeError  # the second is for a user with no home folder

_in_memory: dict[Path, bytes] = {}


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    """What `make()` returned for `key`, which must spell out all that the result depends on."""
    path = Path(
        os.environ.get("XDG_CACHE_HOME") or "~/.cache", "groklab", _checksum(key, b"").hex()
    )
    if path not in _in_memory:
        contents = _read(path, key)
        if contents is None:
            contents = make()
            _write(path, _checksum(key, contents) + contents)
        _in_memory[path] = contents
    return _in_memory[path]


def _read(path: Path, key: str) -> bytes | None:
    with suppress(*UNAVAILABLE):
        path = path.expanduser()
        if _is_private(path.parent) and _is_private(path):
            entry = path.read_bytes()
            checksum, contents = entry[:CHECKSUM_BYTES], entry[CHECKSUM_BYTES:]
            if checksum == _checksum(key, contents):
                return contents
    return None


def _write(path: Path, entry: bytes) -> None:
    """An entry that is half written fails its checksum, so this need not be atomic."""
    with suppress(*UNAVAILABLE):
        path = path.expanduser()
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if _is_private(path.parent):
            path.unlink(missing_ok=True)
            path.touch(0o600)
            path.write_bytes(entry)


def _is_private(path: Path) -> bool:
    """Whether it is the user's, and nobody else may write to it."""
    status = path.stat()
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022


def _checksum(key: str, contents: bytes) -> bytes:
    return hashlib.sha256(os.fsencode(key) + b"\0" + contents).digest()
