"""The direction of imports, and the names that released programs use."""

import re
import sys
from pathlib import Path

import pytest
from conftest import ROOT, shell

import groklab

FLAGS = {
    "quick": "out precision device",
    "all": "results seeds only budget smoke jobs scheduler dry-run precision device snapshots "
    "no-snapshots publish",
    "paper": "results",
    "check": "results explain json",
    "train": "out task fraction seed split-seed init-seed split-rng model layers d-model n-heads "
    "d-mlp key-norm optimizer lr betas momentum muon-scope aux-lr aux-decay warmup schedule "
    "weight-decay decay-start decay-stop decay-families decay-1d no-decay-1d batch-size sampler "
    "steps stop-factor stop-margin threshold eval-every probe-every dense-until trace-ablations "
    "ablate-irreps scale-irreps scale-factor scale-step precision device",
}


def test_imports_point_one_way():
    output = shell(Path(sys.executable).with_name("lint-imports"), "--no-cache", cwd=ROOT)
    assert "2 kept, 0 broken" in output


def test_reading_the_published_runs_needs_no_pytorch(tmp_path):
    code = "import sys, groklab, groklab.cli as c; groklab.published().to_frame()\n"
    code += "print(c.main(['check']), 'torch' in sys.modules)"
    # After a change to the training code, `check` retrains until `groklab paper` has noted it.
    assert "\n0 False" in shell(sys.executable, "-c", code, cwd=tmp_path), "run `groklab paper`"


@pytest.mark.parametrize("command", FLAGS)
def test_released_flags_are_offered(cli, command):
    status, output = cli(command, "--help")
    assert status == 0 and set(FLAGS[command].split()) <= set(re.findall(r"--([\w-]+)", output))


def test_the_documented_calls_give_what_the_manual_says(tmp_path):
    task = groklab.Task.from_table(groklab.make_task("dihedral:3").table)
    config = groklab.RunConfig(task=task, fraction=0.5, d_model=8, d_mlp=8, steps=2)
    record = groklab.train(config, out=tmp_path)
    assert groklab.load_record(folder=tmp_path).summary == record.summary
    model = groklab.load_snapshot(path=groklab.list_snapshots(folder=tmp_path)[2])
    split, spectrum = groklab.make_split(config), groklab.irrep_spectrum(task, model.W_E)
    assert spectrum.power == pytest.approx(record.spectrum(step=2).power, abs=1e-4)
    assert spectrum.n_eff == pytest.approx(record.probe(name="n_eff")[1][-1], abs=1e-2)
    assert len(spectrum.dims) == len(spectrum.labels) > len(spectrum.leading)
    score = groklab.evaluate(model, split.test)
    assert score.accuracy == score.correct / score.total == record.accuracy(side="test")[-1]
    assert groklab.probe(task, model, split)["norm_total"] == pytest.approx(
        record.probe("norm_total")[1][-1], rel=1e-3
    )
    group, label = groklab.group_of(task), spectrum.labels[-1]
    assert group.characters.shape[0] == 3 and group.distinguished([label]) == 6
    assert group.projector([label]).trace() == pytest.approx(4)

    def share(edited):
        return groklab.irrep_spectrum(task, edited.W_E).power[-1]

    assert share(groklab.keep_irreps(task, model, labels=[label])) == pytest.approx(1)
    assert share(groklab.drop_irreps(task, model, labels=[label])) == pytest.approx(0, abs=1e-6)
    groklab.scale_irreps(task, model, labels=[label], factor=2)
    assert share(model) > spectrum.power[-1]
