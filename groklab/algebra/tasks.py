"""Tasks: an operation table whose entries a network has to fill in."""

import json
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import ArrayLike

from groklab.algebra.axioms import UNDEFINED, NotAGroup, Table, check_axioms, check_size
from groklab.algebra.families import built_in, is_prime
from groklab.algebra.tables import CHOICES, read_table
from groklab.algebra.vectors import encode_vectors, orthonormal_parts
from groklab.errors import InputError

MAX_NAME = 48  # a name is part of its runs' folder names
UNITS = "units"  # the basis of multiplication and division mod a prime
OPTION = re.compile(rf"{'|'.join(CHOICES)}|(name|elements|basis)=.*", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Task:
    """A square table to be learned: `table[x, y]` is the answer, or -1 where there is none.

    Get one from `make_task` or `Task.from_table`.
    """

    name: str
    """For titles and run ids."""
    table: Table
    elements: Sequence[str] = ()
    """Their names, in the order of the table's rows; by default their numbers."""
    basis: str | None = None
    """What spectra are taken in, if not the table's own irreps: see `with_basis`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "table", _checked(self.table))
        given = list(map(str, self.elements))
        object.__setattr__(self, "elements", tuple(given or map(str, range(self.n))))
        if not len(self.elements) == len(set(self.elements)) == self.n:
            raise InputError(f"a table of {self.n} elements needs {self.n} different names")
        name = self.name
        is_line = isinstance(name, str) and name != "" and name.isprintable()
        if not is_line or (len(name) > MAX_NAME and not self._is_built_in()):
            raise InputError(f"a task's name is a line of 1 to {MAX_NAME} characters: {name!r}")
        if self.basis is not None:
            object.__setattr__(self, "basis", _checked_basis(self.basis, self.n))

    @classmethod
    def from_table(
        cls, array: ArrayLike, name: str | None = None, elements: Sequence[str] = ()
    ) -> "Task":
        """A task from any n × n array of integers from 0 to n - 1, where -1 leaves an equation out.

        `name` is for titles and run ids, and `elements` are the names of the rows.

        >>> Task.from_table([[0, 1], [1, -1]], name="xor", elements="FT").equations.tolist()
        [[0, 0, 0], [0, 1, 1], [1, 0, 1]]
        """
        table = _checked(array)
        return cls(f"table:{len(table)}" if name is None else name, table, elements)

    def named(self, name: str) -> "Task":
        """This task under another name, which gives its runs other ids."""
        return replace(self, name=name)

    def with_basis(self, basis: Any) -> "Task":
        """This task with its spectra taken in another basis, in the records of its runs too.

        `basis` is one of: a group with as many elements, as a task or a spec; "units", the
        multiplicative characters mod a prime; {label: vectors [n] or [n, k]}; or a matrix [n, k]
        with one vector in each column.

        >>> make_task("mod_sub:7").with_basis("cyclic:7").spec
        'mod_sub:7#basis=cyclic:7'
        """
        return replace(self, basis=basis)

    @property
    def n(self) -> int:
        """The number of elements."""
        return len(self.table)

    @cached_property
    def spec(self) -> str:
        """The string from which `make_task` rebuilds this task, with no file needed."""
        spec, options = self.name, {}
        if not self._is_built_in():
            spec = "table:" + ";".join(" ".join(map(str, row)) for row in self.table.tolist())
            if not self.name.startswith("table:"):
                options["name"] = self.name
        if self.elements != tuple(map(str, range(self.n))):
            options["elements"] = json.dumps(self.elements, ensure_ascii=False)
        if self.basis is not None:
            options["basis"] = self.basis
        escapes = {ord("%"): "%25", ord("#"): "%23"}
        return spec + "".join(f"#{key}={text.translate(escapes)}" for key, text in options.items())

    @cached_property
    def equations(self) -> Table:
        """Every defined (x, y, answer), sorted by x and then y: [equations, 3]."""
        x, y = np.nonzero(self.table != UNDEFINED)
        return np.stack([x, y, self.table[x, y]], axis=1)

    def _is_built_in(self) -> bool:
        try:
            name, table = built_in(self.name)
        except InputError:
            return False
        return name == self.name and np.array_equal(table, self.table)


def _checked(array: Any) -> Table:
    """A read-only copy, since tasks and their irreps are cached."""
    if not hasattr(array, "__len__"):
        raise InputError("an operation table must be a square array")
    check_size(len(array))
    try:
        table = np.array(array)
    except ValueError:
        raise InputError("the table is ragged: its rows differ in length") from None
    if table.ndim != 2 or table.shape[0] != table.shape[1]:
        raise InputError(f"an operation table must be square, not of shape {table.shape}")
    n = len(table)
    if table.dtype.kind not in "iuf" or not np.isin(table, np.arange(UNDEFINED, n)).all():
        raise InputError(f"table entries must be integers from 0 to {n - 1}, or -1 for none")
    table = table.astype(np.int64, copy=False)
    table.flags.writeable = False
    return table


def _checked_basis(basis: Any, n: int) -> str:
    """A basis as text: "units", a group's spec, or vectors in JSON."""
    if isinstance(basis, str) and basis.startswith("{"):
        basis = _from_json(basis, dict)
    if not isinstance(basis, str | Task):
        orthonormal_parts(text := encode_vectors(basis), n)
        return text
    if basis == UNITS:
        if n < 3 or not is_prime(n):
            raise InputError(f"the basis {UNITS!r} needs an odd prime number of elements, not {n}")
        return UNITS
    group = make_task(basis)
    if group.n != n:
        raise InputError(f"the basis {group.name} has {group.n} elements, and the task has {n}")
    try:
        check_axioms(group.table, group.elements)
    except NotAGroup as error:
        raise InputError(f"the basis {group.name} is {error}") from None
    return group.spec.partition("#")[0]


def _from_json(text: str, kind: type) -> Any:
    try:
        if isinstance(value := json.loads(text), kind):
            return value
    except ValueError:
        pass
    raise InputError(f"a task's option is no {kind.__name__} in JSON: {text[:60]}")


def make_task(spec: str | Task) -> Task:
    """The task that a spec names. docs/tasks.md lists the specs, file layouts and options.

    `spec` is a built-in such as `dihedral:48`, rows such as `table:0 1;1 0`, or a file as
    `csv:PATH`, followed by any options such as `#name=S3`. For a file, a line on standard error
    says what was read. A task is returned as it is.

    >>> make_task("mod_sub:3").table.tolist()
    [[0, 2, 1], [1, 0, 2], [2, 1, 0]]
    """
    if isinstance(spec, Task):
        return spec
    if not isinstance(spec, str):
        raise InputError(
            f"a task is a Task or a spec such as 'dihedral:48', not a {type(spec).__name__}. "
            "For an array, call Task.from_table"
        )
    if not spec.startswith("csv:"):
        return _from_spec(spec)
    source, options = _split_options(spec)
    path = Path(source.removeprefix("csv:"))
    choices = [choice for choice in CHOICES if options.pop(choice, None) is not None]
    table, elements, layout, _ = read_table(path, choices)
    task = _with_options(Task.from_table(table, elements=elements), options)
    try:
        check_axioms(task.table, task.elements)
        kind = "a group"
    except NotAGroup as error:
        kind = str(error)
    holes = f", {count} undefined" if (count := (table == UNDEFINED).sum()) else ""
    print(f"Read {path}: order {task.n}{holes}; {kind}; {layout}", file=sys.stderr)
    return task


@lru_cache(maxsize=8)
def _from_spec(spec: str) -> Task:
    source, options = _split_options(spec)
    if not source.startswith("table:"):
        return _with_options(Task(*built_in(source)), options)
    lines = source.removeprefix("table:").split(";")
    rows = filter(None, (re.findall(r'[^,\s"]+', line) for line in lines))
    try:
        numbers = [[float(cell) for cell in row] for row in rows]
    except ValueError as error:
        raise InputError(f"table:ROWS holds integers alone, with no header: {error}") from None
    return _with_options(Task.from_table(numbers), options)


def _split_options(spec: str) -> tuple[str, dict[str, str]]:
    """Options are taken from the end, so that a path may hold a # of its own."""
    pieces, options = spec.split("#"), dict[str, str]()
    while len(pieces) > 1 and OPTION.fullmatch(pieces[-1]):
        key, _, text = pieces.pop().partition("=")
        options.setdefault(key, unquote(text))
    return "#".join(pieces), options


def _with_options(task: Task, options: dict[str, Any]) -> Task:
    if stray := options.keys() & set(CHOICES):
        raise InputError(f"#{min(stray)} says how to read a file, and needs csv:PATH")
    if "elements" in options:
        options["elements"] = _from_json(options["elements"], list)
    return replace(task, **options) if options else task
