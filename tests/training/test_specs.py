"""Every public function that takes a task takes its spec too."""

import pytest
from conftest import tiny

import groklab
from groklab.models import build_model


def scaled(task, model):
    groklab.scale_irreps(task, model, ["rho_1"], 2)
    return model


CALLS = {
    "group_of": lambda task, _: groklab.group_of(task).characters.tolist(),
    "irrep_spectrum": lambda task, model: groklab.irrep_spectrum(task, model.W_E).power.tolist(),
    "split_spectrum": lambda task, _: (
        groklab.split_spectrum(task, groklab.make_split(tiny())).n_eff
    ),
    "probe": lambda task, model: groklab.probe(task, model, groklab.make_split(tiny())),
    "keep_irreps": lambda task, model: groklab.keep_irreps(task, model, ["rho_1"]).W_E.tolist(),
    "drop_irreps": lambda task, model: groklab.drop_irreps(task, model, ["rho_1"]).W_E.tolist(),
    "scale_irreps": lambda task, model: scaled(task, model).W_E.tolist(),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_spec_gives_what_its_task_gives_and_anything_else_is_refused(name):
    def call(task):
        return CALLS[name](task, build_model(tiny(), 10))

    task = groklab.make_task(tiny().task)
    assert call(task.spec) == call(task)
    with pytest.raises(groklab.InputError, match=r"not a ndarray.*from_table"):
        call(task.table)


def test_the_group_of_a_file_follows_the_file(tmp_path):
    for text, order in (("0,1\n1,0", 2), ("0,1,2\n1,2,0\n2,0,1", 3)):
        (tmp_path / "table.csv").write_text(text)
        assert groklab.group_of(f"csv:{tmp_path / 'table.csv'}").order == order
