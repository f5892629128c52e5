import json
import os
import re
import sys
import warnings

import numpy as np
import pytest
import torch
from conftest import TINY, records_in, shell, tiny

import groklab
from groklab import InputError
from groklab.execute.workers import LocalWorkers

AXES = {"d_model": [8, 16], "seed": range(2)}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """Four runs, of which the last fails at first, since its folder holds a damaged checkpoint."""
    out = tmp_path_factory.mktemp("sweep")
    damaged = out / "runs" / tiny(d_model=16, seed=1).run_id / "checkpoint.safetensors"
    damaged.parent.mkdir(parents=True)
    damaged.write_text("damaged")
    with pytest.warns(UserWarning, match="1 of 4 runs failed:\n  width 16, seed 1"):
        partial = groklab.sweep(tiny(), out, jobs=2, **AXES)
    damaged.unlink()
    groklab.train(tiny(d_model=16, seed=1), damaged.parent)
    return out, partial


@pytest.fixture
def runs(swept, monkeypatch):
    """The same sweep again, which must train nothing."""
    monkeypatch.delattr(LocalWorkers, "submit")
    return groklab.sweep(tiny(), swept[0], **AXES)


def test_a_failed_run_loses_no_other(swept):
    _, partial = swept
    assert len(partial) == len(partial.to_frame()) == 3
    assert list(partial.failed) == ["width 16, seed 1"]


def test_a_sweeps_runs_are_those_of_train(runs, tmp_path):
    groklab.train(tiny(seed=1), tmp_path)
    assert (runs.folders[1] / "record.json").read_bytes() == (tmp_path / "record.json").read_bytes()
    assert runs.to_frame()[["label", "d_model", "seed"]].to_numpy().tolist() == [
        [f"width {d}", d, seed] for d in (8, 16) for seed in (0, 1)
    ]


def test_other_ways_to_name_the_same_runs(runs, swept):
    out, before = swept[0], records_in(swept[0])
    bases = [tiny(precision="auto", d_model=d) for d in (8, 16)]
    assert list(groklab.sweep(bases, str(out), seed=np.arange(2), task="dihedral:5")) == list(runs)
    with (
        pytest.warns(UserWarning, match="seed has no effect"),
        pytest.warns(UserWarning, match="3 points are 1 different"),
    ):
        assert len(groklab.sweep(tiny(split_seed=0, init_seed=0), out, seed=range(3))) == 1
    assert records_in(out) == before


@pytest.mark.parametrize(
    ("axes", "cause"),
    [
        ({"width": [8]}, "are not: width"),
        ({"lr": []}, "no values"),
        ({"lr": [0.1, -1]}, "lr must be"),
        ({"jobs": 0}, "jobs"),
        ({"jobs": 2, "scheduler": "tcp://127.0.0.1:1"}, "no effect with a scheduler"),
        ({"device": ["cpu", "cuda"]}, "one device"),
    ],
)
def test_a_bad_sweep_writes_nothing(tmp_path, axes, cause):
    with pytest.raises(InputError, match=cause):
        groklab.sweep(tiny(), tmp_path / "out", **axes)
    assert not (tmp_path / "out").exists()


def test_a_workers_warning_reaches_the_caller_even_from_a_run_that_fails(tmp_path):
    def probe(_task, model, _split):
        warnings.warn(f"width {model.W_E.shape[1]}", stacklevel=1)
        return {"share": 1 / (model.W_E.shape[1] - 8)}

    with pytest.warns(UserWarning) as caught:
        runs = groklab.sweep(tiny(probes=(probe,)), tmp_path, jobs=1, d_model=[8, 16])
    said = [str(warning.message) for warning in caught]
    assert {"width 8, seed 0: width 8", "width 16, seed 0: width 16"} <= set(said)
    assert len(runs) == 1 and "ZeroDivisionError" in runs.failed["width 8, seed 0"]
    assert {warning.filename for warning in caught} == {__file__}


def test_a_stored_run_that_train_refuses_is_not_served(tmp_path, monkeypatch):
    def schedule(_step):
        return float(os.environ["RATE"])

    monkeypatch.setenv("RATE", "1")
    config = tiny(schedule=schedule, warmup=0)
    stored = groklab.train(config, folder := tmp_path / "runs" / config.run_id)
    assert groklab.sweep(config, tmp_path)[0].sha256 == stored.sha256
    monkeypatch.setenv("RATE", "0.5")
    with pytest.raises(InputError) as refusal:
        groklab.train(config, folder)
    with pytest.raises(InputError, match=re.escape(str(refusal.value))):
        groklab.sweep(config, tmp_path)


def test_a_script_with_no_main_guard_runs_once(tmp_path):
    (tmp_path / "mine.py").write_text(
        f"import groklab\nprint('started')\nconfig = groklab.RunConfig(**{TINY})\n"
        "print(groklab.sweep(config, 'out', jobs=1))"
    )
    output = shell(sys.executable, "mine.py", cwd=tmp_path)
    assert output.count("started") == 1 and "1 finished, 0 failed" in output


def test_a_sweep_is_read_back_from_its_folders(runs, swept):
    frame = groklab.runs_frame((swept[0] / "runs").iterdir())
    assert sorted(frame.run_id) == sorted(runs.to_frame().run_id)
    assert groklab.plot(str(runs.folders[1])).axes[0].get_title("left").endswith("seed 1")
    with pytest.raises(InputError, match="not a RunConfig"):
        groklab.plot([tiny()])


def test_a_sweeps_plot(runs, tmp_path):
    figure = runs.plot("test_accuracy", "norm_total", path=tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    names = [text.get_text() for text in figure.legends[0].get_texts()]
    assert names == ["width 8 (2 runs)", "width 16 (2 runs)"]
    drawn = [line for line in figure.axes[0].lines if len(line.get_xdata())]
    colours = [handle.get_color() for handle in figure.legends[0].legend_handles for _ in range(2)]
    for line, record, colour in zip(drawn, runs, colours, strict=True):
        assert line.get_color() == colour and (line.get_ydata() == record.accuracy("test")).all()
    with pytest.raises(InputError, match=r"'loss'; there are: .*test_loss"):
        runs.plot("loss")
    with pytest.raises(InputError, match="png"):
        runs.plot(path=tmp_path / "a")


def test_plots_of_a_run_whose_name_is_no_mathtext():
    record = groklab.train(tiny(task=r"mod_div:7#name=$\oops$"))
    for figure in (
        groklab.plot(record),
        groklab.plot(record, "train_loss"),
        groklab.plot([record]),
    ):
        assert figure._repr_png_().startswith(b"\x89PNG")


def test_a_sweep_of_branches(runs, tmp_path, monkeypatch):
    monkeypatch.undo()  # these runs are trained

    def sgd(groups):
        return torch.optim.SGD(groups)

    axes = {"optimizer": ["adamw", sgd]}
    same, other = branches = groklab.sweep(
        tiny(steps=20), tmp_path, jobs=1, start_from=runs.folders[0], **axes
    )
    assert same["curves"] == groklab.train(tiny(steps=20))["curves"]
    equal = other.loss("test") == same.loss("test")
    assert equal[same.steps <= 12].all() and not equal[-1]
    assert branches.labels == ["AdamW", "sgd"]
    assert "branched at step 12" in branches.plot().get_suptitle()
    assert groklab.train(other.config, start_from=runs.folders[0]).sha256 == other.sha256


IN_A_POOL = """
import _multiprocessing, multiprocessing, groklab

def no_shared_memory(*_):
    raise FileNotFoundError("/dev/shm")

def job(out):
    _multiprocessing.SemLock = no_shared_memory
    return len(groklab.sweep(groklab.RunConfig(**{config}), out, jobs=1))

if __name__ == "__main__":
    with multiprocessing.Pool(1) as pool:
        print("finished", pool.map(job, ["out"]))
"""


def test_a_sweep_needs_no_semaphore_and_runs_inside_a_pools_worker(tmp_path):
    (tmp_path / "pool.py").write_text(IN_A_POOL.format(config=TINY))
    assert "finished [1]" in shell(sys.executable, "pool.py", cwd=tmp_path)


def test_progress_hears_each_evaluation_of_each_run(tmp_path):
    heard, alone = {}, []

    def note(config, at):
        heard.setdefault(config.seed, []).append(at)

    groklab.sweep(tiny(), tmp_path, jobs=1, progress=note, seed=[0, 1])
    groklab.train(tiny(seed=1), progress=alone.append)
    assert heard[1] == alone and heard[0] != alone
    assert [at.step for at in heard[0]] == list(range(0, 13, 2))


def test_a_frame_has_the_seconds_and_the_machine(runs):
    frame, provenance = (
        runs.to_frame(),
        json.loads((runs.folders[2] / "provenance.json").read_text()),
    )
    assert frame.cpu_seconds[2] == provenance["cpu_seconds"]
    assert frame.machine[2].startswith(provenance["cpu"])
