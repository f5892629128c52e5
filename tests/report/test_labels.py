from dataclasses import dataclass, fields, replace

import pytest

from groklab import RunConfig, Task
from groklab.report import labels
from groklab.report.labels import contrast, describe, phrase, shared

MUON = RunConfig(optimizer="muon")
SCALED = RunConfig(scale_irreps=("rho_7",), scale_factor=3, scale_step=350)
FAVOURED = RunConfig(favour_irreps=("rho_7",), favour_by="draws")


def test_a_sweep_over_width_has_distinct_legends():
    configs = [RunConfig(d_model=d, seed=seed) for d in (64, 256) for seed in range(2)]
    assert contrast(configs) == ["width 64", "width 64", "width 256", "width 256"]
    assert shared(configs) == "dihedral:48, 30% data, AdamW, lr 0.001, decay 1"


def test_a_title_names_what_is_no_default():
    assert describe(replace(SCALED, d_model=64, warmup=0, steps=999)) == (
        "dihedral:48, 30% data, width 64, AdamW, lr 0.001, decay 1, "
        "ρ_7 scaled, ×3, at step 350, warmup 0, seed 0"
    )
    assert describe(RunConfig(task="symmetric:3#name=S3")).startswith("S3, ")


def test_muons_decay_names_its_adamws_too():
    free = replace(MUON, weight_decay=0)
    assert "decay 0 (AdamW's 1)," in describe(free)
    assert phrase(replace(free, aux_decay=0), ["weight_decay"]) == "decay 0"
    assert contrast([free, replace(free, aux_decay=0)]) == ["decay 0 (AdamW's 1)", "decay 0"]
    both = [RunConfig(weight_decay=0), free]
    assert contrast(both) == ["AdamW, decay 0", "Muon, decay 0 (AdamW's 1)"]
    assert "decay" not in shared(both)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("base", [RunConfig(), MUON, SCALED, FAVOURED])
def test_every_number_and_switch_gets_words_of_its_own(base):
    tried = 0
    for name in {field.name for field in fields(base)} - set(labels.SEEDS):
        value = getattr(base, name)
        if not isinstance(value, int | float):
            continue
        other = not value if isinstance(value, bool) else 0.9 * value or 0.5
        try:
            changed = replace(base, **{name: value + 4 if type(value) is int else other})
        except ValueError:  # it has no effect on this base
            continue
        a, b = contrast([base, changed])
        assert a != b and "[" not in a + b, name
        assert (describe(base) == describe(changed)) == (name in labels.INCIDENTAL), name
        tried += 1
    assert tried > 15


def test_a_new_field_needs_no_phrase(monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Extended(RunConfig):
        drop_rate: float = 0.0

    monkeypatch.setattr(labels, "RunConfig", Extended)
    assert contrast([Extended(), Extended(drop_rate=0.25)]) == ["drop rate 0", "drop rate 0.25"]


def test_a_budget_is_named_only_to_tell_runs_apart():
    assert contrast([RunConfig(), RunConfig(steps=900)]) == ["steps 40,000", "steps 900"]
    assert contrast([RunConfig(), RunConfig(steps=900, lr=0.01)]) == ["lr 0.001", "lr 0.01"]


def test_two_tables_of_one_name_are_told_apart():
    tables = [[0, 1], [1, 0]], [[1, 0], [0, 1]]
    a, b = contrast([RunConfig(task=Task.from_table(table)) for table in tables])
    assert a != b and a.startswith("table:2 [")


def halving(step):
    return 0.5**step


def first_four(n_symbols, train):
    return lambda step, generator: range(4)


def test_a_plug_in_is_named_without_its_module_and_hash():
    config = RunConfig(schedule=halving, sampler=first_four, warmup=0)
    assert phrase(config, ["schedule", "sampler"]) == "halving, first_four"


def test_runs_that_differ_in_nothing_are_named_by_what_is_no_default():
    held = [RunConfig(fraction=0.1, edits=("analogies",), seed=s).resolved() for s in range(2)]
    assert contrast(held) == ["10% data, edits analogies(hold=False, rank=None)"] * 2
    assert contrast([RunConfig().resolved()]) == ["AdamW, lr 0.001, decay 1"]


def test_long_labels_leave_out_the_defaults():
    configs = [
        RunConfig(optimizer="muon", lr=0.02),
        RunConfig(d_model=64, warmup=0),
        RunConfig(loss="mse", init_scale=2),
    ]
    assert contrast(configs) == [
        "Muon, lr 0.02", "width 64, warmup 0", "init scale 2, loss mse",
    ]  # fmt: skip
