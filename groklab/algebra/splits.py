"""The spectrum of a training set, and training sets that favour chosen irreps, or none.

A[x, z] counts the training equations with first operand x and answer z, and B[y, z] those with
second operand y. Irrep ρ, with projector P, has the power S = ‖PA‖² + ‖PB‖² in the split,
and ‖AP‖² + ‖BP‖² over its answers.

Every choice here is the same on every CPU. Projectors are rounded to whole numbers, so sums are
exact in any order (in float64 too, which BLAS multiplies quickly), and ties go to the first.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from groklab.algebra.axioms import Table
from groklab.algebra.groups import Group, group_of
from groklab.algebra.spectrum import Floats, Spectrum, irrep_spectrum
from groklab.algebra.tasks import Task, make_task
from groklab.errors import InputError

Mask = NDArray[np.bool_]  # which of a task's equations are trained on

UNIT = 2**10  # stands for 1 in a rounded character or weight
ROUNDS = 40
REACH = 2**9  # the logistic function is tabulated at -8 to 8, in this many steps a side
LOGISTIC = np.rint(UNIT / (1 + np.exp(-8 * np.arange(-REACH, REACH + 1) / REACH))).clip(min=1)


def split_spectrum(
    task: Task | str, split: Any, over: Literal["operands", "answers"] = "operands"
) -> Spectrum:
    """Each irrep's share of S, from the training set alone.

    `split` is what `make_split` returns, or the training equations as [3, n]: x, y and answer.
    `over` says whether the irreps are those of the operands or of the answers.

        config = RunConfig(seed=3)
        split_spectrum(make_task(config.task), make_split(config)).leading
    """
    task, rows = make_task(task), getattr(split, "train", split)
    train = np.asarray(rows.cpu() if hasattr(rows, "cpu") else rows)
    if train.ndim != 2 or len(train) != 3 or not np.isin(train, np.arange(task.n)).all():
        raise InputError(f"expected equations of shape [3, n], with symbols 0 to {task.n - 1}")
    if over not in ("operands", "answers"):
        raise InputError(f"unknown over {over!r}; choose from operands, answers")
    counts = incidence(task.n, train.astype(np.int64))
    return irrep_spectrum(task, np.hstack([c.T if over == "answers" else c for c in counts]))


def incidence(n: int, train: Table, weights: Floats | None = None) -> list[Floats]:
    """A and B, with each equation counted by its weight."""
    x, y, z = train
    return [np.bincount(n * v + z, weights, n * n).reshape(n, n).astype(float) for v in (x, y)]


def target_projector(group: Group, labels: tuple[str, ...], shuffle: int | None = None) -> Floats:
    """The projector on these irreps, or with a seed as `shuffle`, a control for it.

    The control relabels the elements at random. That gives a subspace of the same dimension which
    has nothing to do with the operation.
    """
    projector = group.projector(labels)
    if shuffle is None:
        return projector
    order = np.random.default_rng([shuffle, group.order]).permutation(group.order)
    return projector[np.ix_(order, order)]


def designed_split(task: Task, chosen: Mask, projector: Floats, share: float) -> Mask:
    """A training set like `chosen` with more power S in the projector's irreps.

    It swaps the held-out equation that adds most to S for the training one that adds least, until
    the swaps number `share` of the training set. This reads held-out answers.
    """
    n, q = task.n, _whole(projector)
    x, y, z = task.equations.T
    # A swap changes only the scores of the equations with its answer, so those are kept in a row.
    by_answer = np.argsort(z, kind="stable").reshape(n, n)
    scores = _scores(q, task.equations[chosen].T, task.equations.T)[by_answer]
    inside = chosen[by_answer]
    gains = np.where(inside, -np.inf, scores), np.where(inside, -scores, -np.inf)
    best = [gain.max(axis=1) for gain in gains]
    for move in range(2 * max(1, round(share * chosen.sum()))):
        dropping = move % 2
        answer = best[dropping].argmax()
        column, row = gains[dropping][answer].argmax(), by_answer[answer]
        inside[answer, column] = not dropping
        moved = row[column]
        scores[answer] += (1 - 2 * dropping) * (q[x[row], x[moved]] + q[y[row], y[moved]])
        gains[0][answer] = np.where(inside[answer], -np.inf, scores[answer])
        gains[1][answer] = np.where(inside[answer], -scores[answer], -np.inf)
        for top, gain in zip(best, gains, strict=True):
            top[answer] = gain[answer].max()
    return inside.ravel()[np.argsort(by_answer.ravel())]


def flattened_split(task: Task, chosen: Mask) -> Mask:
    """A training set like `chosen` that favours no irrep, over the operands or the answers.

    It swaps equations for as long as that brings the irreps' shares closer to those expected of a
    random set. This reads held-out answers.
    """
    group, every = group_of(task), task.equations.T
    characters, dims = np.rint(UNIT * group.characters.real[1:]), group.dims[1:]
    x, y, z = every

    def excess(mask: Mask) -> Floats:
        a, b = incidence(task.n, every[:, mask])
        grams = a @ a.T + b @ b.T, a.T @ a + b.T @ b
        correlations = np.array([np.bincount(group.quotient.ravel(), g.ravel()) for g in grams])
        power = dims * (correlations @ characters.T)
        mean = power.sum(axis=1, keepdims=True).clip(min=1) / (task.n - 1)
        return np.asarray(np.rint(UNIT * (power / mean / dims**2 - 1)))

    now = excess(chosen)
    while True:
        trial, then = chosen.copy(), now
        for adding in (True, False):
            by_operand, by_answer = -((dims * then) @ characters)[:, group.quotient]
            a, b = (by_operand @ c + c @ by_answer for c in incidence(task.n, every[:, trial]))
            scores = (a[x, z] + b[y, z]) * (1 if adding else -1)
            trial[np.where(trial == adding, -np.inf, scores).argmax()] = adding
            then = excess(trial)
        if np.square(dims * then).sum() >= np.square(dims * now).sum():
            return chosen
        chosen, now = trial, then


def draw_weights(train: Table, projector: Floats, share: float) -> Table:
    """Integer weights w for the training equations [3, n] that raise S in the projector's irreps.

    An equation's weight is a logistic function of how much it adds to S. The function is as steep
    as it can be while the effective sample size (Σw)² / Σw² falls by no more than `share`.
    """
    q, n = _whole(projector), train.shape[1]
    weights = np.full(n, float(UNIT))
    # A step function at this rank would cost more than `share`, so some slope costs just that.
    rank = min(n - 1, round(n * share * (2 - share)))
    for _ in range(ROUNDS):
        scores = _scores(q, train, train, weights)
        scores -= np.partition(scores, rank)[rank]
        scores /= max(1, np.abs(scores).max())
        gentle, steep = 1.0, 2.0**24
        for _ in range(16):
            slope = np.sqrt(gentle * steep)
            new = LOGISTIC[np.rint(slope * scores).clip(-REACH, REACH).astype(int) + REACH]
            too_steep = new.sum() * new.sum() < (1 - share) * n * (new @ new)
            gentle, steep = (gentle, slope) if too_steep else (slope, steep)
        weights = np.ceil((weights + new) / 2)
    return weights.astype(np.int64)


def _whole(projector: Floats) -> Floats:
    """The projector, scaled and rounded to integers in the same way on every CPU.

    Times the group's order its entries are algebraic integers, so none is exactly half-way.
    """
    return np.rint(UNIT * len(projector) * projector)


def _scores(q: Floats, train: Table, equations: Table, weights: Floats | None = None) -> Floats:
    """(QA)[x, z] + (QB)[y, z] for each of `equations`: half the slope of S in its weight."""
    a, b = incidence(len(q), train, weights)
    x, y, z = equations
    return np.asarray((q @ a)[x, z] + (q @ b)[y, z])
