"""How do memorising and grokking depend on the fraction of the table that is trained on?

Seven fractions from 15% to 50%, with three seeds each and ten of the baseline.
"""

from typing import Any

from conditions import BASELINE, DATA_40, DATA_50, THREE, study_a

from groklab import Record
from groklab.cli import run_section
from groklab.study import Condition, Section

DATA_15 = Condition("15% data", study_a(fraction=0.15, steps=10_000), THREE)
DATA_20 = Condition("20% data", study_a(fraction=0.2, steps=40_000), THREE)
DATA_25 = Condition("25% data", study_a(fraction=0.25), THREE)
DATA_35 = Condition("35% data", study_a(fraction=0.35), THREE)


def summary(record: Record) -> dict[str, Any]:
    return {"training_equations": record["data"]["train"]}


SECTION = Section(
    "02_data_fraction",
    "How do memorising and grokking depend on the fraction of the table that is trained on?",
    [DATA_15, DATA_20, DATA_25, BASELINE, DATA_35, DATA_40, DATA_50],
    summary=summary,
)

if __name__ == "__main__":
    raise SystemExit(run_section(SECTION))
