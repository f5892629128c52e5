"""Where two logs of one run first differ. Nothing is rounded, and no difference is too small."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

Pages = Mapping[str, Any]
"""The tables of a run, as its record holds them."""

IDENTICAL, DIFFERS = "identical", "differs"
LOGS = ("hashes", "curves", "spectrum", "probes")  # the tables that grow as a run trains
HEADINGS = ("labels", "dims")


class Parting(NamedTuple):
    step: int  # the first at which something that was logged differs
    what: str

    def __str__(self) -> str:
        return f"the two had parted by step {self.step:,}, in {self.what}"


def parting(theirs: Pages, ours: Pages, last: float = math.inf) -> Parting | None:
    """None if all that the two logged up to step `last` is the same."""
    a, b = _entries(theirs, last), _entries(ours, last)
    if not (differing := [key for key in a | b if a.get(key) != b.get(key)]):
        return None
    return min(differing, key=lambda key: key.step)


def _entries(pages: Pages, last: float) -> dict[Parting, Any]:
    """Each logged value, by its step and its column."""
    entries = {Parting(0, "data"): pages["data"]}
    for table in LOGS:
        columns = pages.get(table) or {}
        for name in (name for name in columns if name != "step"):
            what = "the weights" if table == "hashes" else f"{table}/{name}"
            if name in HEADINGS:
                entries[Parting(0, what)] = columns[name]
            else:
                rows = zip(columns["step"], columns[name], strict=True)
                entries |= {Parting(step, what): value for step, value in rows if step <= last}
    return entries
