"""Analogies among equations, and how well a similarity of symbols agrees with them.

Two equations with the same y, x·y = z and x′·y = z′, form an analogy: x is to x′ as z is to z′.
Two with the same x, or the same answer, form one between the other two roles. In a group, any
irrep makes x as similar to x′ as z is to z′. Nothing here needs to know that there is a group.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from groklab.algebra.axioms import Table
from groklab.algebra.spectrum import Floats

X, Y, ANSWER = range(3)  # the roles, which are the rows of an array of equations


class Analogies(NamedTuple):
    """Analogies between two roles: `left[0]` is to `left[1]` as `right[0]` is to `right[1]`."""

    left_role: int
    right_role: int
    left: Table  # [2, analogies]
    right: Table


def find_analogies(equations: Table, most: int) -> list[Analogies]:
    """The analogies among `equations` [3, N], in one entry for each role that they can share.

    Past about `most` analogies in all, each equation is paired with only a few others. The choice
    is random, and depends on neither the machine nor the order of the equations.
    """
    return analogies_between(equations, np.ones(equations.shape[1], dtype=bool), most)


def analogies_between(equations: Table, marked: NDArray[np.bool_], most: int) -> list[Analogies]:
    """Those of `find_analogies` in which at least one of the two equations is `marked`."""
    count = equations.shape[1]
    shuffled = np.lexsort(equations)[np.random.default_rng(0).permutation(count)]
    reach = math.ceil(most / 3 / max(count, 1))
    found = []
    for shared, left, right in ((Y, X, ANSWER), (X, Y, ANSWER), (ANSWER, X, Y)):
        order = shuffled[np.argsort(equations[shared, shuffled], kind="stable")]
        pairs = order[np.stack(_pairs_of_equals(equations[shared, order], reach))]
        a, b = equations[left, pairs], equations[right, pairs]
        kept = (a[0] != a[1]) & (b[0] != b[1]) & marked[pairs].any(axis=0)
        found.append(Analogies(left, right, a[:, kept], b[:, kept]))
    return found


def without_trivial(analogies: Analogies) -> Analogies:
    """Without those that have the same two symbols on both sides."""
    left, right = analogies.left, analogies.right
    kept = (np.sort(left, axis=0) != np.sort(right, axis=0)).any(axis=0)
    return analogies._replace(left=left[:, kept], right=right[:, kept])


def _pairs_of_equals(values: Table, reach: int) -> tuple[Table, Table]:
    """The positions i < j ≤ i + `reach` at which the sorted `values` are equal."""
    positions = np.arange(len(values))
    partners = np.minimum(np.searchsorted(values, values, side="right") - positions - 1, reach)
    first = np.repeat(positions, partners)
    offsets = np.arange(len(first)) - np.repeat(partners.cumsum() - partners, partners)
    return first, first + 1 + offsets


def agreement(similarities: Floats, analogies: list[Analogies]) -> float:
    """The correlation between the similarities on the two sides of the analogies.

    `similarities` is [role, symbol, symbol]. The result is NaN if a side does not vary.
    """
    left = np.concatenate([similarities[a.left_role][tuple(a.left)] for a in analogies])
    right = np.concatenate([similarities[a.right_role][tuple(a.right)] for a in analogies])
    if len(left) < 2 or not (np.ptp(left) > 0 and np.ptp(right) > 0):
        return math.nan
    return float(np.corrcoef(left, right)[0, 1])
