"""The group behind a task, with its irreps, or a basis of the user's own that stands in for it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from groklab.algebra.axioms import NotAGroup as NotAGroup
from groklab.algebra.axioms import Table, check_axioms
from groklab.algebra.characters import (
    character_table,
    dihedral_matrices,
    name_irreps,
    unitary_matrices,
)
from groklab.algebra.families import division_table, is_prime
from groklab.algebra.tasks import UNITS, Task, make_task
from groklab.algebra.vectors import orthonormal_parts
from groklab.errors import InputError

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Group:
    """A finite group's irreps, in order of dimension with the trivial one first. See `group_of`.

    Where a method takes `labels`, one label will do, and naming a complex irrep selects its
    conjugate too, since a real matrix cannot tell the two apart.
    """

    labels: tuple[str, ...]
    dims: NDArray[np.int64]  # [irrep]
    characters: NDArray[np.complex128]  # [irrep, element]
    quotient: Table  # quotient[g, h] = g·h⁻¹
    cycle: Table  # the task's ids of the powers of the first element of greatest order
    ids: Table | None = None  # the task's id of each element, where the task has others as well

    @property
    def order(self) -> int:
        return len(self.quotient)

    @property
    def members(self) -> Table:
        """The task's id of each element, which is its row in an embedding."""
        return np.arange(self.order) if self.ids is None else self.ids

    @property
    def random_power(self) -> Floats:
        """Each irrep's expected share in a random centred embedding: d² / (|G| − 1)."""
        return np.append(0.0, self.dims[1:] ** 2 / (self.order - 1))

    def irrep(self, label: str) -> NDArray[Any]:
        """The irrep's unitary matrices, [order, d, d], in the order of `members`.

        They are real if the irrep has a real form, and complex otherwise. A dihedral ρ_k has the
        textbook's basis, and any other irrep an arbitrary but fixed one.

        >>> task = make_task("symmetric:4")
        >>> rho = group_of(task).irrep("d3_1")
        >>> np.allclose(rho[5] @ rho[7], rho[task.table[5, 7]])
        True
        """
        i = self._index(label)
        quotient, character = self.quotient, self.characters[i]
        if self.labels[i].startswith("ρ_"):
            return dihedral_matrices(self.order // 2, k=int(self.labels[i].removeprefix("ρ_")))
        return unitary_matrices(quotient, character)

    def power(self, f: Floats) -> Floats:
        """How the squared norm of `f` [element, width] divides among the irreps.

        P_ρ = (d/|G|) Σ_c ‖Σ_g f_c(g) ρ(g)‖² = (d/|G|) Σ_{g,h} χ(g h⁻¹) ⟨f(g), f(h)⟩, so characters
        suffice and no representation matrix is needed.
        """
        autocorrelation = np.bincount(self.quotient.ravel(), weights=(f @ f.T).ravel())
        return self.dims * (self.characters.real @ autocorrelation) / self.order

    def indices(self, labels: Iterable[str]) -> list[int]:
        """The places in `self.labels` of these irreps and their conjugates, sorted."""
        named = [self._index(label) for label in ([labels] if isinstance(labels, str) else labels)]
        return sorted({*named, *self._conjugates[named].tolist()})

    def projector(self, labels: Iterable[str]) -> Floats:
        """The orthogonal projection of functions on the group onto these irreps: [n, n]."""
        chosen, members = self.indices(labels), self.members
        values = (self.dims[chosen] @ self.characters[chosen]).real
        projector = np.zeros((members.max() + 1,) * 2)
        projector[np.ix_(members, members)] = values[self.quotient] / self.order
        return projector

    def kernel(self, labels: Iterable[str]) -> frozenset[int]:
        """The elements that all of these irreps send to the identity matrix."""
        chosen = self.indices(labels)
        fixed = np.isclose(self.characters[chosen], self.dims[chosen, None], rtol=0, atol=1e-7)
        return frozenset(self.members[fixed.all(axis=0)].tolist())

    def distinguished(self, labels: Iterable[str]) -> int:
        """How many elements these irreps tell apart; all of them if the set is faithful."""
        return self.order // len(self.kernel(labels))

    def _index(self, label: str) -> int:
        for name in (label, str(label).replace("rho_", "ρ_").replace("chi_", "χ_")):
            if name in self.labels:
                return self.labels.index(name)
        raise InputError(f"unknown irrep {label!r}; there are: {', '.join(self.labels)}")

    @cached_property
    def _conjugates(self) -> Table:
        """The place of each irrep's conjugate. One random sum of its values tells characters apart."""
        sums = self.characters @ np.random.RandomState(0).randn(self.order)
        return np.abs(sums[:, None] - sums.conj()).argmin(axis=1)


class Basis(Group):
    """Orthogonal subspaces of the user's own, which stand in for irreps. `dims` are their
    dimensions, and whatever needs a real group raises `NotAGroup`."""

    parts: list[Floats]  # orthonormal columns

    def __init__(self, parts: dict[str, Floats]) -> None:
        dims = np.array([part.shape[1] for part in parts.values()])
        vars(self).update(labels=tuple(parts), dims=dims, parts=list(parts.values()))
        vars(self)["_conjugates"] = np.arange(len(parts))  # the parts are real

    def __getattr__(self, name: str) -> Any:
        if name in ("characters", "quotient", "cycle"):
            raise NotAGroup("not a group: a basis of vectors has no irreps, products or cycles")
        raise AttributeError(name)

    def __repr__(self) -> str:
        return f"Basis{self.labels}"

    @property
    def order(self) -> int:
        return len(self.parts[0])

    @property
    def random_power(self) -> Floats:
        return np.append(0.0, self.dims[1:] / (self.order - 1))

    def power(self, f: Floats) -> Floats:
        return np.array([np.sum((part.T @ f) ** 2) for part in self.parts])

    def projector(self, labels: Iterable[str]) -> Floats:
        chosen = [self.parts[i] for i in self.indices(labels)]
        span = np.hstack([np.empty((self.order, 0)), *chosen])
        return span @ span.T


def group_of(task: Task | str) -> Group:
    """The group whose table this task is, or the basis that `task.with_basis` gave it.

    Raises `NotAGroup`, naming the axiom that fails, if there is neither.

    >>> group = group_of(make_task("dihedral:5"))
    >>> group.labels, group.dims.tolist()
    (('trivial', 'sign', 'ρ_1', 'ρ_2'), [1, 1, 2, 2])
    """
    return _group_of(make_task(task))  # cached by the task, since a file may change


@lru_cache(maxsize=8)
def _group_of(task: Task) -> Group:
    if task.basis == UNITS:
        return _units(task.n)
    if task.basis and task.basis.startswith("{"):
        return Basis(orthonormal_parts(task.basis, task.n))
    if task.basis:
        return group_of(task.basis)
    table = task.table
    identity = check_axioms(table, task.elements)
    inverse = np.argmax(table == identity, axis=1)
    quotient = table[:, inverse]
    characters = character_table(table, inverse, identity)
    dims = np.rint(characters[:, identity].real).astype(np.int64)
    order, labels = name_irreps(table, characters, dims)
    return Group(labels, dims[order], characters[order], quotient, _longest_cycle(table, identity))


@lru_cache(maxsize=8)
def basis_of(task: Task) -> Group:
    """What `irrep_spectrum` uses: `group_of`, or for division mod p the multiplicative group.

    A run logs spectra by `group_of`, so the record of a plain `mod_div:P` holds none.
    """
    p = task.n
    divides = p > 2 and is_prime(p) and np.array_equal(task.table, division_table(p))
    return _units(p) if divides and task.basis is None else group_of(task)


@lru_cache(maxsize=8)
def _units(p: int) -> Group:
    """1..p−1 under multiplication: χ_k(g^j) = exp(2πijk/(p−1)), g the least primitive root."""
    powers = 1 + _longest_cycle(np.outer(range(1, p), range(1, p)) % p - 1, 0)
    return replace(group_of(make_task(f"cyclic:{p - 1}")), cycle=powers, ids=powers)


def _longest_cycle(table: Table, identity: int) -> Table:
    """The powers g⁰, g¹, ... of the first element g of greatest order."""
    elements = np.arange(len(table))
    powers = [np.full(len(table), identity)]
    open_cycles = np.ones(len(table), dtype=bool)
    while True:
        following = table[powers[-1], elements]
        if not (still_open := open_cycles & (following != identity)).any():
            return np.array(powers)[:, open_cycles.argmax()]
        powers.append(following)
        open_cycles = still_open
