"""Whether the leading irreps carry the solution: keeping, dropping and projecting on them."""

import math
from collections.abc import Callable
from importlib import import_module

import numpy as np
from conditions import (
    BASELINE,
)
from matplotlib.figure import Figure

from analysis.criteria import (
    most,
)
from analysis.markers import common_steps, grid, legend_above, looks, median_line
from groklab import Record
from groklab.report import measures as m
from groklab.report import words
from groklab.report.findings import Findings, Rows
from groklab.report.fragility import threshold
from groklab.report.ledger import Criteria
from groklab.report.plotting import REFERENCE, STRUCTURE, log_steps
from groklab.study import Condition, NotRun, Runs

script = import_module("07_irrep_selection")
findings = Findings(script.SECTION, quote_conditions=False)

LEADING, RANDOM = slice(1), slice(1, None)  # among a record's ablated sets


def traced(runs: Runs) -> list[Record]:
    if not (records := [r for r in runs[BASELINE] if m.grokked(r) and r["ablations"]]):
        raise NotRun
    return records


def without_decay(runs: Runs) -> list[Condition]:
    """The run without decay that is traced with the baseline's irreps, once those are known."""
    return [c for c in runs.following(BASELINE) if c.name == script.NO_DECAY_TRACE]


@m.once
def ablation(record: Record, name: str) -> tuple[np.ndarray, np.ndarray]:
    """(steps, values [step, set]); set 0 is the leading irreps, the others are matched at random.

    `name` is like "keep_loss", or "keep_accuracy".
    """
    table = record["ablations"]
    kind, _, measure = name.rpartition("_")
    total = record["data"]["train" if kind == "excluded" else "test"]
    values = (
        np.array(table[f"{kind}_correct"]) / total
        if measure == "accuracy"
        else np.array(table[name], dtype=float)
    )
    return np.array(table["step"]), values


def ablation_at(record: Record, name: str, step: float) -> np.ndarray:
    steps, values = ablation(record, name)
    return np.asarray(values[steps <= step][-1])


def before_jump(record: Record) -> int:
    """The last snapshot before held-out accuracy first passes 10%."""
    jump = record.steps[np.argmax(m.series(record, "test")[1] > threshold(0.1))]
    return max([0, *(step for step in record["ablations"]["step"] if step < jump)])


@m.once
def last_grokked(record: Record) -> int:
    """The last ablated snapshot that passes on held-out data: a run can end in a dip."""
    steps = record["ablations"]["step"]
    passing = [step for step in steps if m.at(record, "test", step) > record.config.threshold]
    return int(max(passing or steps))


def restricted_before_jump(runs: Runs, decay: bool) -> float:
    """Seed 0's restricted loss, with decay or without, just before the run with decay jumps."""
    if not (m.grokked(reference := runs.first(BASELINE)) and reference["ablations"]):
        raise NotRun
    if not (conditions := [BASELINE] if decay else without_decay(runs)):
        raise NotRun
    return float(
        ablation_at(runs.first(conditions[0]), "restricted_loss", before_jump(reference))[0]
    )


@findings.hypothesis("H4", "Restricted and excluded loss show the circuit before the jump.")
def restricted(runs: Runs) -> Criteria:
    """At the last snapshot before held-out accuracy passes 10%, in most baseline seeds: the
    winners' restricted loss on held-out rows is below that of every matched random set and of a
    uniform guess; their excluded loss is above every random set's. And in seed 0 the restricted
    loss is below that of the run without decay."""
    records = traced(runs)
    low, high = (
        [ablation_at(r, name, before_jump(r)) for r in records]
        for name in ("restricted_loss", "excluded_loss")
    )
    uniform = math.log(records[0].task.n)
    yield most([v[0] < min(uniform, *v[1:]) for v in low], "restricted loss lowest")
    yield most([v[0] > max(v[1:]) for v in high], "excluded loss highest")
    ours, other = (restricted_before_jump(runs, decay) for decay in (True, False))
    yield ours < other, f"{ours:.2f} against {other:.2f} without decay"


def _ablated(runs: Runs, step: Callable[[Record], float]) -> Criteria:
    records = traced(runs)
    keep, drop = (
        np.array([ablation_at(r, f"{k}_accuracy", step(r)) for r in records])
        for k in ("keep", "drop")
    )
    kept, dropped, random = map(np.median, (keep[:, 0], drop[:, 0], keep[:, 1:]))
    yield kept > threshold(0.9, origin=1), f"kept {kept:.1%}"
    yield dropped < threshold(0.05), f"dropped {dropped:.1%}"
    yield random < threshold(0.05), f"random kept {random:.1%}, {len(records)} seeds"


def in_the_last_snapshot(runs: Runs) -> Criteria:
    """The same, in each seed's last snapshot."""
    return _ablated(runs, lambda _: math.inf)


@findings.hypothesis(
    "H5",
    "The leading irreps of the embedding are sufficient and necessary.",
    hindsight="Seed 0 was seen to end in a dip. No ablation had been read.",
    first=in_the_last_snapshot,
)
def cause(runs: Runs) -> Criteria:
    """In each baseline seed's last snapshot that passes on held-out data, median held-out accuracy
    is above 90% with them alone; under 5% without them; and under 5% with matched random irreps
    alone."""
    return _ablated(runs, last_grokked)


@findings.number("ablation.keep", "keep")
@findings.number("ablation.drop", "drop")
def ablated_accuracy(runs: Runs, kind: str) -> str:
    records = [r for r in runs[BASELINE] if r["ablations"]]
    values = [ablation_at(r, f"{kind}_accuracy", last_grokked(r))[0] for r in records]
    return words.spread(values, "{:.1%}".format)


@findings.table()
def ablations(runs: Runs) -> Rows:
    """Held-out accuracy of grokked baseline models with the leading irreps alone in the embedding,
    or without them, beside three random sets of the same dimensions: median and range."""
    records, rows = traced(runs), []
    for kind, label in (("keep", "kept alone"), ("drop", "dropped")):
        values = np.array([ablation_at(r, f"{kind}_accuracy", last_grokked(r)) for r in records])
        leading, random = (
            words.spread(v.ravel().tolist(), "{:.1%}".format) for v in (values[:, 0], values[:, 1:])
        )
        rows.append(
            {
                "irreps": label,
                "seeds": str(len(records)),
                "leading": leading,
                "matched random": random,
            }
        )
    return rows


@findings.figure()
def restricted_loss(runs: Runs) -> Figure:
    """The winners' restricted loss falls on the plateau, before that of random irreps: median losses
    over baseline seeds with the logits projected on either set, and the winners' range. Left:
    averaged over held-out rows. Middle: over the whole table, where memorised rows leak in. Right:
    training loss with that projection removed. The grey line is a uniform guess. These losses are
    Nanda et al.'s, and they need hindsight to choose the irreps."""
    records = traced(runs)
    figure, panels = grid(1, 3, 1.7, sharey=True)
    titles = {
        "restricted": "restricted",
        "restricted_table": "restricted, whole table",
        "excluded": "excluded",
    }
    shown = {
        "leading irreps": (records, LEADING),
        "matched random irreps": (records, RANDOM),
        "seed 0's irreps, without decay": (runs.distinct(without_decay(runs)), LEADING),
    }
    lines = looks(STRUCTURE)[0], looks(REFERENCE)[1], looks(STRUCTURE)[2]
    last = min(r.summary["steps"] for r in records)
    for axes, (kind, title) in zip(panels, titles.items(), strict=True):
        for (label, (found, sets)), look in zip(shown.items(), lines, strict=True):
            losses = (ablation(record, f"{kind}_loss") for record in found)
            if series := [(steps, one) for steps, values in losses for one in values[:, sets].T]:
                median_line(axes, *common_steps(series), label, look, shade=look is lines[0])
        axes.axhline(np.log(records[0].task.n), color=REFERENCE, linewidth=0.5)
        log_steps(axes, last)
        axes.set_title(title)
    panels[0].set_ylabel("loss")
    legend_above(figure, panels[0])
    return figure
