"""Finding the one table in a file's text, and cutting it into rows of cells."""

import csv
import math
import re
import sys
from collections import Counter
from itertools import chain, groupby, takewhile
from pathlib import Path
from typing import NamedTuple

from groklab.algebra.axioms import MAX_SYMBOLS, TOO_LARGE
from groklab.errors import InputError

Rows = list[list[str]]

MAX_BYTES = 128 << 20  # np.savetxt takes 100 MiB for the largest table
MAX_LINES = (MAX_SYMBOLS + 2) ** 2  # JSON and lists of equations have a line for each entry
MAX_LINE = 256 * MAX_SYMBOLS
HOLES = {
    "",
    "-1",
    "-",
    ".",
    "?",
    "_",
    "nan",
    "NaN",
    "NA",
    "<NA>",
    "N/A",
    "n/a",
    "#N/A",
    "null",
    "None",
    "fail",
}

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
# A line that starts with a spreadsheet's error, such as #REF!, is no comment.
COMMENT_OR_RULE = re.compile(r"\s*#(?![,;\t]|N/A|[A-Z/0]+[!?][,;\t])|(?=[-=+|:\s]*+$).*[-=]{3}")
FLOAT = re.compile(r"[-+]?\d+(\.\d*|(\.\d*)?[eE][-+]\d+)")
# function(*(_,_), [0,1,1,0])
MACE4 = re.compile(r"function\(\s*\S{1,99}\(_,\s*_\),\s*\[([^\[\]]*)\]")
# [| 1,2 | 2,1 |] or array2d(1..2, 1..2, [1,2,2,1])
MINIZINC = re.compile(r"\[\|([^\[\]]*)\|\s*\]|array2d\([^\[]{1,99}\[([^\[\]]*)\]")
# [[0,1],[1,0]] or {{1,2},{2,1}}, unless it is an element's name in quotes
NESTED = re.compile(r'(?<!")[\[{](?:\s*+[\[{][^\[\]{}]*+[\]}]\s*+,?)++\s*[\]}]')
# 1 + 1 = 0, where an operator that is no usual sign needs spaces around it
EQUATION = re.compile(r"([^\s=]{1,99}?)\s*(\s\S+\s|[-+*/^·∘×])\s*([^\s=]+)\s*=\s*([^\s=]*?)[.,;]?")


class Found(NamedTuple):
    rows: Rows
    syntax: str  # "commas", "Mace4", "equations" and so on
    heading: tuple[str, ...] = ()  # the last line of words above the rows, which may name columns
    comments: tuple[tuple[str, ...], ...] = ()  # the words of each comment above the rows


def find_table(path: Path) -> Found:
    """The table in a file, without its comments, rules, title and notes."""
    text = _read_text(path).replace("\\\n", "")  # GAP breaks a long line with a backslash
    every_line = text.split("\n")
    lines = [line for line in every_line if not COMMENT_OR_RULE.match(line)]
    text = "\n".join(lines)
    if tables := MACE4.findall(text):
        _check_alone(len(tables))
        return Found(_fold(tables[0]), "Mace4")
    if tables := MINIZINC.findall(text):
        _check_alone(len(tables))
        by_rows, flat = tables[0]
        return Found(_fold(flat) if flat else _list_items(by_rows.split("|")), "MiniZinc")
    if tables := NESTED.findall(text):
        around, _ = _delimited(NESTED.sub("\n", text).split("\n"))
        _check_alone(len(tables) + _count_squares(around))
        return Found(_list_items(re.findall(r"[\[{]([^\[\]{}]*)[\]}]", tables[0])), "nested lists")
    if not (filled := [line for line in lines if line.strip()]):
        raise InputError("it is empty")
    if 2 * sum("=" in line for line in filled) > len(filled):
        return Found(_equations(filled), "equations", ("x", "y", "answer"))
    rows, syntax = _delimited(lines)
    _check_alone(_count_squares(rows))
    found = _without_notes([row for row in rows if row], syntax)
    first = lines[rows.index(next(filter(any, found.rows)))]
    above = (line for line in takewhile(first.__ne__, every_line) if COMMENT_OR_RULE.match(line))
    # "# columns: y, x, answer" has three words.
    comments = tuple(_words(line.lstrip("# ").rpartition(":")[2]) for line in above)
    return _without_remarks(found._replace(comments=comments))


def number(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:
        return None


def _words(text: str) -> tuple[str, ...]:
    """Cut at every kind of separator."""
    return tuple(re.findall(r'[^\s,;|"]+', text))


def _read_text(path: Path) -> str:
    too_large = InputError(f"{TOO_LARGE}, in a file of at most {MAX_BYTES >> 20} MiB")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise too_large
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)  # a pipe has no size
    except UnicodeError:
        raise InputError("it is not UTF-8 text; save it as CSV in UTF-8") from None
    except OSError as error:
        raise InputError(error.strerror) from None
    if len(text) > MAX_BYTES or text.count("\n") > MAX_LINES:
        raise too_large
    return text


def _check_alone(tables: int) -> None:
    if tables > 1:
        raise InputError(
            f"it holds {tables} tables; save the one that you want in a file of its own"
        )


def _count_squares(rows: Rows) -> int:
    """How many runs of equally long rows are square, with or without a header."""
    runs = groupby(rows, key=lambda row: len(row) if sum(map(bool, row)) > 1 else 0)
    return sum(width > 1 and len(list(run)) in (width, width + 1) for width, run in runs)


def _fold(entries: str) -> Rows:
    """The rows of a table that is written as one list."""
    cells = list(map(sys.intern, entries.replace(",", " ").split()))
    n = math.isqrt(len(cells)) or 1
    return [cells[start : start + n] for start in range(0, len(cells), n)]


def _list_items(lists: list[str]) -> Rows:
    rows = (" ".join(items.split()).strip(",").replace("'", '"') for items in lists)
    return _whole_numbers([_split(row, "," if "," in row else " ") for row in rows])


def _equations(lines: list[str]) -> Rows:
    """x, y and the answer of each line such as `2 + 1 = 0`."""
    rows, operators, others = [], set(), []
    for line in lines:
        if match := EQUATION.fullmatch(" ".join(_bounded(line).split())):
            x, operator, y, answer = map(sys.intern, match.groups())
            rows.append([x, y, answer])
            operators.add(operator.strip())
        else:
            others.append(line.strip())
    # A line that starts as the equations do is no note, but one of them with a slip.
    starts = tuple({x + operator for x, _, _ in rows for operator in operators})
    for line in others:
        if "=" in line or "".join(line.split()).startswith(starts):
            raise InputError(f"the line {line[:60]!r} is not of the form x * y = z")
    _check_alone(len(operators))
    return rows


def _delimited(lines: list[str]) -> tuple[Rows, str]:
    """Cut at the first separator that half the lines have, outside quotes and parentheses."""
    filled = [line for line in lines if line.strip()]
    sample = filled[:: 1 + len(filled) // 32]
    bare = [re.sub(r'"[^"]*"|\([^()]*\)', "", line).strip().removesuffix(";") for line in sample]
    separator = " "
    for candidate in "\t;,|":
        least = 2 if candidate == "|" else 1  # Sage puts one bar after a row's name
        if sum(line.count(candidate) >= least for line in bare) >= max(2, len(bare) / 2):
            separator = candidate
            break
    rows = [_split(line, separator) if line.strip() else [] for line in lines]
    return _whole_numbers(rows), SEPARATORS[separator]


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = " ".join(_bounded(line).replace("|", " ").replace(";", " ").split())
    try:
        cells = next(csv.reader([_bounded(line)], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"it is no table: {error}") from None
    return [sys.intern(cell.strip()) for cell in cells]  # one copy of each text, to save memory


def _bounded(line: str) -> str:
    if len(line) > MAX_LINE:
        raise InputError(TOO_LARGE)
    return line


def _whole_numbers(rows: Rows) -> Rows:
    """With 3.0e+00 written 3, unless some number has a fraction."""
    floats = {cell: float(cell) for cell in set(chain.from_iterable(rows)) if FLOAT.fullmatch(cell)}
    if not floats or not all(value.is_integer() for value in floats.values()):
        return rows
    whole = {cell: str(int(value)) for cell, value in floats.items()}
    return [list(map(whole.get, row, row)) for row in rows]


def _without_notes(rows: Rows, syntax: str) -> Found:
    """A note stands above or below the table, and is mostly words that no other row has."""
    rows_with = Counter(chain.from_iterable(map(set, rows)))

    def is_note(row: list[str]) -> bool:
        cells = [cell for cell in row if cell]
        strange = [cell for cell in cells if rows_with[cell] == 1 and cell not in HOLES]
        words = _words(" ".join(cells))
        if len(words) > max(2, len(cells)) and all(rows_with[word] > 1 for word in words):
            return False  # a row with the wrong separator
        return None in map(number, strange) and 2 * len(strange) >= len(cells)

    body = [i for i, row in enumerate(rows) if any(row) and not is_note(row)]
    if not body:
        raise InputError("it holds no table")
    heading = next((row for row in reversed(rows[: body[0]]) if any(row)), [])
    kept = [row for i, row in enumerate(rows) if body[0] <= i <= body[-1] or not any(row)]
    return Found(kept, syntax, tuple(heading))


def _without_remarks(found: Found) -> Found:
    """A last column is remarks if it holds only words that no other column has."""
    filled = [row for row in found.rows if any(row)]
    last = max(
        len(row) - next(i for i, cell in enumerate(reversed(row), 1) if cell) for row in filled
    )
    remarks = {row[last] for row in filled if len(row) > last} - HOLES
    is_beside_a_table = last >= len(filled) - 1 or (last == 3 and len(filled) > 5)
    if (
        remarks
        and is_beside_a_table
        and last > 2
        and not 3 < len(found.heading) == last  # whose names may stand one place to the left
        and all(number(cell) is None for cell in remarks)
        and all(remarks.isdisjoint(row[:last]) for row in filled)
    ):
        comments = tuple(w[:last] if len(w) == last + 1 else w for w in found.comments)
        return Found(
            [row[:last] for row in found.rows], found.syntax, found.heading[:last], comments
        )
    return found
