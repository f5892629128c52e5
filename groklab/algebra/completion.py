"""Two ways to fill in a table from the analogies among its equations, with no network."""

from collections.abc import Iterable

import numpy as np

from groklab.algebra.analogies import ANSWER, X, Y, find_analogies
from groklab.algebra.axioms import UNDEFINED, Table
from groklab.algebra.spectrum import Floats


def complete(
    train: Table, x_rows: Floats, y_rows: Floats, z_rows: Floats, only: Iterable[int] | None = None
) -> Table:
    """For each x and y, the answer z that best keeps the analogies with the equations in `train`.

    The similarity of two symbols is the dot product of their rows. A known x′·y = z′ asks that z be
    as similar to z′ as x is to x′, and so on for the other two roles. The z with the least sum of
    squared misses wins, among those that are an answer in `train`. Known equations stay, and an
    entry with no clue is -1. So is the rest of each row that `only` does not list.
    """
    n, (xs, ys, zs) = len(z_rows), train
    table = np.full((n, n), UNDEFINED)

    def by_y_and_z(weights: Floats | None = None) -> Floats:
        return np.bincount(ys * n + zs, weights, n * n).reshape(n, n).astype(float)

    # Each miss (a − b)² is a² + b² − 2ab, and the terms that do not depend on z are left out.
    known, z_squares = by_y_and_z(), (z_rows @ z_rows.T) ** 2
    squares = known @ z_squares + (y_rows @ y_rows.T) ** 2 @ known
    squares[:, ~known.any(axis=0)] = np.inf
    for x in (range(n) if only is None else only) if z_rows.size else ():
        to_x, in_row = (x_rows @ x_rows[x])[xs], xs == x
        asked = by_y_and_z(to_x)
        same_y = asked @ z_rows
        same_x = y_rows @ (y_rows[ys[in_row]].T @ z_rows[zs[in_row]])
        products = (same_y + same_x) @ z_rows.T + y_rows @ (y_rows.T @ asked)
        own_squares = z_squares[zs[in_row]].sum(axis=0) + np.bincount(zs, to_x**2, n)
        misses = squares + own_squares - 2 * products
        # The first of the answers that tie, so that rounding does not choose among them.
        best = (misses <= misses.min(axis=1, keepdims=True) + 1e-7).argmax(axis=1)
        table[x] = np.where(known.any(axis=1) | in_row.any(), best, UNDEFINED)
    table[xs, ys] = zs
    return table


def complete_by_chains(n: int, train: Table, most: int) -> Table:
    """The entries that follow from chains of analogies, taken exactly. Any other is -1.

    If x·y = z and x′·y = z′ in a group, one element takes x′ to x and z′ to z. Analogies link such
    ordered pairs into classes, and then x′·w = v′ gives x·w = v if (v, v′) is in the class of
    (x, x′). This tells apart what a similarity cannot, but one wrong answer joins two classes.
    """
    table = np.full((n, n), UNDEFINED)
    table[train[X], train[Y]] = train[ANSWER]
    while (table == UNDEFINED).any() and (follow := _one_step(table, most)).size:
        table[follow[X], follow[Y]] = follow[ANSWER]
    return table


def _one_step(table: Table, most: int) -> Table:
    """The new equations, [3, N], that one class and one known equation give."""
    from scipy.sparse import coo_array  # here, since it is slow to import and seldom needed
    from scipy.sparse.csgraph import connected_components

    n, (xs, ys) = len(table), np.nonzero(table != UNDEFINED)
    zs = table[xs, ys]
    same_y = find_analogies(np.stack([xs, ys, zs]), most)[0]
    left, right = (np.hstack([side, side[::-1]]) for side in (same_y.left, same_y.right))
    links = left[0] * n + left[1], (n + right[0]) * n + right[1]
    graph = coo_array((np.ones(left.shape[1]), links), shape=(2 * n * n,) * 2)
    of_x, of_z = connected_components(graph, directed=False)[1].astype(int).reshape(2, n, n)
    # A class and a v′ give a v, unless several fit them.
    keys, first, counts = np.unique(of_z * n + np.arange(n), return_index=True, return_counts=True)
    found = []
    for x in range(n):
        asked = of_x[x, xs] * n + zs
        place = np.searchsorted(keys, asked).clip(max=len(keys) - 1)
        fits = (keys[place] == asked) & (counts[place] == 1) & (table[x, ys] == UNDEFINED)
        columns, one = np.unique(ys[fits], return_index=True)
        found.append([np.full_like(columns, x), columns, first[place[fits][one]] // n])
    return np.hstack(found)
