"""What an operation table is, and whether one is a group's."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from groklab.errors import InputError

Table = NDArray[np.int64]

MAX_SYMBOLS = 2048
UNDEFINED = -1
TOO_LARGE = f"the table is too large: the limit is {MAX_SYMBOLS} elements"


class NotAGroup(InputError):
    """The table breaks a group axiom, so it has no irreps."""


def check_size(n: int) -> None:
    """Refuse a number of elements that a task cannot have."""
    if n > MAX_SYMBOLS:
        raise InputError(TOO_LARGE)
    if n < 2:
        raise InputError("a task needs at least 2 elements")


def check_axioms(table: Table, names: Sequence[str]) -> int:
    """The identity of a group. Raises `NotAGroup`, naming the elements that break an axiom."""
    elements = np.arange(len(table))
    if (table == UNDEFINED).any():
        x, y = np.argwhere(table == UNDEFINED)[0]
        raise NotAGroup(f"not a group: {names[x]}·{names[y]} is undefined")
    neutral = np.flatnonzero((table == elements).all(axis=1) & (elements == table.T).all(axis=1))
    if not len(neutral):
        raise NotAGroup("not a group: there is no identity element")
    identity = int(neutral[0])
    if not (invertible := (table == identity).any(axis=1)).all():
        raise NotAGroup(f"not a group: {names[invertible.argmin()]} has no inverse")
    # Light's test: associativity need only be checked with a generator in the middle.
    reached = elements == identity
    while not reached.all():
        g = int(reached.argmin())
        if (wrong := table[table[:, g]] != table[:, table[g]]).any():
            x, y = np.argwhere(wrong)[0]
            a, b, c = names[x], names[g], names[y]
            raise NotAGroup(f"not a group: ({a}·{b})·{c} differs from {a}·({b}·{c})")
        reached[g] = True
        while not reached[products := table[np.ix_(reached, reached)]].all():
            reached[products] = True
    return identity


def is_latin(table: Table) -> bool:
    """No row or column has an answer twice."""
    lines = np.sort(np.vstack([table, table.T]), axis=1)
    return not ((lines[:, 1:] == lines[:, :-1]) & (lines[:, 1:] != UNDEFINED)).any()
