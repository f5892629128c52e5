"""The small network, against its formula."""

import pytest
import torch
from torch.nn import functional

from groklab import InputError, presets, train
from groklab.training.methods.small_network import SmallNetwork

X, Y = torch.tensor([0, 3, 3]), torch.tensor([4, 1, 3])


def test_it_is_a_trilinear_form_of_three_rows_of_one_length():
    model = SmallNetwork(5, width=4, hidden=7).eval()
    rows = 2 * functional.normalize(model.W_E)
    form = torch.einsum("ih,jh,hk->ijk", model.W_x, model.W_y, model.W_out)
    table = torch.einsum("xi,yj,zk,ijk->xyz", rows, rows, rows, form)
    assert torch.allclose(model(X, Y), table[X, Y], atol=1e-5)


def test_without_its_traits_it_is_an_mlp():
    model = SmallNetwork(5, noise=0, product=False, tied=False, unit=False)
    hidden = torch.cat([model.W_E[X], model.W_E[Y]], dim=1) @ torch.cat([model.W_x, model.W_y])
    assert torch.allclose(model(X, Y), hidden.relu() @ model.W_out @ model.W_U.T, atol=1e-5)


def test_its_noise_is_drawn_for_each_equation_and_only_in_training():
    model, same = SmallNetwork(5), torch.zeros(2, dtype=torch.int64)
    assert not torch.allclose(*model(same, same))
    assert torch.allclose(*model.eval()(same, same), atol=1e-6)


def test_the_preset_groks_from_a_tenth():
    record = train(presets.small_network(seed=1, stop_factor=1, stop_margin=0, steps=600))
    assert record["data"]["train"] == 922 and record.summary["t_grok"]


def test_a_size_of_zero_is_refused():
    with pytest.raises(InputError, match="at least 1"):
        train(presets.small_network(model="small_network(width=0)"))
