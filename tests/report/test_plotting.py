"""`plot`: what is drawn where, and how it is labelled."""

import made_up
import pytest
from conftest import FORMAT_1
from matplotlib.figure import Figure

from groklab import InputError, RunConfig, plot, runs_frame, summary_frame


def run(steps=100, **more):
    return made_up.record(RunConfig(steps=steps, precision="fp32"), t_memorise=25, **more)


def test_it_draws_in_the_callers_axes():
    figure, records = Figure(), [run(t_grok=50), run()]
    panels = figure.subplots(1, 2)
    assert plot(records, "test_accuracy", "grokked", labels=["_a", "$b"], ax=panels) is figure
    curves = [line.get_ydata().tolist() for line in panels[0].lines if len(line.get_ydata())]
    assert curves == [record.accuracy("test").tolist() for record in records]
    legend = [text.get_text().strip() for text in panels[0].get_legend().texts]
    assert legend == ["_a (1 run)", r"\$b (1 run)"]
    with pytest.raises(InputError, match="2 axes for 1 quantities"):
        plot(records, "n_eff", ax=panels)


@pytest.mark.parametrize("steps", [12, 100, 300, 900, 1000, 10_000])
def test_the_step_axis_of_a_run_of_any_length_has_several_labels(steps):
    (axes,) = plot(run(steps), "test_accuracy").axes
    assert len([tick for tick in axes.get_xticks() if 0 <= tick <= steps]) >= 3


def test_an_unfinished_run_is_drawn_and_listed_as_such():
    folders = [FORMAT_1 / "unfinished", FORMAT_1 / "finished"]
    assert plot(folders[0]).axes[0].get_title("left").endswith("(unfinished)")
    (entry,) = plot(folders, labels="both").legends[0].texts
    assert entry.get_text() == "both (2 runs, 1 unfinished)"
    assert runs_frame(folders).status.tolist() == ["unfinished", "finished"]
    assert summary_frame(folders, "both").unfinished.tolist() == [1]


def test_an_ablation_is_drawn_for_the_chosen_irreps_and_a_single_step_as_a_point():
    traced = run(ablations={"irreps": [], "step": [0, 100], "restricted_loss": [[4, 5], [0.5, 6]]})
    last = run(ablations={"irreps": [], "step": [100], "restricted_loss": [[0.25, 6]]})
    _, line, point = plot([traced, last, run()], "restricted_loss").axes[0].lines
    assert line.get_xydata().tolist() == [[0, 4], [100, 0.5]]
    assert point.get_xydata().tolist() == [[100, 0.25]] and point.get_marker() == "o"


def test_a_long_label_stays_inside_the_figure():
    figure = plot([run()], labels=["a long label, " * 20])
    figure.draw_without_rendering()
    box = figure.legends[0].get_window_extent()
    assert box.x0 >= 0 and box.x1 <= figure.bbox.x1
