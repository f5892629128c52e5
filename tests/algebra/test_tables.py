"""Table files, written by the libraries that people use or in their programs' layouts."""

import io
import itertools
import json
import string
import textwrap
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from groklab import InputError, RunConfig, Task, make_task
from groklab.algebra import cells


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def bordered(table, names, corner):
    body = [[names[v] if v >= 0 else "" for v in row] for row in table]
    return [[corner, *names], *([name, *row] for name, row in zip(names, body, strict=True))]


def words(n):
    return ["e", *(f"g{i}" for i in range(1, n))]


def cycles(n):
    return ["()", *(f"(1,{i + 1})(2,3)" for i in range(1, n))]


def letters(n):
    pairs = itertools.product(string.ascii_lowercase, repeat=1 if n <= 26 else 2)
    return ["".join(pair) for pair in itertools.islice(pairs, n)]


def from_0(n):
    return [str(i) for i in range(n)]


def from_1(n):
    return [str(i + 1) for i in range(n)]


def gap(table):
    rows = ("[ " + ", ".join(map(str, row)) + " ]" for row in table + 1)
    wrapped = (textwrap.fill(row, 76, subsequent_indent="      ") for row in rows)
    return "[ " + ",\n  ".join(wrapped) + " ]\n"


def sage(table, names):
    (corner, *header), *rows = bordered(table, names, "*")
    body = "".join(f"{name}| {' '.join(row)}\n" for name, *row in rows)
    return f"{corner}  {' '.join(header)}\n +{'-' * 2 * len(names)}\n{body}"


def savetxt(table, **options):
    np.savetxt(buffer := io.StringIO(), table, **options)
    return buffer.getvalue()


def frame(table, names):
    return pd.DataFrame(np.array(names)[table], names, names)


def triples(table, names):
    return [[names[x], names[y], names[z]] for x, y, z in Task.from_table(table).equations]


def long_frame(table, names, columns=("x", "y", "answer")):
    return pd.DataFrame(triples(table, names), columns=columns)


def mace4(table):
    body = ",\n".join("        " + ",".join(map(str, row)) for row in table)
    return (
        "x * y = y * x.\n=========== MODEL ===========\n\n"
        f"interpretation( {len(table)}, [number = 1,seconds = 0], [\n    function(e, [0]),\n"
        f"    function('(_), {table[0].tolist()}),\n    function(*(_,_), [\n{body}])]).\n"
    )


def minizinc(table):
    return f"N={len(table)};\nstart=\n[|\n" + lines(table, ", ").replace("\n", " |\n") + "];\n"


def padded(rows):
    return [["", *row, *[""] * (max(map(len, rows)) - len(row))] for row in rows]


# name: (how the elements are called, the text)
LAYOUTS = {
    "clean": (from_0, lambda t, _: lines(t)),
    "one-based": (from_1, lambda t, _: lines(t + 1)),
    "gap": (from_1, lambda t, _: gap(t)),
    "gap session": (from_1, lambda t, _: f"gap> MultiplicationTable(G);\n{gap(t)}gap> "),
    "json": (from_0, lambda t, _: json.dumps(t.tolist())),
    "indented json": (from_0, lambda t, _: json.dumps(t.tolist(), indent=2)),
    "json of names": (cycles, lambda t, n: json.dumps(bordered(t, n, "*"))),
    "numpy print": (from_0, lambda t, _: np.array2string(t, threshold=10**6)),
    "numpy repr": (from_0, lambda t, _: f"array({t.tolist()}, dtype=int32)"),
    "savetxt": (from_0, lambda t, _: savetxt(t, header="multiplication table")),
    "size first": (from_0, lambda t, _: f"{len(t)}\n" + lines(t, " ")),
    "sage": (letters, sage),
    "sage permutations": (cycles, sage),
    "pandas": (from_0, lambda t, _: pd.DataFrame(t).to_csv()),
    "pandas, no index": (from_0, lambda t, _: pd.DataFrame(t).to_csv(index=False)),
    "pandas, no header": (from_0, lambda t, _: pd.DataFrame(t).to_csv(header=False)),
    "pandas of gap": (from_1, lambda t, _: pd.DataFrame(t + 1).to_csv()),
    "pandas print": (words, lambda t, n: frame(t, n).to_string()),
    "pandas, quoted": (cycles, lambda t, n: frame(t, n).to_csv()),
    "columns reversed": (words, lambda t, n: frame(t, n).iloc[:, ::-1].to_csv(sep="\t")),
    "rows reversed": (from_0, lambda t, n: frame(t, n).iloc[::-1].to_csv()),
    "markdown": (words, lambda t, n: frame(t, n).to_markdown()),
    "zero corner": (from_0, lambda t, n: lines(bordered(t, n, 0))),
    "named": (words, lambda t, n: lines(bordered(t, n, "*"))),
    "commas in names": (cycles, lambda t, n: lines(bordered(t, n, "*"), ";")),
    "titled": (words, lambda t, n: "Cayley table\n\n" + lines(bordered(t, n, ""), ";")),
    "then notes": (from_0, lambda t, _: f"Table {t.tolist()}\nProves [1,3,8,23,43]\n"),
    "mathematica": (from_1, lambda t, _: str((t + 1).tolist()).replace("[", "{").replace("]", "}")),
    "trailing commas": (from_0, lambda t, _: lines(t).replace("\n", ",\n")),
    "mace4": (from_0, lambda t, _: mace4(t)),
    "minizinc": (from_1, lambda t, _: minizinc(t + 1)),
    "minizinc from 0": (from_0, lambda t, _: minizinc(t)),
    "array2d": (from_1, lambda t, _: f"q = array2d(1..n, 1..n, {(t + 1).ravel().tolist()});"),
    "equations": (from_0, lambda t, n: "".join(f"{x} + {y} = {z}\n" for x, y, z in triples(t, n))),
    "tight equations": (
        words,
        lambda t, n: "".join(f"{x}*{y}={z}.\n" for x, y, z in triples(t, n)),
    ),
    "long": (from_0, lambda t, n: long_frame(t, n).to_csv(index=False)),
    "long, no header": (from_1, lambda t, n: lines(triples(t, n)[::-1], " ")),
    "long, with an index": (cycles, lambda t, n: long_frame(t, n, ["a", "b", "a*b"]).to_csv()),
    "long, answer first": (words, lambda t, n: long_frame(t, n).iloc[:, ::-1].to_csv(index=False)),
    "long, printed": (from_0, lambda t, n: long_frame(t, n).to_string()),
    "long, from R": (words, lambda t, n: long_frame(t, n).to_csv(index_label=False)),
    "titled by its operation": (from_0, lambda t, _: "x + y\n" + lines(t, " ")),
    "long, with remarks": (from_0, lambda t, n: long_frame(t, n).assign(note="ok").to_csv()),
    "sheet": (
        words,
        lambda t, n: lines(padded([["Table 1"], [], *bordered(t, n, "·"), [], ["From GAP"]])),
    ),
}


@pytest.fixture
def read(tmp_path):
    def read(text, options=""):
        (tmp_path / "t#1.csv").write_bytes(text.encode())
        return make_task(f"csv:{tmp_path / 't#1.csv'}{options}")

    return read


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_at_several_sizes(read, layout):
    naming, write = LAYOUTS[layout]
    for spec in ("cyclic:2", "cyclic:3", "cyclic:4", "symmetric:3", "dihedral:6", "dihedral:20"):
        if (spec, layout) == ("cyclic:2", "zero corner"):
            continue  # as likely a table of three elements, so it needs an option
        table = make_task(spec).table
        names = naming(len(table))
        text = write(table, names)
        for saved in (text, "\ufeff" + text.replace("\n", "\r\n")):
            task = read(saved)
            assert (task.table.tolist(), list(task.elements)) == (table.tolist(), names), saved


@pytest.mark.parametrize("seed", range(6))
def test_holes_and_tables_with_no_structure(read, seed):
    rng, n = np.random.default_rng(seed), 5 + 3 * seed
    table = np.where(rng.random((n, n)) < 0.15, -1, rng.integers(n, size=(n, n)))
    table[1, 1:3] = 0, n - 1
    blank = pd.DataFrame(table).mask(table < 0)
    for text in (
        lines(table),
        lines(np.where(table < 0, "", table.astype(str))),
        blank.to_csv(),
        (blank + 1).to_csv(header=False, index=False),
        blank.to_json(orient="values"),
        savetxt(blank),
        blank.astype("Int64").to_string(),
        lines(bordered(table, words(n), "*")),
        long_frame(table, from_0(n)).sample(frac=1, random_state=0).to_csv(),
        minizinc(table + 1),
    ):
        assert read(text).table.tolist() == table.tolist(), text
    assert read(lines(table + 1), "#from1").table.tolist() == table.tolist()


@pytest.mark.parametrize("spec", ["symmetric:3", "cyclic:9", "dihedral:12"])
def test_zero_is_a_hole_in_a_table_that_counts_from_one(read, spec):
    table = make_task(spec).table.copy()
    table[[1, 4], [2, -1]] = -1
    assert read(lines(table + 1)).table.tolist() == table.tolist()


def test_a_hole_in_the_corner_makes_no_border(read):
    table = make_task("symmetric:3").table
    assert read(lines(table)[1:]).table.ravel().tolist() == [-1, *table.ravel()[1:]]


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("place", range(5))
@pytest.mark.parametrize("transposed", [False, True])
def test_an_empty_row_or_column_is_holes(read, transposed, place, index, header):
    """Division mod 5, with the 0 that cannot divide in each place."""
    old = np.roll(range(5), place)
    table = np.append(np.argsort(old), -1)[make_task("mod_div:5").table[np.ix_(old, old)]]
    table = table.T if transposed else table
    text = pd.DataFrame(table).mask(table < 0).to_csv(header=header, index=index)
    try:
        task = read(text)
    except InputError as error:  # the empty line may be a margin, and the border entries
        assert header != index and "2 readings" in str(error)
        task = read(text, "#bordered")
    assert task.table.tolist() == table.tolist()


def test_an_index_and_then_an_empty_column_needs_no_option(read):
    table = make_task("mod_div:7").table
    text = pd.DataFrame(table).mask(table < 0).to_csv(header=False)
    assert read(text).table.tolist() == table.tolist()


def test_names_stay_text(read):
    table = make_task("cyclic:4").table
    for names in (["1", "i", "-1", "-i"], ["00", "01", "1", "1e2"], ["NA", "#a", "50%", "α β"]):
        task = read(lines(bordered(table, names, "*"), ";").replace("\n#a", '\n"#a"'))
        again = make_task(RunConfig(task=task).task)
        assert (again.table.tolist(), list(again.elements)) == (table.tolist(), names)


def test_names_with_no_border(read):
    table = make_task("symmetric:3").table
    assert read(lines(np.array(words(6))[table])).table.tolist() == table.tolist()


def test_one_line_says_what_was_read(read, capsys):
    read(gap(make_task("symmetric:3").table))
    read("*;a;b;c\na;a;b;c\nb;b;;a\nc;c;a;b")
    out, error = capsys.readouterr()
    assert not out and [line.partition(".csv: ")[2] for line in error.splitlines()] == [
        "order 6; a group; nested lists, numbered from 1",
        "order 3, 1 undefined; not a group: b·b is undefined; semicolons, a border",
    ]


def test_two_readings_are_refused_until_one_is_chosen(read):
    group, product = make_task("symmetric:3").table, np.outer(range(6), range(6)) % 6
    for table, names in ((group, from_1(6)), (product, from_0(6))):
        text = lines(bordered(table, names, 0))
        with pytest.raises(InputError, match=r"#plain for 7 elements.*#bordered for 6"):
            read(text)
        assert read(text, "#bordered").table.tolist() == table.tolist()
        assert read(text, "#name=mine#plain").n == 7


def test_a_monoid_that_could_have_a_border_needs_an_option(read):
    table = np.maximum.outer(range(5), range(5))
    with pytest.raises(InputError, match=r"#plain for 5 elements.*#bordered for 4"):
        read(lines(table))
    assert read(lines(table), "#plain").table.tolist() == table.tolist()
    assert read(mace4(table)).table.tolist() == table.tolist()
    with pytest.raises(InputError, match="only one of #plain and #bordered"):
        read(lines(table), "#bordered#plain")


@pytest.mark.parametrize(("corner", "naming", "slip"), [(0, from_0, 6), ("", from_1, 7)])
def test_a_slip_inside_a_border_of_numbers_is_no_further_element(read, corner, naming, slip):
    rows = bordered(make_task("symmetric:3").table, naming(6), corner)
    rows[2][3] = slip
    with pytest.raises(InputError, match=f"'{slip}' in row 2, column 3.*#plain"):
        read(lines(rows))
    assert read(lines(rows), "#plain").n == 7


def test_numbers_that_may_count_from_0_or_from_1(read):
    table = np.array([[1, 2, 2], [2, 2, 1], [1, 1, 2]])
    with pytest.raises(InputError, match=r"#from0 for 3 elements.*#from1 for 3"):
        read(lines(table))
    for first in (0, 1):
        assert read(lines(table), f"#from{first}").table.tolist() == (table - first).tolist()
    with pytest.raises(InputError, match=r"#from0.*#from1"):
        read(minizinc([[1, 0, 0], [0, 0, 1], [2, 0, 0]]))


def test_columns_of_unknown_meaning_are_not_taken_in_order_unasked(read):
    table = make_task("symmetric:3").table
    text = long_frame(table, from_0(6), ["p", "q", "r"]).to_csv(index=False)
    with pytest.raises(InputError, match=r"columns are p, q, r.*#long"):
        read(text)
    assert read(text, "#long").table.tolist() == table.tolist()


@pytest.mark.parametrize(("naming", "header"), [(from_0, [0, 1, 2]), (letters, ["a", "b", "c"])])
def test_a_header_of_elements_is_not_taken_for_an_equation(read, naming, header):
    table = make_task("symmetric:3").table.copy()
    table[0, 1] = -1  # so that no equation contradicts the header
    text = long_frame(table, naming(6), header).to_csv(index=False)
    with pytest.raises(InputError, match=r"could be a header.*#long"):
        read(text)
    table[0, 1] = 2
    assert read(text, "#long").table.tolist() == table.tolist()
    assert read("x,y,answer\n" + text).table.tolist() == table.tolist()


@pytest.mark.parametrize("spec", ["cyclic:3", "symmetric:3"])
@pytest.mark.parametrize("between", ["\n\n", "\nThe second\n"])
@pytest.mark.parametrize("layout", ["clean", "gap", "json", "named", "sage", "mace4", "minizinc"])
def test_several_tables_are_refused(read, layout, between, spec):
    (naming, write), table = LAYOUTS[layout], make_task(spec).table
    text = write(table, naming(len(table))).strip()
    with pytest.raises(InputError, match="holds 2 tables"):
        read(text + between + text)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(4))
def test_a_bare_table_is_read_as_written_or_refused_with_the_option(read, seed):
    rng = np.random.default_rng(seed)
    for n in [2, 3, 4] * 15 + list(range(5, 12)):
        table = rng.integers(-1, rng.integers(1, n + 1), size=(n, n))
        text = lines(table, rng.choice([",", ";", " ", "\t", ", ", " ;"]))
        try:
            task = read(text)
        except InputError as error:
            assert "#plain" in str(error)
            task = read(text, "#plain#from0")
        assert task.spec == Task.from_table(table).spec, text


@pytest.mark.parametrize("spec", ["symmetric:3", "cyclic:7"])
@pytest.mark.parametrize("layout", ["clean", "one-based", "named", "sage", "zero corner"])
def test_a_table_that_lost_a_row_is_refused(read, spec, layout):
    naming, write = LAYOUTS[layout]
    table = make_task(spec).table
    rows = write(table, naming(len(table))).splitlines()
    for lost in range(-len(table) + 1, 0):
        with pytest.raises(InputError):
            read("\n".join(np.delete(rows, lost)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("Some words\n", "no table"),
        ("0\n", "at least 2"),
        ("0,1,2\n1,2\n2,0,1", "ragged: row 2"),
        ("0,1,2\n1,x,0\n2,0,1", "'x' in row 2, column 2"),
        ("x,2,1\n1,0,2\n2,1,0", "with no border, the entry 'x' in row 1, column 1"),
        ("#REF!,2,1\n1,0,2\n2,1,0", "'#REF!' in row 1, column 1"),
        ("*,a,b,c,D\n" + "\n".join(f"{x},a,b,c,d" for x in "abcd"), "both: 'D', 'd'"),
        ("0,1,2\n1,2.5,0\n2,0,1", "'2.5' in row 2"),
        ("0,1,2\n1,3,0\n2,0,1", "add #from1"),
        ("*,a,b\na,a,b\nb,b,c", "'c' in row 2, column 2"),
        (",0,1,2\n0,0,1,2\n1,1,3,0\n2,2,0,1", "'3' in row 2, column 2"),
        (",0,,2\n0,0,1,2\n1,1,2,0\n2,2,0,1", "names a row or a column"),
        ("*,a,a\na,a,a\na,a,a", "repeated"),
        ("0,1,0,1\n1,0,1,0", "2 rows of 4 cells"),
        ("4\n0 1 2\n1 2 0\n2 0 1", "ragged"),
        ("[[0,1,2],[1,2,0],[2,0", "cannot read"),
        ("generators [[1,2],[2,1]]\n0,1,2\n1,2,0\n2,0,1", "holds 2 tables"),
        ("0 + 0 = 0\n0 + 1 = 1\n0 * 1 = 0", "holds 2 tables"),
        ("0 + 0 = 0\n0 + 1 = 1\n0 + 1 = 0", "two answers for x = 0, y = 1"),
        ("0 + 0 = 0\n0 + 1 = 1\n1 + 1 = 2", "'2' in row 3, column 3 is not an operand"),
        ("0 + 0 = 0\n0 + 1 = 1\n1 + 1 = 0 1", "'1 . 1 = 0 1' is not of the form"),
        ("0 + 0 = 0\n0 + 1 - 1\n1 + 0 = 1\n1 + 1 = 0", "'0 . 1 - 1' is not of the form"),
        ("a*a:a\na*b=b\nb*a=b\nb*b=a", "'a.a:a' is not of the form"),
        ("0 + 0 = 0\n0 + 1 = 1\n1 + 0 = 1\n1 + 1 0", "'1 . 1 0' is not of the form"),
        ("x,y,answer\n0,0,0\n0,1,1\n1,0,1\n1;1;0", "ragged: row 4"),
        ("b,a,c\nc,b,a\na,c,b", "needs the identity first"),
        ("x,y,answer\n0,0,0\n1,,0\n1,1,0", "equation 2 lacks an operand"),
        ("x,y,answer\n0,0,0\nNaN,1,0\n1,1,0", "equation 2 lacks an operand"),
        ("x,y,answer\n0,0,0\n0,l,1\n1,0,1\n1,1,0", "'l' occurs only once"),
        ("x y answer\n0 0 0 0\n1 0 1 1\n0 1 0 1\n1 1 1 0", "3 names, but it has 4 rows of 4"),
        ("x + y\n" + lines(triples(make_task("cyclic:3").table, "012"), " "), "add #long"),
        ("1,2,1\n2,2,1\n1,1,2", "3 readings"),
        ("#DIV/0!,1,2\n1,2,0\n2,0,1", "'#DIV/0!' in row 1, column 1"),
        ("function(f(_,_), [0,1,1,0,1])", "ragged"),
        ("0,1,0,1\n" * 12, "one square table, and it has 12 rows"),
    ],
)
def test_bad_files(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_a_file_that_is_no_text(tmp_path):
    (tmp_path / "t.xlsx").write_bytes(b"PK\x03\x04\xff\xfe")
    for path, cause in ((tmp_path / "t.xlsx", "UTF-8"), (tmp_path, "directory")):
        with pytest.raises(InputError, match=cause):
            make_task(f"csv:{path}")


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(200_000_000)
    tracemalloc.start()
    with pytest.raises(InputError, match="limit is 2048"):
        make_task(f"csv:{tmp_path / 'huge.csv'}")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6
    assert len(savetxt([range(2048)])) * 2049 < cells.MAX_BYTES


def test_too_many_elements(read):
    for text in ("[[" + "0," * 10**6 + "0]]", lines([i, i, i] for i in range(2049))):
        with pytest.raises(InputError, match="limit is 2048"):
            read(text)


@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
@pytest.mark.parametrize(
    "header",
    [
        "y,x,answer",
        "y x z",
        "rows of y x answer for S3",
        "S3\ncolumns: b, a, a*b\nmade by NumPy",
        "y\tx\tanswer",
    ],
)
def test_a_header_in_a_comment_names_the_columns(read, header, delimiter):
    task = make_task("symmetric:3")
    text = savetxt(task.equations[:, [1, 0, 2]], header=header, delimiter=delimiter)
    for saved in (text, "The group S3\n" + text):
        assert read(saved).table.tolist() == task.table.tolist()


def test_a_header_in_a_comment_may_name_a_column_of_remarks(read):
    table = make_task("symmetric:3").table
    rows = long_frame(table, from_0(6), list("xyz"))[["y", "x", "z"]].assign(note="ok")
    assert read("# " + rows.to_csv(index=False)).table.tolist() == table.tolist()


def test_a_comment_with_other_names_is_not_taken_in_order_unasked(read):
    task = make_task("symmetric:3")
    text = savetxt(task.equations, header="column,row,value", delimiter=",")
    with pytest.raises(InputError, match=r"columns are column, row, value.*#long"):
        read(text)
    assert read(text, "#long").table.tolist() == task.table.tolist()


def test_a_comment_gives_the_order_of_a_squares_columns_and_makes_it_no_list(read):
    table = make_task("symmetric:3").table
    text = "# " + frame(table, words(6)).iloc[:, ::-1].to_csv(index_label="*")
    assert read(text).table.tolist() == table.tolist()
    table = make_task("cyclic:3").table
    assert read(savetxt(table, header="a b c")).table.tolist() == table.tolist()


@pytest.mark.parametrize("padding", ["", ","])
@pytest.mark.parametrize("layout", ["clean", "named", "pandas", "long", "long, answer first"])
def test_a_last_column_of_remarks_is_left_out(read, layout, padding):
    (naming, write), table = LAYOUTS[layout], make_task("symmetric:3").table
    rows = write(table, naming(6)).splitlines()
    remarks = {0: ",Remarks", 2: ',"checked, twice"', 3: ",ok"}
    text = "\n".join(row + remarks.get(i, padding) for i, row in enumerate(rows))
    assert read(text).table.tolist() == table.tolist()


def test_an_element_that_only_the_last_column_has_is_no_remark(read):
    assert read("e,f,g,h\n" * 5, "#bordered").table.tolist() == [[0, 1, 2, 3]] * 4
