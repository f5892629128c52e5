"""How a number or a set of seeds is put into words, the same way in tables and in the text."""

import math
from collections.abc import Callable, Sequence
from statistics import median

from groklab.report import measures as m
from groklab.store.records import Record


def show(value: float, digits: int = 0) -> str:
    """A number for readers. "none" is an event that did not happen within the budget."""
    if math.isnan(value):
        return "undefined"
    return "none" if math.isinf(value) else f"{value:,.{digits}f}"


def percent(share: float) -> str:
    return f"{share:.0%}" if math.isfinite(share) else "undefined"


def count_of(flags: Sequence[bool]) -> str:
    return f"{sum(flags)} of {len(flags)}"


def ratio_with_interval(ratio: float, low: float, high: float, spec: str) -> str:
    """As "1.2 (0.9 to 1.7)". If the interval reaches 0 or infinity, the ratio is shown as a bound."""
    if low == 0:
        return "undetermined" if math.isinf(high) else f"<{ratio:{spec}} ({high:{spec}} or less)"
    if math.isinf(high):
        return f">{ratio:{spec}} ({low:{spec}} or more)"
    return f"{ratio:{spec}} ({low:{spec}} to {high:{spec}})"


def spread(values: Sequence[float], text: Callable[[float], str]) -> str:
    """The median, with the range if the seeds differ."""
    values = [value for value in values if not math.isnan(value)]
    if not values:
        return "–"
    low, middle, high = text(min(values)), text(median(values)), text(max(values))
    return middle if low == high else f"{middle} ({low}–{high})"


def measured(records: Sequence[Record], measure: Callable[[Record], float], digits: int = 1) -> str:
    return spread(list(map(measure, records)), lambda value: show(value, digits))


def censored(value: float, records: Sequence[Record], name: str) -> str:
    """An event's step or gap; one that did not happen is shown as beyond its run's end."""
    if math.isfinite(value):
        return show(value, int(name == "gap"))
    ends = [r.summary["steps"] for r in records if math.isinf(m.event(r, name))]
    return "–" if name == "gap" else f">{min(ends):,}"


def events(records: Sequence[Record], name: str = "t_grok") -> str:
    if name == "gap":  # a ratio has no budget to be censored at
        return spread([m.event(r, name) for r in records], lambda value: show(value, 1))
    return spread([m.event(r, name) for r in records], lambda value: censored(value, records, name))


def median_event(records: Sequence[Record], name: str = "t_grok") -> str:
    """The median alone. A gap that did not close is shown as beyond its run's end, too."""
    if math.isfinite(value := m.typical(records, name)) or name != "gap":
        return censored(value, records, name)
    fitted = [r for r in records if m.memorised(r) and not m.grokked(r)]
    ends = [r.summary["steps"] / max(1, m.event(r, "t_memorise")) for r in fitted]
    return f">{min(ends):,.0f}" if ends else show(value)
