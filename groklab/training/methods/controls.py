"""Edits that do what `analogies` does with a subspace that is of no use."""

import numpy as np
from torch import Tensor

from groklab.algebra.discovery import discover
from groklab.algebra.spectrum import centred
from groklab.models import Model, symbol_matrix
from groklab.training.methods.analogies import Edit, Steer, no_edit


def shuffled_analogies(n_symbols: int, train: Tensor, hold: bool = False) -> Edit:
    """The subspace that `discover` finds, with its symbols shuffled."""
    found = discover(n_symbols, train.numpy())
    if not found.rank:
        return no_edit(train, found.agreement)
    order = np.random.default_rng(int(train.sum())).permutation(n_symbols)
    return Steer(found.x[order], found.y[order], found.answer[order], hold)


def own_directions(n_symbols: int, train: Tensor, rank: int = 12) -> Edit:
    """Hold the embedding and head to the embedding's own leading directions, found at each step."""

    def edit(model: Model, step: int) -> None:
        if (rows := symbol_matrix(model, "W_E", n_symbols)) is None:
            raise TypeError("the model has no W_E")
        basis = np.linalg.svd(centred(rows.double().numpy(force=True)), full_matrices=False).U
        leading = basis[:, :rank]
        Steer(leading, leading, leading, hold=True)(model, step)

    return edit
