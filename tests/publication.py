"""A whole small study, with a figure, a table and a paper, to tamper with."""

import copy
from pathlib import Path

from conftest import tiny

from analysis.markers import grid
from groklab.files import write_json
from groklab.report import measures
from groklab.report.findings import Findings
from groklab.store.records import Record, load_provenance, save_run, summarise
from groklab.study import Condition, Section, Study
from groklab.training import optim

STEPS = {"steps": 60, "eval_every": 10, "probe_every": 30, "dense_until": 60, "lr": 0.01}
ADAMW = Condition("adamw", tiny(**STEPS, precision="auto"), seeds=range(3))
SGD = Condition("sgd", tiny(**STEPS | {"optimizer": "sgd", "lr": 0.3, "weight_decay": 0.01}), [0])
SECTION = Section("small", "Does it learn?", [ADAMW, SGD])
findings = Findings(SECTION)

PAPER = r"""\documentclass[10pt]{article}
\input{generated/commands}
\begin{document}
\relies{S1}{supported}On D5 it takes \result{adamw.steps} steps in \setting{3} seeds (\verdict{S1}).
\showtable{losses}\showfigure{accuracy}\showfigure{spread}
\end{document}
"""


@findings.hypothesis("S1", "The loss falls.")
def falls(runs):
    """In the first seed."""
    first, *_, last = runs.first(ADAMW)["curves"]["train_loss"]
    yield last < first, f"{last:.1f}"


@findings.number("later.loss")
def later_seeds(runs):
    return f"{max(r['curves']['train_loss'][-1] for r in runs[ADAMW] if r.config.seed):.1f}"


@findings.table()
def losses(runs):
    """The last loss."""
    return [{"loss": f"{runs.first(SGD)['curves']['train_loss'][-1]:.1f}"}]


@findings.figure()
def accuracy(runs):
    """Training accuracy."""
    figure, (axes,) = grid(1, 1, 1)
    for record in runs[ADAMW]:
        axes.plot(*measures.series(record, "train"))
    return figure


@findings.figure()
def spread(runs):
    """The spectrum."""
    figure, (axes,) = grid(1, 1, 1)
    axes.imshow(runs.first(SGD).power()[1])
    return figure


def study(root):
    return Study(Path(root), [SECTION], [findings])


def republish(small, record, change):
    """As a forger would: with a summary and a hash that fit."""
    content = copy.deepcopy(record.content)
    change(content)
    content["summary"] = summarise(record.config, content, content["summary"]["steps"], False)
    save_run(small.folder(record), Record(content), load_provenance(small.folder(record)))


def change_the_rate(monkeypatch, factor):
    honest = optim.lr_factor
    monkeypatch.setattr(optim, "lr_factor", lambda *arguments: factor * honest(*arguments))


def set_provenance(folder, **changes):
    """Change one run's provenance. None removes a key."""
    provenance = load_provenance(folder) | changes
    write_json(folder / "provenance.json", {k: v for k, v in provenance.items() if v is not None})
