"""Each way of fooling `check`, tried on a small study."""

import copy
import hashlib
import json
import re
import shutil

import numpy as np
import publication
import pytest
from conftest import tiny
from matplotlib.figure import Figure
from publication import republish

from groklab import Record, train
from groklab.files import content_hash
from groklab.paper import manifest, prose
from groklab.store.records import save_run
from groklab.verify.checking import _compare_text
from groklab.verify.consistency import impossibilities

needs_latex = pytest.mark.skipif(not shutil.which("latexmk"), reason="LaTeX is not installed")


def test_the_untouched_study_checks(small):
    assert small("check")[0] == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (r"It reaches 94\% accuracy.", r"typed number 94\%"),
        ("It reaches 94% accuracy.", "typed number 94"),
        (r"\newcommand{\best}{0.94}", "typed number 0.94"),
        (r"\result{adamw.nothing}", r"asks for \result{adamw.nothing}"),
        (r"\verdict{S9}", r"asks for \verdict{S9}"),
        (r"\showtable{mine}", r"asks for \showtable{mine}"),
        (r"\defresult{S1.verdict}{proved}", "defines S1.verdict by hand"),
        (r"\relies{A99}{supported}", "relies on A99, but no claim has that id"),
        (r"\relies{A99}", "relies on A99, but no claim has that id"),
        (r"\relies{S1} and so", "relies on S1, but names no verdict"),
    ],
)
def test_prose_is_named_with_its_line(small, text, message):
    (path := small.root / "paper/parts/more.tex").parent.mkdir()
    path.write_text(f"% 12 in a comment, with \\result{{none}}\n{text}\n")
    status, output = small("check")
    assert status == 1 and f"{path}:2 " in output and message in output
    assert f"{path}:1" not in output


@pytest.mark.parametrize(
    ("text", "typed"),
    [
        (r"groks D48 at 5,750 steps (97\%), not \result{a.1}", ["5,750", r"97\%"]),
        (r"$\Neff=3.1$, $t\approx94$ and $10^{-12}$", ["3.1", "94", "10", "12"]),
        (r"\texttt{--seeds 2} gives \texttt{94\%}, or \url{94\%}", [r"94\%"] * 2),
        (r"\begin{equation} 2 x = 0.54 \end{equation}", ["0.54"]),
        (r"\setting{1{,}000} in fp32, $\rho_1^2$, A3c \vspace{2pt}\cite[p.~4]{b2}", []),
        (r"\newcommand{\twice}[1]{#1#1}\renewcommand{\topfraction}{0.9}", []),
    ],
)
def test_which_numbers_are_typed_results(text, typed):
    assert [number for _, number in prose.typed_numbers(text)] == typed


def test_a_build_warns_of_an_unknown_claim(small, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)
    (small.root / "paper/more.tex").write_text(r"\relies{A99}")
    assert "more.tex:1 relies on A99, but no claim has that id" in small("paper")[1]


@pytest.mark.parametrize("kind", ["png", "pdf", "tex"])
def test_a_swapped_or_deleted_figure_is_named(small, kind):
    one, other = (
        small.root / f"paper/generated/figures/{n}.{kind}" for n in ("accuracy", "spread")
    )
    shutil.copy(other, one)
    status, output = small("check")
    assert status == 1 and str(one) in output and str(other) not in output
    one.unlink()
    status, output = small("check")
    assert status == 1 and f"{one} is missing" in output


def test_a_missing_manifest_and_a_stray_table_are_named(small):
    (small.root / "paper/generated/manifest.json").unlink()
    (small.root / "paper/generated/tables/mine.tex").write_text("94")
    status, output = small("check")
    assert status == 1 and "manifest.json is missing" in output and "mine.tex is not made" in output


def test_a_figure_drawn_from_other_data_is_named_and_no_other(small):
    def one_more_right(content):
        content["curves"]["train_correct"][2] += 1

    republish(small, small.runs["adamw"][1], one_more_right)
    status, output = small("check")
    assert status == 1 and "accuracy.png shows other data" in output and "spread" not in output


@pytest.mark.parametrize("draw", ["plot", "scatter", "bar", "fill_between", "imshow", "pcolormesh"])
def test_one_equation_shows_in_any_kind_of_mark_and_a_last_bit_does_not(draw):
    def checksum(values):
        arguments = [values.reshape(5, 8)] if "m" in draw else [np.arange(40), values]
        getattr((figure := Figure()).subplots(), draw)(*arguments)
        return manifest.plotted(figure)["points"]

    values = np.random.default_rng(0).uniform(0.5, 1, 40)
    moved = values + (np.arange(40) == 17) / 9216
    assert abs(checksum(values) - checksum(moved)) > manifest.SAME_POINTS
    assert abs(checksum(values) - checksum(values * (1 + 1e-12))) < manifest.SAME_POINTS / 10


@needs_latex
def test_an_empty_a_lost_or_an_outdated_pdf_is_named(small, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)  # none of this needs LaTeX
    pdf, source = small.root / "paper/paper.pdf", small.root / "paper/paper.tex"
    source.write_bytes(publication.PAPER.replace("\n", "\r\n  ").encode("utf-8-sig"))
    assert small("check")[0] == 0
    source.write_text(publication.PAPER.replace("it takes", "it never takes"))
    assert small("paper")[0] == 0
    status, output = small("check")
    assert status == 1 and f"{pdf} was made before paper.tex changed" in output
    pdf.write_bytes(b"")
    status, output = small("check")
    assert status == 1 and f"{pdf} is not the PDF that the build made" in output
    pdf.unlink()
    status, output = small("check")
    assert status == 1 and f"{pdf} is missing" in output
    assert small("paper")[0] == small("check")[0] == 0


def test_other_pixels_from_the_same_data_outdate_nothing(small, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)
    save, picture = Figure.savefig, small.root / "paper/generated/figures/spread.png"
    monkeypatch.setattr(Figure, "savefig", lambda *args, **options: save(*args, **options, dpi=50))
    before = picture.read_bytes()
    assert small("paper")[0] == small("check")[0] == 0 and picture.read_bytes() != before


def test_a_build_removes_the_exhibits_that_are_gone(small, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)
    monkeypatch.setattr(publication.findings, "figures", publication.findings.figures[:1])
    small("paper")
    assert {p.stem for p in small.root.glob("paper/generated/figures/*")} == {"accuracy"}


def perfect(content):
    content["curves"]["test_correct"][-1] = content["data"]["test"]
    content["curves"]["test_loss"][-1] = 5.17


FORGERIES = {
    "accuracy 100.0% with loss 5.17 is impossible": perfect,
    "with loss 0.001 is impossible": lambda c: c["curves"]["test_loss"].__setitem__(3, 0.001),
    "accuracy -": lambda c: c["curves"]["train_correct"].__setitem__(3, -1),
    "head at step 10 is not 4 shares": lambda c: c["spectrum"]["head"][1].__setitem__(0, 0.001),
    "stream of layer 1 is not": lambda c: c["streams"][0]["power"].append(0),
    "curves/test_loss has 6 entries": lambda c: c["curves"]["test_loss"].pop(),
    "not every 10 steps": lambda c: c["curves"]["step"].__setitem__(1, 5),
    "it must at 60": lambda c: c["summary"].update(steps=50),
    "its config gives (60, 40)": lambda c: c["data"].update(test=39),
    "but its parts give": lambda c: c["probes"]["norm_total"].__setitem__(1, 1.0),
    "hashes/weights has 6 entries": lambda c: c["hashes"]["weights"].pop(),
    "hashes/step does not rise": lambda c: c["hashes"]["step"].reverse(),
    "not twelve hex digits": lambda c: c["hashes"]["weights"].__setitem__(1, "abc"),
    "hashes has none for step 60": lambda c: [column.pop() for column in c["hashes"].values()],
    "lacks a part": lambda c: c.pop("probes"),
    "has the config of run": lambda c: c["config"].update(lr=0.5),
}


@pytest.mark.parametrize("message", FORGERIES)
def test_a_forged_record_with_a_fresh_hash_is_named(small, message):
    republish(small, record := small.runs.first("adamw"), FORGERIES[message])
    status, output = small("check")
    assert status == 1 and str(small.folder(record) / "record.json") in output and message in output


def negative_loss(logits, answers):
    return -logits.gather(1, answers[:, None])[:, 0]


@pytest.mark.parametrize(
    "changes",
    [
        {"loss": "stablemax"},
        {"loss": "mse"},
        {"loss": negative_loss},
        {"model": "nanda", "loss": "cross_entropy64", "sampler": "full"},
        {"gradient_filter": "grokfast_ema", "label_noise": 0.2, "steps": 43},
        {"model": "small_network", "sampler": "full"},
        {"model": "hypercube", "loss": "mse", "penalty": "hypercube_penalty", "sampler": "full"},
        {"threshold": 0.05, "stop_margin": 7},
        {"optimizer": "sgd", "lr": 1e6},
    ],
    ids=lambda changes: "-".join(changes),
)
@pytest.mark.filterwarnings("ignore:.*(no effect|warmup)")
def test_honest_records_of_other_kinds_make_sense(changes):
    config = tiny(**{"steps": 80, "eval_every": 4, "lr": 0.03, "d_model": 16} | changes)
    assert list(impossibilities(train(config))) == []


@pytest.mark.parametrize("loss", ["stablemax", "mse"])
def test_other_losses_have_their_own_bounds(small, loss):
    content = copy.deepcopy(small.runs.first("adamw").content)
    content["config"]["loss"], content["curves"]["test_loss"][0] = loss, 0.01
    assert "with loss 0.01 is impossible" in next(impossibilities(Record(content)))


def test_the_hash_is_that_of_plain_sorted_json():
    value = {"b": [1.0, -0.0, 1e22, 0.5, (2.0, None, True)], "a": {"ρ": "1.0", "n": np.float64(3)}}
    text = '{"a":{"n":3,"\\u03c1":"1.0"},"b":[1,0,10000000000000000000000,0.5,[2,null,true]]}'
    assert content_hash(value) == hashlib.sha256(text.encode()).hexdigest()


def test_a_lost_or_added_line_is_one_disagreement(tmp_path):
    path = tmp_path / "macros.tex"
    path.write_text("a\nc\nd\nextra\ne\n")
    assert list(_compare_text(path, "a\nb\nc\nd\ne\n")) == [
        f"{path}:2 has '', but the records give 'b'",
        f"{path}:4 has 'extra', but the records give ''",
    ]


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1)
    assert count
    path.write_text(text)


def test_files_saved_again_by_windows_still_check(small):
    for path in small.root.rglob("*"):
        if path.suffix in (".json", ".md", ".tex"):
            text = path.read_text()
            if path.suffix == ".json":
                text = json.dumps(json.loads(text), indent=1)
            path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert small("check")[0] == 0


def test_an_edited_record_fails_and_so_does_its_summary_with_a_fresh_hash(small):
    record = small.runs.first("adamw")
    edit(path := small.folder(record) / "record.json", r'"t_grok": null', '"t_grok": 50')
    status, output = small("check")
    assert status == 1 and f"{path} was edited" in output
    save_run(path.parent, Record(record.content | {"summary": record.summary | {"gap": 5}}), {})
    status, output = small("check")
    assert status == 1 and "summary/gap is 5" in output


def test_each_edited_number_is_named_with_its_file(small):
    (small.root / "README.md").write_text("It takes <!--=adamw.steps-->60<!--/--> steps.")
    assert small("check")[0] == 0
    edits = {
        "paper/generated/macros.tex": (r"(adamw\.steps\})\{[^}]*", r"\1{1,111", "1,111"),
        "paper/generated/tables/losses.tex": (r"\d\.\d ", "22.2 ", "22.2"),
        "README.md": ("60", "3,333", "3,333"),
        "results/published/ledger.json": (r'"verdict": "[^"]*', '"verdict": "glorious', "glorious"),
        "results/published/small.json": (r'"grokked": \d+', '"grokked": 55', "55"),
        "paper/paper.tex": ("supported", "partly", "relies on S1 being 'partly', but it is"),
    }
    for name, (pattern, replacement, _) in edits.items():
        edit(small.root / name, pattern, replacement)
    status, output = small("check", "--json")
    problems = json.loads(output)["problems"]
    assert status == 1
    for name, (*_, value) in edits.items():
        assert any(name in problem and value in problem for problem in problems), name


def test_a_build_names_a_flipped_verdict_and_gathers_unsettled_ones(small, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)
    edit(small.root / "paper/paper.tex", "supported", "partly")
    assert "paper/paper.tex relies on S1 being 'partly', but it is 'supported'" in small("paper")[1]
    shutil.rmtree(small.folder(small.runs.first("adamw")))
    (small.root / "results/published/small.json").unlink()  # as if it had never been trained
    assert "too few runs to settle what the prose says of S1" in small("paper")[1]


def test_a_missing_record_fails_and_a_truncated_one_cannot_be_judged(small):
    path = small.folder(small.runs.first("adamw")) / "record.json"
    path.write_text("{")
    status, output = small("check", "--json")
    assert (status, json.loads(output)["status"]) == (2, "cannot tell")
    path.unlink()
    status, output = small("check")
    assert status == 1 and "Published runs with no record: 1, such as 'adamw, seed 0'" in output
    ledger = (small.root / "results/published/ledger.json").read_bytes()
    status, output = small("paper")  # which must not write the loss off
    assert status == 2 and "'adamw, seed 0'" in output
    assert (small.root / "results/published/ledger.json").read_bytes() == ledger
