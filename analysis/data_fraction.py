"""Section 02: the fraction of the table that is trained on."""

import math
from collections.abc import Sequence
from importlib import import_module

import numpy as np

from analysis.criteria import (
    falls,
    medians,
)
from analysis.reported import event_figure, event_table
from groklab import Record
from groklab.report import measures as m
from groklab.report.findings import Findings
from groklab.report.fragility import threshold
from groklab.report.ledger import Criteria
from groklab.study import Runs

script = import_module("02_data_fraction")
findings = Findings(script.SECTION)

FRACTIONS = script.SECTION.conditions


def lower_bounds(records: Sequence[Record]) -> float:
    """The median t_grok with a run that did not grok counted at its last step."""
    return float(np.median([min(m.event(r), r.summary["steps"]) for r in records]))


@findings.conclusion(
    "A2",
    "With less data, memorising takes about as long and grokking far longer.",
    "t_memorise 200 to 675; t_grok 500 to none",
)
def data(runs: Runs) -> Criteria:
    """From 15% to 50% data, median t_memorise varies at most fourfold; median t_grok never rises
    and falls at least tenfold."""
    times, text = medians(runs, FRACTIONS, "t_memorise")
    yield max(times) <= threshold(4) * min(times) < math.inf, text
    times, text = medians(runs, FRACTIONS, "t_grok")
    tenfold = max(lower_bounds(runs[c]) for c in FRACTIONS) >= threshold(10) * times[-1]
    yield falls(times) and tenfold, text


event_table(
    findings,
    "data_fraction",
    "The fraction of the table that is trained on; the baseline has 30%.",
    FRACTIONS,
)


event_figure(
    findings,
    "data_efficiency",
    "Less data delays grokking, while memorising comes a little sooner",
    {f"{c.config.fraction:.0%} of the table": c for c in FRACTIONS},
)
