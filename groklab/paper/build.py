"""Writing the generated files and compiling the paper."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from groklab.errors import InputError
from groklab.files import write_atomically
from groklab.paper import documents
from groklab.paper.generated_text import MARK, GeneratedText
from groklab.paper.manifest import PDF, Manifest, plotted
from groklab.report import plotting
from groklab.store.locks import locked
from groklab.study import Runs, Study

PACKAGES = "latexmk texlive-latex-recommended texlive-fonts-recommended lmodern"
LATEXMK = ["latexmk", "-pdf", "-norc", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
WARNINGS = ("Overfull", "undefined", "Float too large", "Missing character")


def build(study: Study, runs: Runs, paper: Path) -> int:
    """Write into `paper`. If that is the study's own, refresh the numbers that its documents quote."""
    text, generated = GeneratedText(study, runs), paper / "generated"
    if not text.finished + text.measured:
        raise InputError(f"{runs.results.folder} holds no finished run")
    with locked(paper):
        manifest, files = Manifest(paper, study.paper), text.files()
        with suppress(InputError):  # a missing or damaged one is written afresh
            manifest.read()
        for name, content in files.items():
            write_atomically(generated / name, content)
        _draw(text, manifest)
        for path in manifest.strays(files):
            if path.suffix in (".tex", ".md") and MARK in documents.read_text(path):
                path.unlink()  # of an exhibit that the study no longer has
        if not (paper / PDF).exists():
            manifest.pdf = {}
        manifest.write()
        if paper == study.paper:
            for path in documents.quoting(study.root):
                documents.update_quotes(path, text.quotable)
        print(f"Wrote tables, figures, macros and {generated / 'report.md'}")
        if not text.smoke:
            for problem in [*text.prose_faults(), *text.warnings()]:
                print(f"warning: {problem}", file=sys.stderr)
        if not (study.paper / "paper.tex").exists():
            print(f"No PDF, since there is no {study.paper / 'paper.tex'}")
        elif not shutil.which("latexmk"):
            print(f"No PDF, since latexmk is not installed. On Debian: apt-get install {PACKAGES}")
        else:
            return _compile(manifest)
    return 0


def _draw(text: GeneratedText, manifest: Manifest) -> None:
    """Save each figure whose runs are there, and remove the pictures of any other."""
    stale = {*manifest.figures, *(exhibit.name for exhibit in text.figures)}
    with plotting.style():
        for exhibit in text.figures:
            if not (figure := exhibit.build(text.runs)):
                continue
            shown = plotted(figure)
            if text.smoke:
                figure.text(0.5, 0.5, "SMOKE", size=60, alpha=0.2, ha="center", va="center")
            for path in manifest.pictures(exhibit.name):
                plotting.save_figure(figure, path)
                figure.set_layout_engine("none")  # the second format reuses the layout
            manifest.note_figure(exhibit.name, shown)
            stale.remove(exhibit.name)
    for name in stale:
        manifest.figures.pop(name, None)
        for path in manifest.pictures(name):
            path.unlink(missing_ok=True)


def _compile(manifest: Manifest) -> int:
    """In a scratch folder with relative names alone, so that no path ever reaches LaTeX."""
    paper, inputs = manifest.paper, manifest.pdf_inputs()
    with tempfile.TemporaryDirectory(prefix="groklab-") as name:
        scratch = Path(name)
        shutil.copytree(paper / "generated", scratch / "generated")
        made = shutil.ignore_patterns("generated", "paper.pdf", ".lock")
        shutil.copytree(manifest.sources, scratch, ignore=made, dirs_exist_ok=True)
        done = subprocess.run(
            LATEXMK,
            cwd=scratch,
            env=os.environ | {"SOURCE_DATE_EPOCH": "0", "max_print_line": "1000"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        )
        if done.returncode:
            print((done.stdout or done.stderr)[-1500:], file=sys.stderr)
            print(f"LaTeX failed. On Debian it needs: {PACKAGES}", file=sys.stderr)
            return 1
        for line in (scratch / "paper.log").read_text(errors="replace").splitlines():
            if any(word in line for word in WARNINGS):
                print(f"warning: LaTeX: {line}", file=sys.stderr)
        write_atomically(paper / PDF, (scratch / PDF).read_bytes())
        manifest.note_pdf(inputs, (scratch / "paper.aux").read_text(errors="replace"))
        manifest.write()
    print(f"Wrote {paper / PDF}")
    return 0
