"""The built-in tables, against their definitions and against SymPy's groups."""

import hashlib
import itertools

import numpy as np
import pytest
from sympy.combinatorics import AlternatingGroup, SymmetricGroup

from groklab import InputError, NotAGroup, RunConfig, group_of, make_task

P = 13
FORMULAS = {
    "mod_add": lambda x, y: x + y,
    "mod_sub": lambda x, y: x - y,
    "mod_div_or_sub": lambda x, y: x * y ** (P - 2) if y % 2 else x - y,
    "mod_squares": lambda x, y: x * x + y * y,
    "mod_quad": lambda x, y: x * x + x * y + y * y,
    "mod_quad_x": lambda x, y: x * x + x * y + y * y + x,
    "mod_cube": lambda x, y: x * x * x + x * y,
    "mod_cube_y": lambda x, y: x * x * x + x * y * y + y,
}


def table_of(elements, operation):
    return [[elements.index(operation(x, y)) for y in elements] for x in elements]


@pytest.mark.parametrize("family", FORMULAS)
def test_modular_operations(family):
    expected = table_of(range(P), lambda x, y: FORMULAS[family](x, y) % P)
    assert make_task(f"{family}:{P}").table.tolist() == expected


@pytest.mark.parametrize(
    ("spec", "group", "operation"),
    [  # SymPy's p * q applies p first
        ("symmetric:4", SymmetricGroup(4), lambda x, y: y * x),
        ("alternating:4", AlternatingGroup(4), lambda x, y: y * x),
        ("sym_conj:4", SymmetricGroup(4), lambda x, y: ~x * y * x),
        ("sym_xyx:4", SymmetricGroup(4), lambda x, y: x * y * x),
    ],
)
def test_operations_on_permutations(spec, group, operation):
    elements = sorted(group.elements, key=lambda p: p.array_form)
    assert make_task(spec).table.tolist() == table_of(elements, operation)


@pytest.mark.parametrize("n", [1, 2, 3, 6])
def test_dicyclic_groups_multiply_as_their_matrices(n):
    a, b = np.diag(np.exp([1j * np.pi / n, -1j * np.pi / n])), np.array([[0, -1], [1, 0]])
    power = np.linalg.matrix_power
    matrices = np.array([power(a, i) @ power(b, f) for f in range(2) for i in range(2 * n)])
    products = matrices[:, None] @ matrices
    np.testing.assert_allclose(matrices[make_task(f"dicyclic:{n}").table], products, atol=1e-12)


@pytest.mark.parametrize(
    ("spec", "dims"),
    [
        ("alternating:5", [1, 3, 3, 4, 5]),
        ("dicyclic:2", [1, 1, 1, 1, 2]),
        ("cyclic:2+symmetric:3", [1, 1, 1, 1, 2, 2]),
    ],
)
def test_known_dimensions_of_irreps(spec, dims):
    assert group_of(make_task(spec)).dims.tolist() == dims


def test_a_product_works_on_each_factor_and_keeps_holes():
    factors = [make_task(spec).table for spec in ("dihedral:3", "mod_div:3", "cyclic:2")]
    elements = list(itertools.product(range(6), range(3), range(2)))
    table = make_task("dihedral:3+mod_div:3+cyclic:2").table
    for (i, x), (j, y) in itertools.product(enumerate(elements), repeat=2):
        answer = tuple(factor[a, b] for factor, a, b in zip(factors, x, y, strict=True))
        assert table[i, j] == (-1 if -1 in answer else elements.index(answer))


@pytest.mark.parametrize("spec", ["dihedral:6", "mod_div:7"])
def test_relabelling_renames_each_role(spec):
    plain, task = make_task(spec), make_task(f"{spec}@relabel=3")
    generator = np.random.RandomState(3)
    x, y, z = (generator.permutation(plain.n) for _ in range(3))
    expected = sorted([x[a], y[b], z[c]] for a, b, c in plain.equations)
    assert task.equations.tolist() == expected
    with pytest.raises(NotAGroup):
        group_of(task)


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("dihedral:048@relabel=00", "dihedral:48@relabel=0"),
        ("cyclic:3+dihedral:4", "cyclic:3+dihedral:4"),
        ("+".join(6 * ["cyclic:2"]), "+".join(6 * ["cyclic:2"])),
    ],
)
def test_a_config_stores_the_short_spec(given, stored):
    assert RunConfig(task=given).task == stored


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("cyclic:3+", "unknown task"),
        ("cyclic:3@relabel", "unknown task"),
        ("cyclic:3@relabel=4294967296", "below 2"),
        ("cyclic:100+cyclic:100", "too large"),
        ("alternating:7", "too large"),
        ("alternating:2", "at least 2"),
        ("mod_div_or_sub:12", "prime"),
    ],
)
def test_bad_specs(spec, cause):
    with pytest.raises(InputError, match=cause):
        make_task(spec)


def test_tables_that_run_ids_depend_on_do_not_change():
    families = [
        "cyclic",
        "dihedral",
        "dicyclic",
        "alternating",
        "mod_add",
        "mod_sub",
        "mod_div",
        "mod_div_or_sub",
        "mod_squares",
        "mod_quad",
        "mod_quad_x",
        "mod_cube",
        "mod_cube_y",
        "symmetric",
        "sym_conj",
        "sym_xyx",
    ]
    specs = [f"{family}:5" for family in families]
    specs += ["cyclic:3+dihedral:4", "dihedral:48@relabel=0"]
    text = str([make_task(spec).table.tolist() for spec in specs])
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "cce4142c2b804db2"


def test_affine_maps_compose_as_functions_and_have_one_large_irrep():
    maps = [[(a * t + b) % 5 for t in range(5)] for a in range(1, 5) for b in range(5)]
    task = make_task("affine:5")
    assert task.table.tolist() == [[maps.index([f[t] for t in g]) for g in maps] for f in maps]
    assert sorted(group_of(task).dims) == [1, 1, 1, 1, 4]
    with pytest.raises(InputError, match="prime"):
        make_task("affine:6")
