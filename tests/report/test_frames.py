import numpy as np
import pytest
from conftest import tiny

from groklab import InputError, Record, train
from groklab.report.frames import curves_frame, runs_frame, summary_frame


@pytest.fixture(scope="module")
def records():
    stops_early = tiny(threshold=0.01, stop_margin=2, layers=("gdn",))
    return [train(config) for config in (tiny(task="mod_div:7"), stops_early)]


def test_a_row_a_run(records):
    frame = runs_frame(iter(records))
    assert frame.run_id.tolist() == [record.config.run_id for record in records]
    assert frame.task.tolist() == ["mod_div:7", "dihedral:5"]
    assert frame.grokked.tolist() == [False, True]
    assert frame.steps.tolist() == [12, 12]
    assert frame.batch.tolist() == [25 // 2, 60 // 2]  # half of the training equations
    assert frame.last_step.tolist() == [12, records[1].steps[-1]] != [12, 12]
    assert np.isinf(frame.t_grok[0]) and np.isnan(frame.n_eff[0])
    assert frame.test_accuracy[0] == pytest.approx(records[0].accuracy("test")[-1], abs=1e-6)
    for column in frame:
        assert frame.groupby(column, dropna=False).size().sum() == 2


def test_extra_columns(records):
    frame = runs_frame(records, condition=["a", "b"], study="mine", n=lambda r: r.task.n)
    assert frame.iloc[:, :3].to_numpy().tolist() == [["a", "mine", 7], ["b", "mine", 10]]
    with pytest.raises(InputError, match="1 values for 2 runs"):
        runs_frame(records, condition=["a"])
    with pytest.raises(InputError, match="'lr'"):
        runs_frame(records, lr=[1, 2])


def test_no_runs():
    assert runs_frame([], condition=[]).empty and summary_frame([]).empty and curves_frame([]).empty


def test_a_summary_has_a_row_a_label_and_counts_the_runs_that_never_grok(records):
    never, groks = records
    six = [never, groks, groks, never, never, groks]
    distinct = [Record(record.content | {"number": i}) for i, record in enumerate(six)]
    summary = summary_frame(distinct, ["a", "a", "a", "b", "b", "b"])
    assert summary.grokked.tolist() == [2, 1] and summary.seeds.tolist() == [3, 3]
    assert summary.t_grok.tolist() == [groks.summary["t_grok"], np.inf]
    with pytest.raises(InputError, match="1 labels for 2 runs"):
        summary_frame(records, ["a"])


def test_the_curves_of_many_runs_are_one_long_frame(records):
    curves = curves_frame(records, ["a", "b"])
    for label, record in zip("ab", records, strict=True):
        rows = curves[curves.label == label]
        assert rows.step.tolist() == record.steps.tolist()
        assert rows.test_accuracy.tolist() == record.accuracy("test").tolist()
        assert set(rows.run_id) == {record.config.run_id}


def test_a_run_that_is_given_twice_counts_once_under_each_label(records):
    twice = [*records, records[0]]
    assert summary_frame(twice, "all").equals(summary_frame(records, "all"))
    assert curves_frame(twice).equals(curves_frame(records))
    assert summary_frame(twice, ["a", "a", "b"]).seeds.tolist() == [2, 1]
