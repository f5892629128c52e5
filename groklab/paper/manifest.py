"""generated/manifest.json: what each picture and the PDF were made from.

Neither can be made again byte for byte on every machine, so the build notes each file's hash beside
what went into it. A check then needs no LaTeX and draws no pixel.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from groklab.errors import InputError
from groklab.files import content_hash, read_json, visible_files, write_json
from groklab.paper import documents, prose

NAME, PDF, KINDS = "generated/manifest.json", "paper.pdf", ("png", "pdf")
REBUILD = "Restore it, or rebuild it with `groklab paper`."
SAME_POINTS = 1e-4  # above what another machine's arithmetic moves, and below one equation in 9216


def file_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def text_hash(path: Path) -> str:
    """The same whatever its line ends and indents."""
    return content_hash(documents.read_text(path).split())[:16]


def plotted(figure: Figure) -> dict[str, Any]:
    """A hash of the words that a figure shows, and a checksum of its points."""
    texts, legends = [*figure.texts], [*figure.legends]
    words: list[str] = []
    arrays: list[Any] = []
    for axes in (axes for axes in figure.axes if axes.get_label() != "<colorbar>"):
        texts += [*axes.texts, axes.xaxis.label, axes.yaxis.label]
        words += [axes.get_title(side) for side in ("left", "center", "right")]
        legends += filter(None, [axes.get_legend()])
        for axis in (axes.xaxis, axes.yaxis):
            if isinstance(ticks := axis.get_major_locator(), FixedLocator):
                words += axis.get_major_formatter().format_ticks(list(ticks()))
        arrays += [line.get_xydata() for line in axes.lines]
        arrays += [image.get_array() for image in axes.images]
        arrays += [p.get_patch_transform().transform(p.get_path().vertices) for p in axes.patches]
        for marks in axes.collections:
            arrays += [marks.get_offsets(), marks.get_array()]
            if isinstance(marks, QuadMesh):
                arrays += [marks.get_coordinates()]
            else:
                arrays += [path.vertices for path in marks.get_paths()]
    words += [text.get_text() for text in texts + [t for g in legends for t in g.get_texts()]]
    flat: list[Any] = [
        np.ma.filled(np.ma.asarray(a, float), np.nan).ravel() for a in arrays if a is not None
    ]
    points = np.nan_to_num(np.concatenate([[], *flat]), nan=-1.5, posinf=1e9, neginf=-1e9)
    # Each point counts by its relative size, with a weight of its own, so that order matters.
    checksum = np.arcsinh(points / 1e-3) @ (2 + np.cos(np.arange(len(points))))
    return {"words": content_hash(words)[:16], "points": round(float(checksum), 6)}


def _same(a: dict[str, Any], b: dict[str, Any]) -> bool:
    return bool(a["words"] == b["words"] and abs(a["points"] - b["points"]) < SAME_POINTS)


class Manifest:
    """The manifest of a build in the folder `paper`, from the prose in the folder `sources`."""

    def __init__(self, paper: Path, sources: Path) -> None:
        self.paper, self.sources, self.path = paper, sources, paper / NAME
        self.figures: dict[str, dict[str, Any]] = {}
        self.pdf: dict[str, Any] = {}

    def read(self) -> "Manifest":
        stored = read_json(self.path, REBUILD)
        if not all(isinstance(stored.get(part), dict) for part in ("figures", "pdf")):
            raise InputError(f"{self.path} is damaged (it lacks a part). {REBUILD}")
        self.figures, self.pdf = stored["figures"], stored["pdf"]
        return self

    def write(self) -> None:
        write_json(self.path, {"figures": self.figures, "pdf": self.pdf})

    def pictures(self, name: str) -> list[Path]:
        stem = Path(name).name  # so that an edited manifest cannot name a file elsewhere
        return [self.paper / "generated/figures" / f"{stem}.{kind}" for kind in KINDS]

    def strays(self, texts: Iterable[str]) -> list[Path]:
        """What looks generated, but is neither one of these texts nor the picture of one."""
        folder = self.paper / "generated"
        known = {folder / name for name in texts}
        known |= {p for t in known if t.parent.name == "figures" for p in self.pictures(t.stem)}
        found = (
            path
            for path in visible_files(folder, "**/*")
            if path.suffix[1:] in ("tex", "md", *KINDS)
        )
        return sorted(set(found) - known)

    def note_figure(self, name: str, shown: dict[str, Any]) -> None:
        if (old := self.figures.get(name)) and _same(old["shows"], shown):
            shown = old["shows"]  # a change in the last digit must not make the PDF look stale
        self.figures[name] = {"shows": shown} | {
            path.suffix[1:]: file_hash(path) for path in self.pictures(name)
        }

    def note_pdf(self, inputs: dict[str, str], aux: str) -> None:
        """LaTeX's `aux` file has the number under which the PDF shows each exhibit."""
        numbers = dict(re.findall(r"\\newlabel\{((?:fig|tab):[^}]*)\}\{\{([^}]*)\}", aux))
        self.pdf = {"sha256": file_hash(self.paper / PDF), "from": inputs, "numbers": numbers}

    def pdf_inputs(self) -> dict[str, str]:
        """A hash of each file that goes into the PDF."""
        written = {p.relative_to(self.sources): p for p in prose.sources(self.sources)}
        made = {
            p.relative_to(self.paper): p for p in visible_files(self.paper, "generated/**/*.tex")
        }
        return {name.as_posix(): text_hash(path) for name, path in (written | made).items()} | {
            f"generated/figures/{name}.pdf": content_hash(entry["shows"])[:16]
            for name, entry in self.figures.items()
        }

    def figure_faults(self, name: str, figure: Figure | None) -> Iterator[str]:
        """`figure` is what the records give now, if its runs are there."""
        entry = self.figures.get(name)
        current = bool(figure and entry and _same(entry["shows"], plotted(figure)))
        for path in self.pictures(name):
            if not path.exists():
                if figure:
                    yield f"{path} is missing. {REBUILD}"
            elif not entry or file_hash(path) != entry[path.suffix[1:]]:
                yield f"{path} is not the picture that the build drew. {REBUILD}"
            elif not current:
                yield f"{path} shows other data than the records give. {REBUILD}"

    def pdf_faults(self) -> Iterator[str]:
        if not (path := self.paper / PDF).exists():
            if self.pdf:
                yield f"{path} is missing. {REBUILD}"
        elif file_hash(path) != self.pdf.get("sha256"):
            yield f"{path} is not the PDF that the build made. {REBUILD}"
        elif changed := differing(self.pdf["from"], self.pdf_inputs()):
            yield (
                f"{path} was made before {changed} changed. Rebuild it with `groklab paper`; "
                "without LaTeX, delete it first."
            )


def differing(old: dict[str, str], new: dict[str, str]) -> str:
    """The first few files whose hashes differ, in words."""
    names = [name for name in new | old if old.get(name) != new.get(name)]
    listed = ", ".join(names[:5])
    return f"{listed} and {len(names) - 5} more" if len(names) > 5 else listed
