"""Does grokking need attention, or does a Gated DeltaNet layer do as well?

Three seeds of each hybrid and one of pure GDN at the baseline's settings. The controls give
pure GDN easier settings and both kinds of key, three seeds each, beside attention. A seed
that groks before its embedding has collapsed is repeated for longer.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from recipes import BASELINE, DATA_40, DATA_50, MUON, STABILITY, THREE, study_a

from analysis import measures
from analysis.controls import KEY_NORMS, gdn_name, long_name, stopped_flat
from groklab import Record
from groklab.cli import run_section
from groklab.study import Condition, Runs, Section

ATTENTION = {"Muon": MUON, "40% data": DATA_40, "50% data": DATA_50}
PURE_GDN: dict[str, Any] = {"layers": ("gdn", "gdn"), "steps": 10_000, "stop_factor": 1.5}


def follow_ups(runs: Runs) -> Iterator[Condition]:
    for name, seeds in stopped_flat(runs).items():
        config = replace(runs.slots[name][0].condition.config, steps=20_000, stop_factor=6)
        yield Condition(long_name(name), config, seeds, control=True, follows=name)


def summary(record: Record) -> dict[str, Any]:
    return {"final_head_n_eff": measures.final(record, "head_n_eff")}


SECTION = Section(
    "05_gdn_hybrid",
    "Does grokking need attention, or does a Gated DeltaNet layer do as well?",
    [
        BASELINE,
        Condition("attention, GDN", study_a(layers=("attention", "gdn")), THREE),
        Condition("GDN, attention", study_a(layers=("gdn", "attention")), THREE),
        Condition("GDN, GDN", study_a(layers=("gdn", "gdn"))),
        *ATTENTION.values(),
        *(
            Condition(
                gdn_name(setting, key_norm),
                replace(ATTENTION[setting].config, **PURE_GDN, key_norm=key_norm),
                THREE,
                first=STABILITY if key_norm == "rms" else {},
                control=True,
            )
            for setting in ATTENTION
            for key_norm in KEY_NORMS
        ),
    ],
    follow_ups=follow_ups,
    summary=summary,
)

if __name__ == "__main__":
    raise SystemExit(run_section(SECTION))
