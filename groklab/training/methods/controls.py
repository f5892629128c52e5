"""Edits that do what `analogies` does with a subspace that is of no use."""

import numpy as np
import torch
from torch import Tensor

from groklab.algebra.discovery import discover
from groklab.models import Model, symbol_matrix
from groklab.training.methods.analogies import Edit, Steer, no_edit, span, with_note


def shuffled_analogies(n_symbols: int, train: Tensor, hold: bool = False) -> Edit:
    """The subspace that `discover` finds, with its symbols shuffled."""
    found = discover(n_symbols, train.numpy())
    if not found.rank:
        return no_edit(found)
    order = np.random.default_rng(int(train.sum())).permutation(n_symbols)
    x, y, answer = (span(basis[order]) for basis in (found.x, found.y, found.answer))
    return with_note(Steer(x, y, answer, hold), found)


def own_directions(n_symbols: int, train: Tensor, rank: int = 12) -> Edit:
    """Hold the embedding and head to the embedding's own leading directions, found at each step."""

    def edit(model: Model, step: int) -> None:
        if (rows := symbol_matrix(model, "W_E", n_symbols)) is None:
            raise TypeError("the model has no W_E")
        centred = rows.cpu().double() - rows.cpu().double().mean(dim=0)
        leading = torch.linalg.eigh(centred @ centred.T).eigenvectors[:, -rank:].numpy()
        Steer(leading, leading, leading, hold=True)(model, step)

    return edit
