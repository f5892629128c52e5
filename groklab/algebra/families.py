"""The built-in operation tables, and the names that select them.

Run ids depend on these names and tables, so an existing one must never change.
"""

import itertools
import math
import re
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from groklab.algebra.axioms import UNDEFINED, Table, check_size
from groklab.errors import InputError


def is_prime(p: int) -> bool:
    return all(p % d for d in range(2, p))


def modular_table(formula: Callable[[Table, Table], Table], n: int) -> Table:
    """`formula(x, y)` mod n."""
    check_size(n)
    return formula(np.arange(n)[:, None], np.arange(n)) % n


def cyclic_table(n: int) -> Table:
    return modular_table(np.add, n)


def division_table(p: int) -> Table:
    """x / y mod a prime, with division by 0 left out."""
    check_size(p)
    if not is_prime(p):
        raise InputError(f"division needs a prime modulus, and {p} is composite")
    table = np.outer(np.arange(p), [0] + [pow(y, -1, p) for y in range(1, p)]) % p
    table[:, 0] = UNDEFINED
    return table


def division_or_subtraction_table(p: int) -> Table:
    """x / y mod a prime where y is odd, and x − y where it is even."""
    quotients = division_table(p)
    return np.where(np.arange(p) % 2, quotients, modular_table(np.subtract, p))


def dihedral_table(n: int) -> Table:
    """The 2n symmetries of an n-gon; r^i s^f has id n*f + i."""
    check_size(2 * n)
    f, i = np.divmod(np.arange(2 * n), n)
    return n * (f[:, None] ^ f) + (i[:, None] + (1 - 2 * f[:, None]) * i) % n


def dicyclic_table(n: int) -> Table:
    """The group of order 4n with a^2n = 1, b² = a^n and b·a = a⁻¹·b; a^i b^f has id 2n*f + i."""
    check_size(4 * n)
    f, i = np.divmod(np.arange(4 * n), 2 * n)
    power = i[:, None] + (1 - 2 * f[:, None]) * i + n * (f[:, None] & f)
    return 2 * n * (f[:, None] ^ f) + power % (2 * n)


def affine_table(p: int) -> Table:
    """The maps t → a·t + b mod a prime, a Frobenius group; that map has id p*(a − 1) + b."""
    check_size(p * (p - 1))
    if not is_prime(p):
        raise InputError(f"affine maps need a prime modulus, and {p} is composite")
    a, b = np.divmod(np.arange(p, p * p), p)
    return p * (a[:, None] * a % p - 1) + (a[:, None] * b + b[:, None]) % p


def permutation_table(n: int, even_only: bool = False) -> Table:
    """Permutations of n things in lexicographic order; x·y applies y first."""
    check_size(math.factorial(min(n, 10)) // (2 if even_only else 1))
    permutations = np.array(list(itertools.permutations(range(n))))
    if even_only:
        inversions = np.triu(permutations[:, :, None] > permutations[:, None, :]).sum(axis=(1, 2))
        permutations = permutations[inversions % 2 == 0]
    digits = n ** np.arange(n)[::-1]
    return np.searchsorted(permutations @ digits, permutations[:, permutations] @ digits)


def conjugation_table(n: int) -> Table:
    """x·y·x⁻¹ among the permutations of n things."""
    table = permutation_table(n)
    inverse = table.argmin(axis=1)  # the identity has id 0
    return table[table, inverse[:, None]]


def sandwich_table(n: int) -> Table:
    """x·y·x among the permutations of n things."""
    table = permutation_table(n)
    return table[table, np.arange(len(table))[:, None]]


FAMILIES: dict[str, Callable[[int], Table]] = {
    "cyclic": cyclic_table,
    "dihedral": dihedral_table,
    "dicyclic": dicyclic_table,
    "affine": affine_table,
    "alternating": partial(permutation_table, even_only=True),
    # The twelve operations of Power et al. (arXiv:2201.02177, Appendix A.1.1), in their order.
    "mod_add": cyclic_table,
    "mod_sub": partial(modular_table, np.subtract),
    "mod_div": division_table,
    "mod_div_or_sub": division_or_subtraction_table,
    "mod_squares": partial(modular_table, lambda x, y: x**2 + y**2),
    "mod_quad": partial(modular_table, lambda x, y: x**2 + x * y + y**2),
    "mod_quad_x": partial(modular_table, lambda x, y: x**2 + x * y + y**2 + x),
    "mod_cube": partial(modular_table, lambda x, y: x**3 + x * y),
    "mod_cube_y": partial(modular_table, lambda x, y: x**3 + x * y**2 + y),
    "symmetric": permutation_table,
    "sym_conj": conjugation_table,
    "sym_xyx": sandwich_table,
}


def direct_product(left: Table, right: Table) -> Table:
    """Both operations side by side; the pair (a, b) has id a * len(right) + b."""
    n = len(left) * len(right)
    check_size(n)
    a, b = left[:, None, :, None], right[None, :, None, :]
    holes = (a == UNDEFINED) | (b == UNDEFINED)
    return np.where(holes, UNDEFINED, a * len(right) + b).reshape(n, n)


def relabelled(table: Table, seed: int) -> Table:
    """The same equations with x, y and the answer each renamed by its own random permutation."""
    if seed >= 2**32:
        raise InputError(f"the seed of @relabel must be below 2**32, not {seed}")
    generator = np.random.RandomState(seed)  # NumPy keeps this stream the same in every release
    x, y, answer = (generator.permutation(len(table)) for _ in range(3))
    renamed = np.empty_like(table)
    renamed[np.ix_(x, y)] = np.where(table == UNDEFINED, UNDEFINED, answer[table])
    return renamed


def built_in(spec: str) -> tuple[str, Table]:
    """The standard spelling and the table of `FAMILY:N[+FAMILY:N...][@relabel=SEED]`."""
    factor = rf"(?:{'|'.join(map(re.escape, FAMILIES))}):\d{{1,30}}"
    if not (match := re.fullmatch(rf"({factor}(?:\+{factor})*)(?:@relabel=(\d{{1,30}}))?", spec)):
        raise InputError(
            f"unknown task {spec!r}; use csv:PATH, table:ROWS or one of "
            + ", ".join(f"{family}:N" for family in FAMILIES)
        )
    factors = [(family, int(n)) for family, n in (part.split(":") for part in match[1].split("+"))]
    name = "+".join(f"{family}:{n}" for family, n in factors)
    table = reduce(direct_product, (FAMILIES[family](n) for family, n in factors))
    if match[2] is None:
        return name, table
    return f"{name}@relabel={int(match[2])}", relabelled(table, int(match[2]))
