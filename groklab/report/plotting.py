"""The project's one figure style, and the figures of one run and of several."""

import io
import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle, product
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import FixedLocator, MaxNLocator

from groklab.algebra.groups import Group
from groklab.algebra.spectrum import effective_number
from groklab.errors import InputError
from groklab.files import write_atomically
from groklab.report import measures
from groklab.report.labels import by_label, describe, shared
from groklab.report.selection import One, OneOrMore, as_records
from groklab.store.records import Record

# Okabe and Ito's colour-blind-safe palette. In the paper's figures, each colour has one meaning.
TRAINING = "#E69F00"  # orange: training accuracy, and memorising
HELD_OUT = "#0072B2"  # blue: held-out accuracy, and grokking
STRUCTURE = "#009E73"  # green: what the embedding holds, such as N_eff and the leading irreps
TREATED = "#D55E00"  # red: runs that were given a lead, beside others
PEER = "#CC79A7"  # pink: runs of another method, beside ours
REFERENCE = "#808080"  # grey: what those are set against: plain runs, chance, the other irreps
INK = "#000000"  # black: what a source reports, and anything else
# A user's runs take these in turn, one for each label.
COLOURS = (HELD_OUT, TRAINING, STRUCTURE, TREATED, PEER, "#56B4E9", INK, REFERENCE)
WIDTH = 6.5  # inches: the paper's text width, so that fonts print at their stated size
LEGEND_LINE = 70  # characters
N_EFF = r"$N_\mathrm{eff}$"
CURVES = {
    "train_accuracy": "train accuracy", "test_accuracy": "held-out accuracy",
    "train_loss": "train loss", "test_loss": "held-out loss",
}  # fmt: skip


class Picture(Figure):
    """A figure that shows in a notebook without pyplot, which would keep every one alive."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=130)
        return buffer.getvalue()


def literal(text: str) -> str:
    """Users' names are not mathtext."""
    return text.replace("$", r"\$")


@contextmanager
def style() -> Iterator[None]:
    with mpl.rc_context():
        mpl.rcdefaults()
        mpl.rcParams.update({
            "font.size": 8, "axes.titlesize": 8, "legend.fontsize": 7, "xtick.labelsize": 7,
            "ytick.labelsize": 7, "figure.titlesize": 9, "axes.titlelocation": "left",
            "axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False,
            "lines.linewidth": 1.0, "lines.markersize": 3.5, "savefig.dpi": 170,
            "figure.constrained_layout.use": True, "pdf.fonttype": 42, "legend.handlelength": 1.5,
        })  # fmt: skip
        yield


def save_figure(figure: Figure, path: Path) -> None:
    """With no date in it, so that the same figure gives the same bytes."""
    buffer, kind = io.BytesIO(), path.suffix[1:]
    figure.savefig(buffer, format=kind, metadata={"CreationDate": None} if kind == "pdf" else None)
    write_atomically(path, buffer.getvalue())


def log_steps(axes: Axes, last: float, first: float = 25) -> None:
    """A step axis from 0: logarithmic from the decade above `first`, unless the run is short."""
    linear = 10 ** np.ceil(np.log10(first))
    if last < 10 * linear:
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    else:
        axes.set_xscale("symlog", linthresh=linear, linscale=0.3)
        minor = np.outer(linear * 10 ** np.arange(6), range(2, 10)).ravel()
        axes.xaxis.set_minor_locator(FixedLocator(minor.tolist()))
    axes.set(xlim=(0, max(last, 1)), xlabel="step")
    axes.xaxis.set_major_formatter("{x:,.0f}")


def draw_share_grokked(
    axes: Axes, records: Sequence[Record], event: measures.Measure = measures.event, **look: Any
) -> None:
    """The share of the runs that have grokked by each step, as Kaplan and Meier estimate it.

    A tick marks the end of each run that did not grok.
    """
    from scipy import stats  # it takes half a second, which one run's figure does not need

    steps = np.array([measures.capped(record, event) for record in records])
    censored = np.array([math.isinf(event(record)) for record in records])
    share = stats.ecdf(stats.CensoredData.right_censored(steps, censored)).cdf
    corners = np.array([0, *share.quantiles, max(r.summary["steps"] for r in records)])
    corners.sort()
    (line,) = axes.step(corners, share.evaluate(corners), where="post", **look)
    axes.plot(steps[censored], share.evaluate(steps[censored]), "|", color=line.get_color())
    axes.set(ylim=(-0.03, 1.03), ylabel="share of runs grokked")


def random_level(axes: Axes, group: Group) -> None:
    """Mark the N_eff of a random embedding."""
    level = effective_number(group.random_power)
    axes.axhline(level, color=REFERENCE, linestyle=":", label=f"random embedding, {level:.1f}")
    axes.set_ylim(0, 1.1 * max(level, len(group.labels) - 1))


def irrep_name(label: str) -> str:
    letter, _, index = label.partition("_")
    return (
        f"${letter}_{{{index}}}$" if letter in ("ρ", "χ") and index.isdecimal() else literal(label)
    )


def draw_spectrum(axes: Axes, record: Record) -> AxesImage:
    """Each irrep's share of the embedding over time, naming the irreps that lead at the end."""
    steps, power = record.power()
    edges = np.concatenate([[0], (steps[1:] + steps[:-1]) / 2, [max(steps[-1], 1)]])
    rows = np.arange(power.shape[1]) + 0.5
    mesh = axes.pcolormesh(
        edges, rows, power[:, 1:].T, cmap="cividis", norm=PowerNorm(0.5, 0), rasterized=True
    )
    labels, leading = record["spectrum"]["labels"], (record.summary["leading_irreps"] or [])[:6]
    near: list[list[int]] = []  # rows too close for a label each share one
    for row in sorted(map(labels.index, leading)):
        if not near or row - near[-1][-1] >= len(labels) / 20:
            near.append([])
        near[-1].append(row)
    names = [", ".join(irrep_name(labels[row]) for row in close) for close in near]
    axes.set_yticks([np.mean(close) for close in near], names, fontsize=6.5)
    axes.set_ylabel("irrep")
    return mesh  # type: ignore[return-value]


def _run_figure(record: Record) -> Figure:
    """Accuracy, N_eff and the spectrum over time; accuracy alone if the task is no group."""
    figure = Picture(figsize=(WIDTH, 5.2 if record["spectrum"] else 2.4))
    ratios = (1, 1, 2) if record["spectrum"] else (1,)
    panels = figure.subplots(len(ratios), sharex=True, squeeze=False, height_ratios=ratios)[:, 0]
    top = panels[0]
    top.plot(record.steps, record.accuracy("train"), "--", color=TRAINING, label="training")
    top.plot(record.steps, record.accuracy("test"), color=HELD_OUT, label="held out")
    top.set(ylabel="accuracy", ylim=(-0.03, 1.03))
    status = "" if record.summary["status"] == "finished" else f" ({record.summary['status']})"
    top.set_title(literal(describe(record.config)) + status, wrap=True)
    top.legend(loc="upper left")
    if record["spectrum"]:
        panels[1].plot(*record.probe("n_eff"), color=STRUCTURE, label="token embedding")
        random_level(panels[1], record.spectrum().group)
        panels[1].set_ylabel(N_EFF)
        panels[1].legend(loc="lower left")
        figure.colorbar(
            draw_spectrum(panels[2], record), ax=panels[2], label="share of power", pad=0.01
        )
    for event in ("t_memorise", "t_grok"):
        if (step := record.summary[event]) is not None:
            for panel in panels[:2]:
                panel.axvline(step, color=REFERENCE, linewidth=0.6, linestyle="--")
    log_steps(panels[-1], record.summary["steps"], record.config.eval_every)
    return figure


def plot(
    runs: OneOrMore,
    *quantities: str,
    labels: Iterable[str] | None = None,
    path: str | Path | None = None,
    ax: Axes | Iterable[Axes] | None = None,
) -> Figure:
    """A figure of one run or of several.

    Args:
        runs: A record or a run's folder, or several.
        quantities: A panel for each: "train_accuracy", "test_accuracy", "train_loss", "test_loss",
            "n_eff", "head_n_eff", a probe's name, an ablation's column such as "restricted_loss",
            or "grokked" for the share of runs that have grokked. By default the accuracies and
            N_eff, or with `ax` the held-out accuracy.
        labels: One for each run. Runs with the same label share a colour. By default, the settings
            in which the runs differ, seeds aside.
        path: Where to save the figure, as .png, .pdf or .svg.
        ax: Your own matplotlib axes to draw in, one for each quantity.

    Example:
        >>> groklab.plot(groklab.published()["baseline"], "test_accuracy", "grokked")
    """
    records = as_records(runs)
    if not records:
        raise InputError("there is no run to plot")
    groups = by_label(records, labels)
    if ax is not None:
        panels = [ax] if isinstance(ax, Axes) else list(np.ravel(np.array(ax, dtype=object)))
        _draw_panels(panels, quantities or ["test_accuracy"], groups)
        panels[0].legend()
        return saved(panels[0].figure.figure, path)
    with style():
        if isinstance(runs, One) and not quantities:
            return saved(_run_figure(records[0]), path)
        usual = ["train_accuracy", "test_accuracy"]
        if any(record["spectrum"] for record in records):
            usual.append("n_eff")
        return saved(_panels_figure(quantities or usual, groups), path)


def saved(figure: Figure, path: str | Path | None) -> Figure:
    """The figure, which is first saved if there is a path."""
    if path is not None:
        if Path(path).suffix not in (".png", ".pdf", ".svg"):
            raise InputError(f"a figure is saved as .png, .pdf or .svg, not as {path}")
        save_figure(figure, Path(path))
    return figure


def legend_text(label: str, records: Sequence[Record]) -> str:
    """A long label is broken into lines."""
    count = "1 run" if len(records) == 1 else f"{len(records)} runs"
    if unfinished := sum(not record.finished for record in records):
        count += f", {unfinished} unfinished"
    # matplotlib leaves a label that starts with an underscore out of the legend.
    space = " " if label.startswith("_") else ""
    return space + literal(textwrap.fill(f"{label} ({count})", LEGEND_LINE))


def _panels_figure(quantities: Sequence[str], groups: Mapping[str, Sequence[Record]]) -> Figure:
    lines = [line for group in groups.items() for line in legend_text(*group).splitlines()]
    widest = max(map(len, lines))
    legend_columns = max(1, min(4, 105 // (8 + widest)))  # about 105 characters fit in a row
    legend_rows = math.ceil(len(lines) / legend_columns)
    columns = 2 if len(quantities) == 4 else min(3, len(quantities))
    rows = math.ceil(len(quantities) / columns)
    figure = Picture(figsize=(WIDTH, 0.5 + 2 * rows + 0.15 * legend_rows), dpi=170)
    panels = [figure.add_subplot(rows, columns, i + 1) for i in range(len(quantities))]
    _draw_panels(panels, quantities, groups)
    figure.suptitle(literal(shared([r.config for g in groups.values() for r in g])), wrap=True)
    entries = panels[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=legend_columns)
    return figure


def _draw_panels(
    panels: Sequence[Axes], quantities: Sequence[str], groups: Mapping[str, Sequence[Record]]
) -> None:
    records = [record for group in groups.values() for record in group]
    known = list(dict.fromkeys(name for r in records for name in ("grokked", *_logged(r))))
    if unknown := [name for name in quantities if name not in known]:
        raise InputError(f"no run has logged {unknown[0]!r}; there are: {', '.join(known)}")
    if len(panels) != len(quantities):
        raise InputError(f"there are {len(panels)} axes for {len(quantities)} quantities")
    for axes, name in zip(panels, quantities, strict=True):
        axes.set_ylabel((CURVES | {"n_eff": N_EFF}).get(name) or literal(name))
        looks = cycle(product(("-", "--", ":", "-."), COLOURS))
        for (label, group), (dashes, colour) in zip(groups.items(), looks, strict=False):
            look: dict[str, Any] = {"linestyle": dashes, "color": colour}
            axes.plot([], [], label=legend_text(label, group), **look)
            if name == "grokked":
                draw_share_grokked(axes, group, **look)
            for record in group:
                if name in _logged(record):
                    steps, values = _series(record, name)
                    marker = "o" if len(steps) == 1 else ""  # one point makes no line
                    axes.plot(steps, values, linewidth=0.8, marker=marker, **look)
        if name in ("train_accuracy", "test_accuracy"):
            axes.set_ylim(-0.03, 1.03)
        if name in ("train_loss", "test_loss"):
            axes.set_yscale("log")
            _mark_loss_floor(axes, records, name)
        last = max(record.summary["steps"] for record in records)
        log_steps(axes, last, min(record.config.eval_every for record in records))


def _mark_loss_floor(axes: Axes, records: Sequence[Record], name: str) -> None:
    """Shade the losses that are only rounding, in any run that has some."""
    if floors := [r.loss_floor for r in records if any(_series(r, name)[1] < r.loss_floor)]:
        bottom = min(axes.get_ylim()[0], max(floors) / 10)
        axes.axhspan(bottom, max(floors), color=REFERENCE, alpha=0.2, linewidth=0)
        axes.set_ylim(bottom=bottom)
        axes.text(0.03, 0.02, "not resolved", fontsize=7, transform=axes.transAxes)


def _logged(record: Record) -> list[str]:
    ablations = [name for name in record["ablations"] or () if name not in ("step", "irreps")]
    return [*CURVES, *record.probe_names, *ablations]


def _series(record: Record, name: str) -> tuple[Any, Any]:
    if name in record.probe_names:
        return record.probe(name)
    if name not in CURVES:  # of the chosen irreps, which come before the random controls
        return record["ablations"]["step"], np.array(record["ablations"][name], dtype=float)[:, 0]
    side, kind = name.split("_")
    if kind == "accuracy":
        return record.steps, record.accuracy(side)
    return record.steps, np.array(record["curves"][name], dtype=float)
