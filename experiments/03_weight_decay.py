"""What does weight decay do: how much is needed, when, on which modules, and for how long?

Three seeds of each condition. The control replaces the softmax, whose rounding can stop learning
when nothing decays.
"""

from typing import Any

from conditions import BASELINE, DECAY_10, NO_DECAY, TENTH_DECAY, THREE, study_a

from groklab import Record
from groklab.cli import run_section
from groklab.report import measures
from groklab.study import Condition, Section

NO_DECAY_FP32 = Condition(
    "decay 0, fp32", study_a(weight_decay=0, precision="fp32", steps=10_000), THREE
)
STABLEMAX = Condition(
    "decay 0, StableMax",
    study_a(weight_decay=0, loss="stablemax", steps=40_000),
    THREE,
    control=True,
)
FROM_2000 = Condition("decay from 2000", study_a(decay_start=2000), THREE)
FROM_10000 = Condition("decay from 10000", study_a(decay_start=10_000), THREE)
UNTIL_8000 = Condition("decay until 8000", study_a(decay_stop=8000, stop_factor=None), THREE)
ON_ATTENTION, ON_MLP, ON_EMBEDDINGS = ONE_FAMILY = [
    Condition(f"decay on {family}", study_a(decay_families=(family,)), THREE)
    for family in ("attention", "mlp", "embeddings")
]
SPARES_1D = Condition("decay spares 1-D", study_a(decay_1d=False), THREE)


def summary(record: Record) -> dict[str, Any]:
    return {"final_norm": measures.final(record, "norm_total")}


SECTION = Section(
    "03_weight_decay",
    "How much weight decay is needed, when, on which modules, and for how long?",
    [
        NO_DECAY,
        NO_DECAY_FP32,
        STABLEMAX,
        TENTH_DECAY,
        BASELINE,
        DECAY_10,
        FROM_2000,
        FROM_10000,
        UNTIL_8000,
        *ONE_FAMILY,
        SPARES_1D,
    ],
    summary=summary,
)

if __name__ == "__main__":
    raise SystemExit(run_section(SECTION))
