"""`groklab train` gives the runs that the same settings give in Python."""

import sys
from pathlib import Path

import numpy as np
from conftest import TINY, flags, tiny

import groklab
from groklab import presets

MINE = """
import torch

def sgd(groups, momentum):
    return torch.optim.SGD(groups, momentum=momentum)

def first_eight(n_symbols, train):
    return lambda step, generator: torch.arange(8)

def shrink(n_symbols, train, by):
    return lambda model, step: model.W_E.mul_(by)

def halved(step):
    return 0.5

def small(model, step):
    return model.W_E.square().sum()

def size(task, model, split):
    return {"size": task.n}
"""


def trained(cli, *args):
    status, output = cli("train", *args)
    assert status == 0, output
    return groklab.load_record(output.rpartition("Wrote ")[2].partition(" and ")[0])


def test_flags_override_a_preset_even_with_the_ordinary_default(cli):
    record = trained(cli, "--weight-decay", 1, *flags(), "--preset", "power2022")
    assert record.config == presets.power2022(**TINY, weight_decay=1.0)
    assert (record.config.optimizer, record.config.sampler) == ("adam", "epochs")
    assert "mod_add:113" in cli("train", "--preset=nanda2023", "--help")[1]


def test_favour_flags(cli):
    asked = {"favour_by": "draws", "favour_share": 0.2, "favour_until": 5}
    record = trained(cli, *flags(**asked), "--favour-irreps", "rho_1", "sign")
    assert record.sha256 == groklab.train(tiny(favour_irreps=("ρ_1", "sign"), **asked)).sha256


def test_a_branch_has_its_parents_settings_and_an_id_of_its_own(cli):
    whole = groklab.train(tiny(lr=0.01, steps=20))
    trained(cli, *flags(lr=0.01), "--out", "first")
    longer = trained(cli, "--start-from", "first", "--steps", 20)
    assert longer["curves"] == whole["curves"]
    assert Path("results/runs", longer.config.run_id).exists()
    assert longer.config.run_id != whole.config.run_id


def test_plug_ins_by_name_which_a_parent_run_never_imports(cli):
    Path("my_parts.py").write_text(MINE)
    parts = ["--optimizer", "my_parts:sgd(momentum=0.5)", "--probes", "my_parts:size"]
    record = trained(cli, *flags(), *parts, "--out", "first")
    assert record["curves"] == groklab.train(tiny(optimizer="momentum", momentum=0.5))["curves"]
    assert set(record.probe("size")[1]) == {10}

    del sys.modules["my_parts"]
    status, output = cli("train", "--start-from", "first", "--steps", 14)
    assert status == 2 and "module:name" in output and "my_parts" not in sys.modules
    assert trained(cli, "--start-from", "first", "--steps", 14, *parts).steps[-1] == 14


def test_a_sampler_edits_a_schedule_and_a_penalty_as_flags(cli):
    Path("my_roles.py").write_text(MINE)
    parts = {"sampler": "first_eight", "schedule": "halved", "penalty": "small"}
    parts = {role: f"my_roles:{name}" for role, name in parts.items()} | {"warmup": 0}
    edits = ("my_roles:shrink(by=0.9)", "my_roles:shrink(by=1.05)")
    record = trained(cli, *flags(**parts), "--edits", *edits)
    assert len(record.config.plugins) == 5
    assert record.sha256 == groklab.train(tiny(**parts, edits=edits)).sha256


def test_the_last_lines_give_the_final_accuracy_and_the_frequencies(cli):
    status, output = cli("train", *flags(task="mod_add:7", steps=20, lr=0.03), "--out", "run")
    record, lines = groklab.load_record("run"), " ".join(output.split())
    final = np.median(record.accuracy("test")[record.steps >= 16])
    assert status == 0 and f"{final:.1%} held out (median from step 16 on)" in lines
    # An irrep of a cyclic group has the same power as its conjugate, so pairs halve N_eff.
    assert f"frequencies {record.summary['n_eff'] / 2:.1f}" in lines
    assert "frequencies" not in cli("train", *flags())[1]
