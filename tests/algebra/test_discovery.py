"""`discover`, against the irreps of groups that it is told nothing about."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from groklab import InputError, Task, discover, group_of, make_task
from groklab.algebra.analogies import agreement, find_analogies
from groklab.algebra.completion import complete, complete_by_chains
from groklab.algebra.search import Graph


def equations(spec, share, seed=0):
    task = make_task(spec)
    shuffled = np.random.default_rng(seed).permutation(task.equations)
    return task, shuffled[: round(share * len(shuffled))].T


def irreps_inside(task, basis):
    """The labels of the irreps that the basis spans. It must span each wholly or not at all."""
    group, inside = group_of(task), []
    for label in group.labels[1:]:
        projector = group.projector([label])
        fullness = np.trace(projector @ basis @ basis.T) / np.trace(projector)
        assert fullness < 0.02 or fullness > 0.98
        if fullness > 0.5:
            inside.append(label)
    return inside


def test_the_analogies_are_all_pairs_of_equations_that_share_one_role():
    _, train = equations("dihedral:4", 0.6)
    for each in find_analogies(train, most=10**6):
        left, right = each.left_role, each.right_role
        expected = [
            sorted([(a[left], a[right]), (b[left], b[right])])
            for a, b in itertools.combinations(train.T, 2)
            if a[3 - left - right] == b[3 - left - right]
        ]
        found = [
            sorted(zip(a, b, strict=True)) for a, b in zip(each.left.T, each.right.T, strict=True)
        ]
        assert sorted(found) == sorted(expected)


def test_the_papers_example_has_two_classes_of_pairs_and_a_pentagon_completes_it():
    a, b, c, d, e = range(5)
    known = [(a, b, b), (b, b, c), (c, b, d), (d, b, e), (a, d, d), (c, d, a), (e, d, c)]
    graph = Graph(5, True, find_analogies(train := np.transpose(known), 100))
    links = coo_array((np.ones(len(graph.sources)), (graph.sources, graph.targets)))
    classes = connected_components(links)[1]
    neighbours = {tuple(pair) for pair in np.transpose(np.divmod(graph.nodes[classes == 0], 5))}
    assert len(classes) == 10 and classes.max() == 1
    assert neighbours == {(a, b), (b, c), (c, d), (d, e), (a, e)}
    corners = np.exp(2j * np.pi * np.arange(5) / 5).view(float).reshape(5, 2)
    assert complete(train, corners, corners, corners)[e, b] == a


def test_a_dense_table_gives_about_as_many_analogies_as_were_asked_for():
    _, train = equations("cyclic:60", 1.0)
    count = sum(each.left.shape[1] for each in find_analogies(train, most=20_000))
    assert 15_000 < count < 25_000


def test_an_irrep_agrees_with_every_analogy_and_random_rows_with_none():
    task, train = equations("symmetric:4", 0.5)
    found, group = find_analogies(train, 10**6), group_of(task)
    rows = np.random.default_rng(0).normal(size=(task.n, 200))
    of_irrep, of_noise = group.projector([group.labels[-1]]), rows @ rows.T
    assert agreement(np.stack([of_irrep] * 3), found) == pytest.approx(1)
    assert abs(agreement(np.stack([of_noise] * 3), found)) < 0.1


@pytest.mark.parametrize(
    "spec, share",
    [
        ("dihedral:48", 0.1),
        ("cyclic:97", 0.1),
        ("symmetric:5", 0.1),
        ("dicyclic:12", 0.2),
        ("alternating:4+cyclic:5", 0.2),
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_it_finds_whole_irreps_that_tell_all_elements_apart(spec, share, seed):
    task, train = equations(spec, share, seed)
    found = discover(task.n, train)
    assert found.tied and found.agreement > 0.95 and found.rank < task.n / 2
    assert np.allclose(found.x.T @ found.x, np.eye(found.rank))
    assert group_of(task).distinguished(irreps_inside(task, found.x)) == task.n
    assert (found.complete() == task.table).mean() > 0.99  # a few entries have two answers that fit


SUM_MOD_8 = Task.from_table(np.add.outer(range(48), range(48)) % 8)


@pytest.mark.parametrize("spec", ["affine:7", SUM_MOD_8], ids=["Frobenius", "few answers"])
def test_it_completes_tables_whose_answers_no_similarity_tells_apart(spec):
    task, train = equations(spec, 0.3)
    found = discover(task.n, train)
    assert found.accuracy == 1 and (found.complete() == task.table).all()


@pytest.mark.parametrize("spec", ["affine:7", "sym_conj:4", "mod_div_or_sub:31"])
def test_its_accuracy_tells_when_it_is_wrong(spec):
    task, train = equations(spec, 0.6)
    train[2, :20] = np.roll(train[2, :20], 1)
    found, rest = discover(task.n, train), np.ones(task.table.shape, dtype=bool)
    rest[train[0], train[1]] = False
    right = (found.complete() == task.table)[rest].mean()
    assert right < 0.9 and right / 2 < found.accuracy < right + 0.15  # it has fewer equations


def test_it_never_guesses_a_symbol_that_was_no_answer():
    _, train = equations(SUM_MOD_8, 0.1)
    rows = np.random.default_rng(0).normal(size=(3, 48, 3))
    assert set(complete(train, *rows).flat) == set(range(8))


@pytest.mark.parametrize("share, whole", [(0.05, False), (0.3, True)])
def test_chains_give_no_wrong_entry_of_a_group_whose_roles_are_renamed(share, whole):
    task, train = equations("affine:7@relabel=1", share)
    table = complete_by_chains(task.n, train, 10**5)
    assert (table == task.table)[table != -1].all() and (table != -1).all() == whole


@pytest.mark.parametrize("rank", [5, 6, 7, 10])
def test_a_rank_that_would_cut_an_irrep_is_raised(rank):
    task, train = equations("dihedral:23", 0.3)
    found = discover(task.n, train, rank)
    assert found.rank >= rank and irreps_inside(task, found.x)


def test_roles_that_are_labelled_apart_get_a_basis_each():
    task, train = equations("dihedral:24@relabel=3", 0.4)
    found = discover(task.n, train)
    assert not found.tied
    assert (found.complete() == task.table).all()


def test_it_finds_irreps_among_wrong_answers():
    task, train = equations("cyclic:61", 0.4)
    train[2, ::4] = np.random.default_rng(1).integers(task.n, size=len(train[2, ::4]))
    found = discover(task.n, train)
    assert 0.3 < found.agreement < 0.9
    assert (found.complete() == task.table).mean() > 0.8


@pytest.mark.parametrize("n, seed", [(n, seed) for n in (4, 7, 12, 40) for seed in range(4)])
def test_it_finds_nothing_in_a_random_table(n, seed):
    x, y = np.divmod(np.arange(n * n), n)
    rng = np.random.default_rng(seed)
    train = np.stack([x, y, rng.integers(n, size=n * n)])[:, rng.random(n * n) < 0.6]
    found = discover(n, train)
    assert found.rank == found.accuracy == 0 and found.x.shape == (n, 0)
    guess = found.complete()
    assert (guess[train[0], train[1]] == train[2]).all()
    assert (guess == -1).sum() == n * n - train.shape[1]


@pytest.mark.parametrize("count", [0, 1, 2, 4])
def test_a_handful_of_equations_gives_nothing(count):
    assert discover(2, make_task("cyclic:2").equations[:count].T).rank == 0


def test_order_and_repeats_make_no_difference_and_the_seed_does():
    task, train = equations("cyclic:61", 0.2)
    found = discover(task.n, train)
    assert np.array_equal(found.x, discover(task.n, np.hstack([train[:, ::-1], train])).x)
    assert irreps_inside(task, found.x) != irreps_inside(task, discover(task.n, train, seed=1).x)


def test_the_bases_are_the_same_with_other_numerical_kernels_and_need_no_pytorch(tmp_path):
    task, train = equations("dihedral:48", 0.1)
    np.save(tmp_path / "train.npy", train)
    script = (
        "import sys, numpy as np, groklab;"
        "np.save(sys.argv[2], groklab.discover(96, np.load(sys.argv[1])).x);"
        "assert 'torch' not in sys.modules"
    )
    command = [sys.executable, "-c", script, tmp_path / "train.npy", tmp_path / "x.npy"]
    subprocess.run(command, env=os.environ | {"OPENBLAS_CORETYPE": "Nehalem"}, check=True)
    assert np.allclose(np.load(tmp_path / "x.npy"), discover(task.n, train).x, atol=1e-9, rtol=0)


def test_completion_picks_the_answer_with_the_least_squared_misses():
    task, train = equations("cyclic:7", 0.5)
    rows = np.random.default_rng(0).normal(size=(3, task.n, 3))
    similar = rows @ rows.mT

    def misses(*guess):
        return sum(
            (similar[a][guess[a], known[a]] - similar[b][guess[b], known[b]]) ** 2
            for known in train.T
            for shared, a, b in ((0, 1, 2), (1, 0, 2), (2, 0, 1))
            if known[shared] == guess[shared]
        )

    expected = np.array(
        [[np.argmin([misses(x, y, z) for z in range(7)]) for y in range(7)] for x in range(7)]
    )
    expected[train[0], train[1]] = train[2]
    assert np.array_equal(complete(train, *rows), expected)


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ((5, np.zeros((4, 3), int)), "three rows"),
        ((5, np.zeros((3, 4))), "whole numbers"),
        ((5, np.full((3, 4), 5)), "symbols 0 to 4"),
        ((5, np.zeros((3, 4), int), 5), "rank must be below"),
        ((5, np.zeros((3, 4), int), 0), "rank must be a whole number"),
        ((5.0, np.zeros((3, 4), int)), "n_symbols"),
        ((10**6, np.zeros((3, 4), int)), "too large"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        discover(*arguments)
