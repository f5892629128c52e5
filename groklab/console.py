"""Messages and progress bars, on standard error."""

import os
import sys
import time
from typing import Self, TextIO

from tqdm import tqdm

QUIET_SECONDS = 0.5  # work that ends sooner shows no bar
LOG_LINE_SECONDS = 15.0


def say(line: str) -> None:
    """Print a line, above the progress bar if there is one."""
    try:
        tqdm.write(line, file=sys.stderr)
    except BrokenPipeError:  # training goes on if the reader, such as `head`, has left
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Throw away all further output to a stream whose reader has left."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def duration(seconds: float) -> str:
    """Such as "40 seconds", "12 minutes" or "2.5 hours"."""
    if seconds >= 100 * 60:
        return f"{seconds / 3600:,.1f} hours"
    if seconds >= 100:
        return f"{seconds / 60:.0f} minutes"
    return "1 second" if seconds < 1.5 else f"{seconds:.0f} seconds"


class _Tqdm(tqdm):
    monitor_interval = 0  # or tqdm starts a thread that never ends


class Bar:
    """Progress and the time left, at the speed measured so far.

    A terminal or a notebook gets a bar that is redrawn in place, and is gone at the end. A log gets
    a plain line every 15 seconds instead.

    Example:
        with Bar() as bar:
            for step in range(100):
                bar.show(step, 100, f"step {step}")
    """

    def __init__(self) -> None:
        in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
        self._bar = _Tqdm(
            total=1,
            bar_format="{percentage:3.0f}%|{bar:16}| {desc}",
            disable=False if in_notebook else None,  # None: unless it is a terminal
            delay=QUIET_SECONDS,
            miniters=0,
            dynamic_ncols=not in_notebook,
            leave=False,
        )
        self._last_line = time.monotonic()
        self._first_seen: dict[float, float] = {}  # the first two values of `done`, and when

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def show(self, done: float, total: float, text: str, may_end_sooner: bool = False) -> None:
        """`done` and `total` are in any unit of work. With `may_end_sooner`, it says "up to"."""
        now = time.monotonic()
        if len(self._first_seen) < 2:
            self._first_seen.setdefault(done, now)
        # The speed is measured from the first advance, since the time before it went on starting.
        done_then, then = max(self._first_seen.items())
        if done > done_then:
            seconds = (total - done) * (now - then) / (done - done_then)
            text += f", {'up to' if may_end_sooner else 'about'} {duration(seconds)} left"

        share = min(1.0, done / total) if total else 1.0
        if not self._bar.disable:
            self._bar.set_description_str(text, refresh=False)
            self._bar.update(share - self._bar.n)
        elif now - self._last_line >= LOG_LINE_SECONDS:
            self._last_line = now
            say(f"{share:4.0%} {text}")
