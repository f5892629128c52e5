import json
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from conftest import ROOT, flags, records_in, shell, tiny

from groklab import catalog, train
from groklab.cli import run_study
from groklab.commands import sections, single
from groklab.study import Condition, Headline, ResultSet, Section, Settings, Study

NO_CUDA = pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA is present")


def test_train_writes_its_files_in_an_awkward_folder(cli):
    status, output = cli("train", *flags(), "--layers", "gdn", "--out", "mes résultats/50% & $x")
    assert status == 0 and "not within 12 steps" in output and "\r" not in output
    names = {path.name for path in Path("mes résultats/50% & $x").iterdir()}
    assert names - {".lock"} == {"record.json", "provenance.json", "curves.png", "snapshots"}


def test_train_says_why_there_is_no_spectrum(cli):
    status, output = cli("train", *flags(task="mod_div:7"))
    assert status == 0 and "not a group: 0·0 is undefined" in output


def test_publishing_continues_the_published_set_in_its_precision(cli):
    status, output = cli("all", "--publish", "--dry-run", "--only", "baseline")
    assert status == 0 and "0 of 10 runs are left" in output


def test_quick_prints_its_numbers_beside_the_reported_ones(cli, monkeypatch):
    headline = catalog.shipped().headline._replace(condition=Condition("tiny", tiny()))
    study = replace(catalog.shipped(), headline=headline)
    monkeypatch.setattr(catalog, "shipped", lambda: study)
    status, output = cli("quick")
    assert status == 0 and Path("results/quick/curves.png").exists()
    assert all(text in output for text in ("t_memorise", "5,750", "17.7", "N_eff", "ρ_21, ρ_22"))
    assert "Already finished" in cli("quick")[1]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("train --task klein:4", "unknown task"),
        ("train --task cyclic:-3", "unknown task"),
        ("train --optimizer lion", "lion"),
        ("train --task mod_div:96", "composite"),
        ("train --fraction 0.00001", "no training"),
        ("train --fraction 0.99999", "no held-out"),
        ("train --fraction 1e308", "no held-out"),
        ("train --lr nan", "finite"),
        ("train --weight-decay inf", "finite"),
        ("train --steps -5", "not negative"),
        ("train --eval-every 0", "above 0"),
        ("train --n-heads 5", "multiple"),
        (["train", "--task", "table:0 1;1"], "ragged"),
        ("train --task csv:missing.csv", "cannot read"),
        ("train --task symmetric:7", "limit is 2048"),
        ("train --task symmetric:99999999999", "limit is 2048"),
        ("train --task dihedral:99999999999", "limit is 2048"),
        ("train --preset nanda", "nanda2023"),
        ("train --start-from nowhere", "record.json is missing. There is no such folder"),
        ("train --optimizer nowhere:Lion", "cannot import nowhere:Lion"),
        ("train --key-norm l2", "no effect"),
        ("train --scale-irreps rho_24 --scale-factor 2", "unknown irrep"),
        pytest.param("train --device cuda", "no CUDA device", marks=NO_CUDA),
        pytest.param("all --device cuda --precision fp32", "no CUDA device", marks=NO_CUDA),
        ("all --jobs 0", "at least 1"),
        ("all --budget 0", "above 0"),
        ("all --budget nan", "above 0"),
        ("all --budget 5 --only A3", "--budget and --only do not go together"),
        ("all --only basline", "Did you mean 'baseline'"),
        ("all --publish --smoke", "--publish"),
        (["all", "--results", catalog.PUBLISHED], "published"),
        (["train", "--out", catalog.PUBLISHED / "runs" / "x"], "published"),
        (["quick", "--out", catalog.PUBLISHED], "published"),
        ("paper --results nowhere", "set.json is missing"),
        ("check --results nowhere", "set.json is missing"),
    ],
)
def test_wrong_input_exits_2_with_its_cause_and_writes_nothing(cli, args, cause):
    status, output = cli(*args.split() if isinstance(args, str) else args)
    assert status == 2 and cause in " ".join(output.split()) and "Traceback" not in output
    assert "dummy" not in output and not list(Path().iterdir())


def test_dry_run_lists_a_shared_run_once_and_writes_nothing(cli):
    status, output = cli("all", "--dry-run", "--seeds", 1, "--precision", "bf16")
    assert (
        status == 0 and output.count("baseline, seed 0 ") == 1 and "baseline, seed 1 " not in output
    )
    assert "on this machine" in output and not list(Path().iterdir())


def test_a_section_runs_alone_from_another_folder_and_skips_finished_runs(tmp_path):
    command = [
        sys.executable,
        ROOT / "experiments/02_data_fraction.py",
        "--smoke",
        "--seeds",
        1,
        "--jobs",
        1,
        "--results",
        "à moi",
    ]
    shell(*command, "--no-snapshots", cwd=tmp_path)
    conditions = catalog.published().names["02_data_fraction"]
    assert len(records_in(tmp_path / "à moi")) == len(conditions)
    assert not list(tmp_path.rglob("*.safetensors"))
    assert '"smoke": true' in (tmp_path / "à moi/02_data_fraction.json").read_text()
    times = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("record.json")}
    shell(*command, cwd=tmp_path)
    assert times == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("record.json")}
    command.remove("--smoke")
    assert "Choose another folder" in shell(*command, cwd=tmp_path, expect=2)


def test_publishing_includes_the_runs_that_its_results_call_for(tmp_path):
    def follow_ups(runs):
        if runs.finished("first"):
            yield Condition("second", tiny(lr=0.01), [0], follows="first")

    section = Section(
        "tiny", "Is it all there?", [Condition("first", tiny(), [0])], None, follow_ups
    )
    study = Study(tmp_path, [section])
    ResultSet.create(study.published_folder, Settings("fp32"))
    assert sections.train_sections(study, [section], sections.Options(publish=True, jobs=1)) == 0
    assert [record.config.lr for record in study.published()["second"]] == [0.01]


def test_names_that_start_with_a_dash_survive_the_printed_command(tmp_path, capsys, monkeypatch):
    conditions = [
        Condition(name, tiny(lr=lr), [0]) for name, lr in (("-a", 1), ("-b", 2), ("c", 3))
    ]
    study = Study(tmp_path, [Section("tiny", "?", conditions)])
    ResultSet.create(study.published_folder, Settings("fp32"))
    monkeypatch.chdir(tmp_path)
    assert run_study(study, ["check", "--explain=-a", "--json"]) == 0
    _, *command = shlex.split(json.loads(capsys.readouterr().out)["command"])
    assert run_study(study, [*command, "--only=-b", "--dry-run"]) == 0
    output = capsys.readouterr().out
    assert "-a, seed 0" in output and "-b, seed 0" in output and "2 of 2 runs" in output


@pytest.mark.parametrize("command", ["quick", "all"])
@pytest.mark.parametrize(
    ("folder", "published", "expected"),
    [(None, None, "fp32"), (None, "bf16", "bf16"), ("fp32", "bf16", "fp32")],
)
def test_auto_takes_the_folders_precision_and_then_the_published(
    tmp_path, command, folder, published, expected
):
    condition, out = Condition("a", tiny(precision="auto"), [0]), tmp_path / "out"
    section = Section("s", "?", [condition])
    study = Study(tmp_path, [section], headline=Headline(condition, {}))
    for path, precision in ((out, folder), (study.published_folder, published)):
        if precision:
            ResultSet.create(path, Settings(precision))
    train(config := tiny(precision=expected), out / "runs" / config.run_id)
    if command == "quick":
        single.quick(study, out)
    else:
        sections.train_sections(study, [section], sections.Options(out, jobs=1))
    assert list(records_in(out)) == [config.run_id]
