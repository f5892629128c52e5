"""Finding a table's irreps from some of its equations, with no knowledge of any group.

This module decides what to search for, and whether anything was found; `search` does the
searching. docs/analogies.md has the formulas and the limits.
"""

import math
import numbers
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from groklab.algebra.analogies import ANSWER, X, agreement, analogies_between, find_analogies
from groklab.algebra.axioms import UNDEFINED, Table, check_size
from groklab.algebra.completion import complete, complete_by_chains
from groklab.algebra.search import Graph, Search, scaled
from groklab.algebra.spectrum import Floats
from groklab.errors import InputError

# The rank of each try. A small one is best: a network that is held to more has room to memorise.
RANKS = (12, 12, 12, 12, 12, 18, 18, 27, 27, 40, 60)
ALIKE = 0.75  # the tries end when no two answers are more similar than this
KEPT_ASIDE = 0.1  # the share of the equations on which a fit is judged
LEAST_AGREEMENT = 0.25  # below this, nothing was found
CLEAR_AGREEMENT = 0.9  # a tied fit above this makes a free one needless
AS_GOOD = 0.9  # a later try counts if it has this share of the first one's agreement
CLEAR_ACCURACY = 0.99  # if the similarities complete less than this, chains are tried as well
JUDGED_ROWS = 200  # of a larger table, so many rows are completed to measure the accuracy


@dataclass(frozen=True, eq=False)
class Discovery:
    """What `discover` found. If it found nothing, `rank` is 0 and the bases have no columns."""

    x: Floats = field(repr=False)
    """An orthonormal basis, [n_symbols, rank], of functions of the first operand."""
    y: Floats = field(repr=False)
    answer: Floats = field(repr=False)
    tied: bool
    """Whether one basis serves all three roles."""
    agreement: float
    """From 0 to 1: how well a fit to nine tenths of the equations held on the other tenth."""
    train: Table = field(repr=False)
    _aside: NDArray[np.bool_] = field(repr=False)  # which of `train` are that tenth
    _fit: list[Floats] = field(repr=False)  # the three bases, before they saw it

    @property
    def rank(self) -> int:
        return self.answer.shape[1]

    @property
    def accuracy(self) -> float:
        """The share of the kept-aside tenth that completing gets right from the other equations.

        It tells whether to trust `complete`, which `agreement` does not. 0 if nothing was found.
        """
        return max(self._accuracies)

    def complete(self) -> Table:
        """A guess at the whole table, [n_symbols, n_symbols], with -1 where there is no clue."""
        table = complete(self.train, *map(scaled, (self.x, self.y, self.answer)))
        by_similarity, with_chains = self._accuracies
        return _with_chains(table, self.train) if with_chains > by_similarity else table

    @cached_property
    def _accuracies(self) -> tuple[float, float]:
        """By the similarities alone, and with chains where those give an answer."""
        if not self.rank:
            return 0.0, 0.0
        known, aside = self.train[:, ~self._aside], self.train[:, self._aside]
        rows = np.random.default_rng(0).permutation(np.unique(aside[X]))[:JUDGED_ROWS]
        x, y, answer = aside[:, np.isin(aside[X], rows)]

        def right(table: Table) -> float:
            return float(np.mean(table[x, y] == answer))

        def completed(bases: list[Floats]) -> Table:
            x_rows, y_rows, z_rows = map(scaled, bases)
            return complete(known, x_rows, y_rows, z_rows, only=rows)

        # The last bases have seen that tenth, but they can still be worse than the earlier fit.
        table = min(completed(self._fit), completed([self.x, self.y, self.answer]), key=right)
        if right(table) > CLEAR_ACCURACY:
            return right(table), 0.0
        return right(table), right(_with_chains(table, known))


def _with_chains(table: Table, train: Table) -> Table:
    chained = complete_by_chains(len(table), train, _most_analogies(len(table)))
    return np.where(chained == UNDEFINED, table, chained)


def _most_analogies(n_symbols: int) -> int:
    """A dense table has far more analogies than it needs."""
    return min(10 * n_symbols**2, 2_000_000)


def discover(n_symbols: int, train: Any, rank: int | None = None, seed: int = 0) -> Discovery:
    """Find the functions of the symbols that respect the analogies among some equations.

    Args:
        n_symbols: The symbols are 0 to n_symbols - 1.
        train: An array or tensor [3, N] of x, y and the answer.
        rank: The least number of directions to find. More come back if that many would cut an
            irrep. By default there are 12, or more if those cannot tell all answers apart.
        seed: Decides, with the equations, which of the irreps are found.

    Example:
        >>> config = groklab.RunConfig(fraction=0.1)
        >>> found = groklab.discover(96, groklab.make_split(config).train)
        >>> (found.complete() == groklab.make_task(config.task).table).mean()
        1.0
    """
    train = _checked(n_symbols, train, rank, seed)
    rng = np.random.default_rng([seed, train.sum()])  # so that two splits find unrelated irreps
    most = _most_analogies(n_symbols)
    ranks = [rank or min(each, max(1, n_symbols // 3)) for each in RANKS]

    aside = rng.permutation(train.shape[1]) < KEPT_ASIDE * train.shape[1]
    fitted, unseen = find_analogies(train[:, ~aside], most), analogies_between(train, aside, most)
    answers = np.unique(train[ANSWER])

    def attempt(graph: Graph, rank: int) -> _Try:
        search = Search(graph, rank, rng)
        similarities = search.similarities()
        score = np.nan_to_num(agreement(similarities, unseen))
        closest = np.triu(similarities[ANSWER][np.ix_(answers, answers)], 1).max(initial=0)
        return _Try(search, round(float(score), 6), round(float(closest), 6))

    best = attempt(Graph(n_symbols, True, fitted), ranks[0])
    if best.agreement < CLEAR_AGREEMENT:
        free = attempt(Graph(n_symbols, False, fitted), ranks[0])
        best = free if free.agreement > best.agreement else best
    graph = best.search.graph
    # Over m unrelated pairs a correlation strays from 0 by about 1/√m, which a small table can reach.
    chance = 4 / math.sqrt(max(1, sum(each.left.shape[1] for each in unseen)))
    if best.agreement < max(LEAST_AGREEMENT, chance):
        nothing = np.empty((n_symbols, 0))
        return Discovery(nothing, nothing, nothing, graph.tied, best.agreement, train, aside, [])

    as_good = AS_GOOD * best.agreement
    stride = math.ceil(len(graph.targets) / 600_000)  # a large graph gets fewer tries
    for each in ranks[stride::stride]:
        if best.closest_answers <= ALIKE:
            break
        other = attempt(graph, each)
        if other.agreement >= as_good and other.closest_answers < best.closest_answers:
            best = other
    fit = best.search.bases()
    best.search.settle(Graph(n_symbols, graph.tied, find_analogies(train, most)))
    x, y, answer = best.search.bases()
    return Discovery(x, y, answer, graph.tied, best.agreement, train, aside, fit)


class _Try(NamedTuple):
    """Its scores are rounded, so that a tie falls the same way on every CPU."""

    search: Search
    agreement: float
    closest_answers: float  # the greatest similarity of two answers


def _checked(n_symbols: int, train: Any, rank: int | None, seed: int) -> Table:
    """The distinct equations in one order, so that the order given makes no difference."""
    wholes = {
        "n_symbols": (n_symbols, 2),
        "rank": (1 if rank is None else rank, 1),
        "seed": (seed, 0),
    }
    for name, (value, least) in wholes.items():
        if not isinstance(value, numbers.Integral) or value < least:
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    check_size(n_symbols)
    if rank is not None and rank >= n_symbols:
        raise InputError(f"rank must be below the number of symbols, {n_symbols}, not {rank}")
    equations = np.asarray(train.cpu() if hasattr(train, "cpu") else train)
    if equations.ndim != 2 or len(equations) != 3 or equations.dtype.kind not in "iu":
        raise InputError(
            "train must hold whole numbers in three rows (x, y and the answer), not "
            f"{equations.dtype} in the shape {equations.shape}"
        )
    if not ((equations >= 0) & (equations < n_symbols)).all():
        raise InputError(f"train must hold the symbols 0 to {n_symbols - 1} alone")
    shape = (n_symbols,) * 3
    return np.array(
        np.unravel_index(np.unique(np.ravel_multi_index(tuple(equations), shape)), shape)
    )
