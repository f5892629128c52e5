"""What `discover` can do alone, measured as runs so that it is stored and checked like the rest.

Such a run takes one step with the model `no_network`. Its result is what its probes log.
"""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from groklab.algebra.axioms import Table
from groklab.algebra.discovery import discover
from groklab.algebra.spectrum import Floats, irrep_spectrum
from groklab.algebra.tasks import Task, make_task
from groklab.models import Model
from groklab.training.data import Split

PURE = 0.9  # a subspace that is purer than this counts as whole irreps
WITHIN = 1.05  # the factor to which the least fraction is narrowed down


class NoNetwork(nn.Module):
    """It ignores x and y, and learns only how common each answer is."""

    def __init__(self, n_symbols: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(n_symbols))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return self.bias.expand(len(x), -1)


def discovery(task: Task, model: Model, split: Split) -> dict[str, float]:
    """What `discover` reports, and the share of held-out answers that `complete` gets right."""
    found = discover(task.n, split.train.numpy(force=True))
    x, y, answer = split.test.numpy(force=True)
    return {
        "found_agreement": found.agreement,
        "found_rank": found.rank,
        "found_tied": found.tied,
        "completed": np.mean(found.complete()[x, y] == answer),
    }


def least_fraction(task: Task, model: Model, split: Split) -> dict[str, float]:
    """The least fractions of a group's table at which every symbol is seen, and irreps are found.

    A smaller fraction is the first part of the training equations, as a run with it would have them.
    The second is found by bisection, and is NaN if all the training equations are too few.
    """
    return dict(_least_fractions(task.spec, split.train.numpy(force=True).tobytes()))


@lru_cache(maxsize=1)  # a probe is called before the step and after it
def _least_fractions(spec: str, equations: bytes) -> dict[str, float]:
    task, train = make_task(spec), np.frombuffer(equations, np.int64).reshape(3, -1)
    symbols, first_seen = np.unique(train.T, return_index=True)
    all_seen = first_seen.max() // 3 + 1 if len(symbols) == task.n else math.nan
    too_few, enough = float(task.n), float(train.shape[1])
    if not _finds_irreps(task, train):
        enough = math.nan
    while enough > WITHIN * too_few:
        middle = math.sqrt(too_few * enough)
        if _finds_irreps(task, train[:, : round(middle)]):
            enough = middle
        else:
            too_few = middle
    return {"all_seen_fraction": all_seen / task.n**2, "least_fraction": enough / task.n**2}


def _finds_irreps(task: Task, train: Table) -> bool:
    found = discover(task.n, train)
    return found.rank > 0 and purity(task, found.answer) > PURE


def purity(task: Task, basis: Floats) -> float:
    """1 if an orthonormal basis spans whole irreps, and about rank / n for a random one.

    It is how full an irrep is, averaged over the irreps by their share of the basis.
    """
    spectrum = irrep_spectrum(task, basis)
    fullness = spectrum.power * basis.shape[1] / spectrum.dims**2
    return float(spectrum.power @ fullness)
