"""How a matrix with one row per group element divides its power among the group's irreps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from groklab.algebra.groups import Floats as Floats
from groklab.algebra.groups import Group, basis_of
from groklab.algebra.tasks import Task, make_task
from groklab.errors import InputError, warn


def effective_number(shares: ArrayLike) -> Any:
    """N_eff = 1 / Σ share², along the last axis."""
    return 1 / np.square(shares).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Each irrep's share of a matrix's power, or of each matrix in a batch."""

    group: Group
    power: Floats
    """[irreps] or [batch, irreps]. Shares sum to 1; the trivial irrep's is 0."""

    @property
    def labels(self) -> tuple[str, ...]:
        return self.group.labels

    @property
    def dims(self) -> NDArray[np.int64]:
        return self.group.dims

    @property
    def n_eff(self) -> Any:
        """The effective number of irreps: a float, or for a batch an array.

        A complex irrep and its conjugate count as two.
        """
        number = effective_number(self.power)
        return number if number.ndim else float(number)

    @property
    def leading(self) -> tuple[Any, ...]:
        """The labels of the irreps that hold more than their share in a random matrix, largest
        first. For a batch, one such tuple for each matrix."""
        if self.power.ndim > 1:
            return tuple(Spectrum(self.group, power).leading for power in self.power)
        ahead = self.power > self.group.random_power + 1e-9
        ranked = np.argsort(-self.power.round(9), kind="stable")
        return tuple(self.labels[i] for i in ranked if ahead[i])


def irrep_spectrum(task: Task | str, embedding: Any) -> Spectrum:
    """Centre the columns of a matrix, and divide its squared norm among the task's irreps.

    `embedding` is an array or tensor [n, width] with a row for each element, a model's `W_E` or
    `W_U`, or a batch of matrices [batch, n, width]. In a batch, a matrix whose rows are all equal,
    such as a dead neuron's, gets shares of NaN.

    >>> angles = 2 * np.pi * np.arange(12)[:, None] / 12
    >>> irrep_spectrum(make_task("cyclic:12"), np.cos(5 * angles)).leading
    ('χ_5', 'χ_7')
    >>> irrep_spectrum(make_task("cyclic:12"), [np.cos(angles), np.cos(6 * angles)]).leading
    (('χ_1', 'χ_11'), ('χ_6',))
    """
    task = make_task(task)
    group = basis_of(task)
    if isinstance(embedding, list | tuple):
        is_batch = len(embedding) > 0 and np.ndim(embedding[0]) == 2
    else:
        is_batch = np.ndim(embedding) == 3
    if is_batch:
        shares = [_shares(group, symbol_rows(task, matrix)) for matrix in embedding]
        return Spectrum(group, np.reshape(shares, (len(shares), len(group.labels))))
    power = _shares(group, symbol_rows(task, embedding))
    if np.isnan(power).any():
        raise InputError("the matrix has no spectrum: all its rows are equal")
    return Spectrum(group, power)


def _shares(group: Group, rows: Floats) -> Floats:
    rows = rows[group.members]
    if not np.isfinite(rows).all():
        raise InputError("the matrix has no spectrum: it is not finite")
    if (rows == rows[0]).all():
        return np.full(len(group.labels), np.nan)
    f = centred(rows - rows[0])
    f /= np.abs(f).max()
    power = group.power(f)
    assert np.isclose(power.sum(), np.sum(f**2), rtol=1e-6), "Parseval's identity fails"
    power[0] = 0.0
    power = power.clip(min=0)
    return power / power.sum()


def centred(rows: Floats) -> Floats:
    return rows - rows.mean(axis=0)


def mark_owner(task: Task, model: Any) -> None:
    """Note the task on a model's embeddings and head, for `symbol_rows` to check.

    Shape alone cannot tell n elements with "op" and "=" from the n + 2 elements of another task.
    """
    for name in ("W_E", "W_E_y", "W_U"):
        if (matrix := getattr(model, name, None)) is not None:
            _weight(matrix).groklab_task = task.spec


def symbol_rows(task: Task, matrix: Any) -> Floats:
    """The rows of the task's n elements, in float64: a model's "op" and "=" are left out."""
    matrix, n = _weight(matrix), task.n
    values = np.asarray(_to_numpy(matrix))
    if getattr(matrix, "groklab_by_column", False):  # a plug-in model's, noted when it was built
        values = values.T
    if values.ndim != 2 or len(values) not in (n, n + 2) or values.dtype.kind not in "biuf":
        raise InputError(
            f"expected real numbers with a row for each of {n} elements, "
            f"got {values.dtype} of shape {values.shape}"
        )
    if spec := getattr(matrix, "groklab_task", None):
        _check_owner(task, make_task(spec))
    elif len(values) != n:
        raise InputError(
            f"{task.name} has {n} elements, and the matrix has {len(values)} rows. If it is this "
            f"task's, and the last two rows are those of 'op' and '=', pass matrix[:{n}]"
        )
    return values[:n].astype(np.float64)


def _check_owner(task: Task, owner: Task) -> None:
    whose = f"this matrix is from a model of {owner.name}"
    if owner.n != task.n:
        raise InputError(f"{whose}, with {owner.n} elements, and {task.name} has {task.n}")
    if not np.array_equal(owner.table, task.table):
        warn(f"{whose}, whose table is not that of {task.name}")


def _weight(matrix: Any) -> Any:
    """A plug-in model's W_E or W_U may be a layer."""
    return getattr(matrix, "weight", matrix)


def _to_numpy(matrix: Any) -> Any:
    """From a tensor of any device and precision, without importing PyTorch."""
    if not hasattr(matrix, "detach"):
        return matrix
    return (matrix if matrix.is_complex() else matrix.cpu().double()).numpy(force=True)
