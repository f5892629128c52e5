"""When are the irreps chosen, by what, and do they cause generalisation?

Reuses the ten baseline seeds. Adds 4 splits × 4 inits with Muon, four interventions on each of
five runs, the run without decay traced with the baseline's irreps, and one seed each of three
other groups and two other depths.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from recipes import BASELINE, NO_DECAY, muon, study_a

from analysis import measures, selection
from groklab import Record
from groklab.cli import run_section
from groklab.study import Condition, Runs, Section

FACTOR = 3
REACH = [
    study_a(task="dihedral:47", steps=20_000),
    study_a(task="cyclic:96", steps=20_000),
    study_a(task="symmetric:5", steps=20_000),
    study_a(layers=("attention",), steps=20_000),
    study_a(layers=("attention",) * 3, steps=20_000),
]


def follow_ups(runs: Runs) -> Iterator[Condition]:
    """Repeat each control, boosting its last-ranked loser or suppressing its first winner."""
    for (optimizer, seed), control in selection.controls(runs).items():
        won = measures.winners(control)
        follow_up = partial(
            Condition, seeds=[seed], control=True, follows=selection.CONTROLS[optimizer, seed]
        )
        config = replace(control.config, trace_ablations=False)
        for moment, step in zip(selection.MOMENTS, (0, control.summary["t_memorise"]), strict=True):
            losers = [label for label in selection.ranking(control, step) if label not in won]
            winners = [label for label in measures.final_spectrum(control).leading if label in won]
            for action, target, factor in (
                ("boost", losers[-1:], FACTOR),
                ("suppress", winners[:1], 1 / FACTOR),
            ):
                if target and step < config.steps:
                    scaled = replace(
                        config, scale_irreps=tuple(target), scale_factor=factor, scale_step=step
                    )
                    yield follow_up(selection.intervention(action, moment, optimizer, seed), scaled)
        if optimizer == "AdamW" and control["ablations"]:
            irreps = tuple(control["ablations"]["irreps"][0])
            traced = replace(
                control.config, weight_decay=0, ablate_irreps=irreps, steps=control.summary["steps"]
            )
            yield follow_up(selection.NO_DECAY_TRACE, traced)


def summary(record: Record) -> dict[str, Any]:
    return {
        "predicted": sorted(selection.predict(record)),
        "winners": sorted(measures.winners(record)),
    }


SECTION = Section(
    "07_irrep_selection",
    "When are the irreps chosen, by what, and do they cause generalisation?",
    [
        BASELINE,
        NO_DECAY,
        *(
            Condition(
                selection.grid_cell(split, init), muon(split_seed=split), [init], control=True
            )
            for split, init in product(selection.GRID, repeat=2)
        ),
        *(
            Condition(name, config, [0], control=True)
            for name, config in zip(selection.REACH, REACH, strict=True)
        ),
    ],
    follow_ups=follow_ups,
    summary=summary,
)

if __name__ == "__main__":
    raise SystemExit(run_section(SECTION))
