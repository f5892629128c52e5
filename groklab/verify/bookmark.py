"""How far an audit had got, so that the same audit can go on after it was stopped."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from groklab.errors import InputError
from groklab.files import content_hash, read_json, write_json

UNAVAILABLE = OSError, RuntimeError  # the second is for a user with no home folder


class Bookmark:
    """The last step of each record that was found identical, by the record's hash.

    It is kept in the user's cache, under a hash of `task`, which must spell out all that the
    results depend on. If it cannot be read or written, an audit starts afresh.
    """

    def __init__(self, task: Any) -> None:
        cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
        self._path = Path(cache, "groklab", "audits", f"{content_hash(task)}.json")
        self.identical: dict[str, int] = {}
        with suppress(InputError, *UNAVAILABLE):
            self.identical = read_json(self._path.expanduser(), "")

    def add(self, sha256: str, step: int) -> None:
        self.identical[sha256] = step
        with suppress(*UNAVAILABLE):
            self._path.expanduser().parent.parent.mkdir(0o700, parents=True, exist_ok=True)
            write_json(self._path.expanduser(), self.identical)

    def remove(self) -> None:
        with suppress(*UNAVAILABLE):
            self._path.expanduser().unlink()
