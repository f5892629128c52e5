"""Standard output and error that cannot stop a run, whatever their encoding and whoever reads."""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any


class _Unread:
    """A stream whose reader may leave, as `head` does. What follows is then thrown away."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream or io.StringIO()  # None, if it was closed from the start

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def write(self, text: str) -> int:
        self._try(self.stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._try(self.stream.flush)

    def _try(self, action: Callable[..., object], *args: str) -> None:
        try:
            action(*args)
        except BrokenPipeError:
            nowhere = os.open(os.devnull, os.O_WRONLY)
            os.dup2(nowhere, self.stream.fileno())
            os.close(nowhere)


@contextmanager
def harmless_output() -> Iterator[None]:
    """For a process of our own. A character that the encoding lacks is printed as its escape."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # standard error does so already
        sys.stdout.reconfigure(errors="backslashreplace")
    with redirect_stdout(_Unread(sys.stdout)) as out, redirect_stderr(_Unread(sys.stderr)):
        try:
            yield
        finally:
            out.flush()


def say(line: str) -> None:
    """A line on standard error, from library code that the command line may not have called.

    On a terminal it starts over the progress bar, and in a log it is a plain line.
    """
    stream = _Unread(sys.stderr)
    print("\r" * stream.isatty() + line, file=stream, flush=True)
