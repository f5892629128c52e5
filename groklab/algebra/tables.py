"""Reading an operation table from a file. docs/tasks.md lists the layouts.

Every layout that could apply is tried. If two of them fit, the file is refused, and the message
gives the option that chooses one.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from groklab.algebra.axioms import UNDEFINED, Table, check_size, is_latin
from groklab.algebra.cells import HOLES, Found, Rows, find_table, number
from groklab.errors import InputError

Cells = NDArray[Any]  # of str

LAYOUTS, NUMBERINGS = ("plain", "bordered", "long"), ("from0", "from1")
CHOICES = LAYOUTS + NUMBERINGS
OPERAND_COLUMNS = [("x", "y"), ("a", "b"), ("left", "right")]


class Reading(NamedTuple):
    table: Table
    elements: Sequence[str]
    layout: str  # in words
    options: str = ""  # those that select this reading


def read_table(path: Path, choices: Collection[str] = ()) -> Reading:
    """The table in a file. `choices`, from `CHOICES`, settle how to read one with two readings."""
    try:
        for rivals in (LAYOUTS, NUMBERINGS):
            if len(chosen := [f"#{choice}" for choice in rivals if choice in choices]) > 1:
                raise InputError(f"give only one of {' and '.join(chosen)}")
        found = find_table(path)
        grid = _grid(found.rows)
        filled = _without_margins(grid)
        heading = _heading(found, filled)
        if _is_long(heading, filled, choices):
            reading = _long(grid, heading, "long" in choices)
        else:
            reading = _square(_with_commented_header(grid, found), found.syntax, choices)
        check_size(len(reading.table))
    except InputError as error:
        raise InputError(f"cannot read the table {path}: {error}") from None
    return reading._replace(layout=f"{found.syntax}, {reading.layout}")


def _grid(rows: Rows) -> Cells:
    """The rows as a rectangle, without a first line that gives the size."""
    filled = [row for row in rows if any(row)]
    if len(filled) < 2:
        raise InputError("a table has a line for each of at least 2 elements")
    size, *rest = (cell for cell in filled[0] if cell)
    if size == str(len(filled) - 1) and rest in ([], [size]) and len(filled[0]) < len(filled):
        rows = rows[rows.index(filled.pop(0)) + 1 :]
    width = Counter(map(len, reversed(filled))).most_common(1)[0][0]
    check_size(max(2, min(len(filled), width) - 8))  # with room for borders and margins
    if len(filled[0]) == width - 1 and len(filled) == width:
        filled[0].insert(0, "")  # a header with no corner
    for i, row in enumerate(filled):
        if len(row) < width or any(row[width:]):
            raise InputError(f"it is ragged: row {i + 1} has {len(row)} cells, others {width}")
    return np.array([row[:width] if any(row) else [""] * width for row in rows], dtype=object)


def _without_margins(grid: Cells) -> Cells:
    """Without empty rows, and the empty columns at either side. One further in is all holes."""
    columns = np.flatnonzero((grid != "").any(axis=0))
    return grid[(grid != "").any(axis=1), columns[0] : columns[-1] + 1]


def _heading(found: Found, grid: Cells) -> Sequence[str]:
    """The line that may name a list's columns. NumPy's `savetxt` writes it as a comment."""
    height, width = grid.shape
    if _named_columns(found.heading) or height <= width:
        return found.heading
    fitting = [words for words in reversed(found.comments) if len(words) == width]
    # A longer comment counts only where it has the word "answer", since it may be prose.
    parts = (
        words[i : i + width] for words in found.comments for i in range(len(words) - width + 1)
    )
    fitting += [part for part in parts if "answer" in part and _named_columns(part)]
    return next(filter(_named_columns, fitting), found.heading or next(iter(fitting), ()))


def _with_commented_header(grid: Cells, found: Found) -> Cells:
    """With a comment on top, if it lists the names in the first column, in any order."""
    height, width = grid.shape
    for words in found.comments if width == height + 1 else ():
        if len(words) <= width and sorted(words[-height:]) == sorted(grid[:, 0]):
            return np.vstack([np.array(["", *words[-height:]], dtype=object), grid])
    return grid


def _is_long(heading: Sequence[str], grid: Cells, choices: Collection[str]) -> bool:
    """Whether each row is one equation. Four rows of three may also be a header and a square."""
    if "plain" in choices or "bordered" in choices:
        return False
    if "long" in choices or _named_columns(heading):
        return True
    height, width = grid.shape
    return width == 3 and (height > 4 or (height == 4 and len(set(grid.flat) - HOLES) == 2))


def _named_columns(heading: Sequence[str]) -> list[int]:
    """The places of x, y and the answer, if the heading tells them."""
    names = [name.lower() for name in heading]
    pair = next((pair for pair in OPERAND_COLUMNS if set(pair) <= set(names)), ())
    others = ["answer"] if "answer" in names else [n for n in names if n and n not in pair]
    if not pair or len(others) != 1:
        return []
    x, y, answer = (names.index(name) for name in (*pair, *others))
    is_title = min(x, y) < answer < max(x, y) and others != ["answer"]  # such as "x + y"
    return [] if is_title else [x, y, answer]


def _long(grid: Cells, heading: Sequence[str], as_written: bool) -> Reading:
    """A row for each equation. The elements are the operands that occur."""
    filled = _without_margins(grid)
    if 3 <= len(heading) < filled.shape[1]:  # pandas and R print no name above an index
        if filled.shape[1] > len(heading) + 1 or len(set(filled[:, 0])) < len(filled):
            raise InputError(f"its header has {len(heading)} names, but it has {_shape(filled)}")
        grid = filled[:, 1:]
    if (columns := _named_columns(heading)) and max(columns) < grid.shape[1]:
        grid = grid[:, columns]
    elif sum(map(bool, heading)) == 3 and not as_written:
        raise InputError(
            f"its columns are {', '.join(filter(None, heading))}. Call them x, y and answer, or "
            "add #long to the path if they are in that order"
        )
    if (grid := _without_margins(grid)).shape[1] != 3:
        raise InputError(f"a list needs the columns x, y and answer, and it has {_shape(grid)}")
    first = grid[0].tolist()
    if (first == _counting(3, 0) or _named_columns(first)) and not columns and not as_written:
        raise InputError(
            f"its first row, {', '.join(first)}, could be a header. If so, call the columns x, y "
            "and answer; if it is an equation, add #long to the path"
        )
    uses = Counter(grid[:, :2].T.flat)
    if missing := uses.keys() & HOLES - {"-1"}:
        row = np.argwhere(grid[:, :2] == missing.pop())[0, 0]
        raise InputError(f"equation {row + 1} lacks an operand")
    names, n = list(uses), len(uses)
    check_size(n)
    if None not in map(number, names):
        names.sort(key=float)
    rarest = min(names, key=uses.__getitem__)
    if uses[rarest] == 1 and names not in (_counting(n, 0), _counting(n, 1)) and not as_written:
        raise InputError(
            f"the operand {rarest!r} occurs only once. If it is no slip, add #long to the path"
        )
    ids = dict.fromkeys(HOLES, UNDEFINED) | {name: i for i, name in enumerate(names)}
    x, y, answer = _look_up(grid, ids, "an operand of any equation").T
    table = np.full((n, n), UNDEFINED)
    table[x, y] = answer
    if (clashes := table[x, y] != answer).any():
        a, b, _ = grid[clashes.argmax()]
        raise InputError(f"it gives two answers for x = {a}, y = {b}")
    return Reading(table, names, f"a list of {len(grid)}")


def _square(grid: Cells, syntax: str, choices: Collection[str]) -> Reading:
    """The one reading that fits, with a border or without."""
    trimmed = _without_margins(grid)
    layouts = [name for name in LAYOUTS if name in choices] or ["plain", "bordered"]
    if syntax in ("Mace4", "MiniZinc"):
        layouts = ["plain"]
    first = next((i for i, name in enumerate(NUMBERINGS) if name in choices), None)
    readings, errors = [], {}
    if "plain" in layouts:
        try:  # an empty row or column is a margin, unless the table is square only with it
            whole = grid if _is_square(grid) and not _is_square(trimmed) else trimmed
            readings += _plain(whole, first, zero_may_be_hole=syntax == "MiniZinc")
        except InputError as error:
            errors["with no border"] = str(error)
    for candidate in (trimmed, grid) if "bordered" in layouts else ():
        try:
            readings.append(_bordered(candidate, first))
        except InputError as error:
            errors.setdefault("with a border", str(error))
            continue
        if _is_square(candidate) and number(candidate[0, 0]) is None:
            return readings[-1]  # the corner is blank or a sign, as a border's is
        errors.pop("with a border", None)
        break
    if not readings:
        # A word in the corner is more likely a border's than a bad entry, so that reason is first.
        tried = list(errors) if number(trimmed[0, 0]) is not None else list(reversed(errors))
        reasons = "; ".join(f"{layout}, {errors[layout]}" for layout in tried)
        raise InputError(reasons if len(set(errors.values())) > 1 else errors[tried[0]])
    if "with a border" in errors and _seems_bordered(trimmed) and not is_latin(readings[0].table):
        raise InputError(
            f"its first row or column counts like a border, but {errors['with a border']}. "
            "If every cell is an entry, add #plain to the path"
        )
    return _only(readings)


def _only(readings: list[Reading]) -> Reading:
    """Refuse several readings, unless one is a Latin square and the rest leave an element unused."""
    used = [reading for reading in readings if _uses_every_element(reading.table)]
    if len(used) == 1 and is_latin(used[0].table):
        by_chance = used[0].options == "#bordered" and len(used[0].table) == 2
        if not by_chance:
            return used[0]
    if len(readings) > 1:
        ways = (f"{r.options} for {len(r.table)} elements ({r.layout})" for r in readings)
        raise InputError(f"it has {len(readings)} readings. Add to the path {', or '.join(ways)}")
    return readings[0]


def _plain(grid: Cells, first: int | None, zero_may_be_hole: bool) -> list[Reading]:
    """Entries alone: numbers from `first`, or names in the order of the first row and column."""
    if not _is_square(grid):
        raise InputError(f"a file holds one square table, and it has {_shape(grid)}")
    n, names = len(grid), grid[0].tolist()
    words = [name for name in names if number(name) is None and name not in HOLES]
    if len(words) > 1:
        if names != grid[:, 0].tolist():
            raise InputError(
                "a table of names needs the identity first, so that its first row and first "
                "column are the same. If they are not, add a row and a column of names"
            )
        table = _named(grid, names, names, names, names)
        return [Reading(table, names, "names with no border, the identity first", "#plain")]
    values = {cell: number(cell) for cell in set(grid.flat) - HOLES}
    has_0, has_n = 0 in values.values(), n in values.values()
    if first is not None:
        firsts = [first]
    elif not has_n:
        firsts = [0] if has_0 and not zero_may_be_hole else [0, 1]
    elif not has_0 or zero_may_be_hole or _counting(n, 1) in (names, grid[:, 0].tolist()):
        firsts = [1]
    else:
        raise InputError(
            f"its {n} elements run from 0 to {n}. If they count from 1 and 0 is a hole, add #from1 "
            f"to the path; if they count from 0, mend each {n}, or make it -1 for a hole"
        )
    readings = []
    for start in firsts:  # counting from 1 makes a 0 into -1, which is UNDEFINED
        ids = {
            c: int(v) - start for c, v in values.items() if v is not None and v in range(n + start)
        }
        wanted = f"one of the integers from {start} to {n - 1 + start}"
        table = _look_up(grid, dict.fromkeys(HOLES, UNDEFINED) | ids, wanted)
        options = f"#plain#from{start}" if len(firsts) > 1 else "#plain"
        readings.append(Reading(table, _counting(n, start), f"numbered from {start}", options))
    return readings


def _bordered(grid: Cells, first: int | None) -> Reading:
    """A first row, a first column or both that name the elements, or merely count them."""
    height, width = grid.shape
    if abs(height - width) > 1 or max(height, width) < 3:
        raise InputError(f"a file holds one square table, and it has {_shape(grid)}")
    top, left = int(height >= width), int(width >= height)
    body, n = grid[top:, left:], height - top
    columns = grid[0, left:].tolist() if top else grid[:, 0].tolist()
    rows = grid[top:, 0].tolist() if left else columns
    order = names = rows
    if set(rows) in (set(_counting(n, 0)), set(_counting(n, 1))):
        order = names = sorted(rows, key=int)
        if first is None and str(n) in body and "0" not in body:
            first = 1  # pandas counts rows from 0 whatever the entries are
        if first is not None:
            names = _counting(n, first)
            body = np.where((body == "0") & (first == 1), "", body)
    border = "a border" if top and left else "a header" if top else "row names"
    return Reading(_named(body, rows, columns, order, names), names, border, "#bordered")


def _named(
    body: Cells, rows: list[str], columns: list[str], order: list[str], names: list[str]
) -> Table:
    """The body with its `rows` and `columns` put in `order`, and each entry's place in `names`."""
    if "" in rows or len(set(rows)) < len(rows):
        raise InputError("each element needs a name of its own, and one is blank or repeated")
    if odd := sorted(set(rows) ^ set(columns)):
        listed = ", ".join(map(repr, odd[:4]))
        raise InputError(f"each of these names a row or a column, but not both: {listed}")
    ids = dict.fromkeys(HOLES, UNDEFINED) | {name: i for i, name in enumerate(names)}
    table = _look_up(body, ids, "the name of an element")
    return table[np.ix_(list(map(rows.index, order)), list(map(columns.index, order)))]


def _look_up(body: Cells, ids: dict[str, int], wanted: str) -> Table:
    try:
        return np.fromiter(map(ids.__getitem__, body.flat), np.int64).reshape(body.shape)
    except KeyError as error:
        x, y = np.argwhere(body == error.args[0])[0] + 1
        raise InputError(f"the entry {error} in row {x}, column {y} is not {wanted}") from None


def _seems_bordered(grid: Cells) -> bool:
    """Whether the first row or column counts, after a corner that is no further element."""
    n, corner = len(grid) - 1, grid[0, 0]
    edges = grid[0, 1:].tolist(), grid[1:, 0].tolist()
    counts = [edge for edge in edges if edge in (_counting(n, 0), _counting(n, 1))]
    return n > 2 and any(corner in HOLES or corner in edge for edge in counts)


def _uses_every_element(table: Table) -> bool:
    """As x, as y and as an answer."""
    x, y = np.nonzero(table != UNDEFINED)
    return all(len(np.unique(role)) == len(table) for role in (x, y, table[x, y]))


def _counting(n: int, first: int) -> list[str]:
    return [str(first + i) for i in range(n)]


def _is_square(grid: Cells) -> bool:
    return bool(grid.shape[0] == grid.shape[1])


def _shape(grid: Cells) -> str:
    return "{} rows of {} cells".format(*grid.shape)
