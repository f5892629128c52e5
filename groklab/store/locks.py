"""One writer to a folder at a time.

The system frees a dead process's lock. But on a filesystem without flock the file itself is the lock,
and it stays if a process on another machine dies. So each message about a lock says how to remove it.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from groklab.console import say
from groklab.errors import Busy, InputError

QUIET_SECONDS = 3.0


def _advice(folder: Path) -> str:
    return f"If no other groklab command is running, on any machine, delete {folder / '.lock'}"


def is_read_only(folder: Path) -> bool:
    return folder.exists() and not os.access(folder, os.W_OK)


def claim(folder: Path, seconds: float = 0) -> BaseFileLock:
    """The folder's lock, which the caller must release; or `Busy`."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(seconds)
    except Timeout:
        raise Busy(f"another process is training in {folder}. {_advice(folder)}") from None
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        raise InputError(
            f"the filesystem of {folder} refuses locks ({error.strerror}). Use a folder on another."
        ) from None
    return lock


@contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[None]:
    """Hold the folder's lock. A read-only folder needs none, since it can only be read."""
    if is_read_only(folder):
        yield
        return
    try:
        lock = claim(folder, QUIET_SECONDS if wait else 0)
    except Busy:
        if not wait:
            raise
        say(f"waiting: another process is writing in {folder}. {_advice(folder)}")
        lock = claim(folder, -1)
    try:
        yield
    finally:
        lock.release()
