"""Section 06: Study B's optimizers, on its own grid, seed and logging interval, and beyond them."""

import math
from collections import Counter
from collections.abc import Callable
from importlib import import_module

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from analysis import sources
from analysis.criteria import (
    LATE,
    close,
    majority,
    wilson,
)
from analysis.markers import accuracy_lines, grid, legend_above, looks, marks_only
from groklab import Record
from groklab.report import labels, words
from groklab.report import measures as m
from groklab.report.findings import Findings, Rows
from groklab.report.fragility import threshold
from groklab.report.labels import phrase
from groklab.report.ledger import Criteria
from groklab.report.plotting import HELD_OUT
from groklab.report.words import count_of, show
from groklab.study import Condition, Runs

script = import_module("06_optimizer_landscape")
findings = Findings(script.SECTION, quote_conditions=False)

classify = m.once(script.classify)
OPTIMIZERS = {name: labels.OPTIMIZERS[name] for name in script.OPTIMIZERS}
OUTCOMES = ("grokking", "direct", "memorization", "failure")
WIDER, REPEATED = "a wider grid", "more seeds and finer logs"
KERNELS = (
    "The first test ran on fused optimizer kernels, and the source used PyTorch's default ones. "
    "One setting is sensitive to that."
)
Grid = dict[tuple[str, float, float], Condition]
FILLS = ("#003F63", HELD_OUT, "#F2C25E", "#F2F2F2")  # from dark to light


def _settings(grid: Grid, *optimizers: str) -> list[Condition]:
    return [condition for (name, _, _), condition in grid.items() if name in optimizers]


def source_runs(runs: Runs, *optimizers: str, grid: Grid = script.SOURCE) -> list[Record]:
    """The runs that Study B made: its grid at its seed."""
    return [runs.first(c) for c in _settings(grid, *optimizers)]


def all_seeds(runs: Runs, *optimizers: str) -> list[Record]:
    """Every seed of the source's grid."""
    return [r for c in _settings(script.SOURCE, *optimizers) for r in runs[c]]


def wide_runs(runs: Runs, optimizer: str) -> list[Record]:
    return [r for c in _settings(script.WIDE, optimizer) for r in runs[c]]


def tally(runs: Runs, optimizer: str, grid: Grid = script.SOURCE) -> Counter[str]:
    return Counter(classify(record).kind for record in source_runs(runs, optimizer, grid=grid))


def _never_generalises(runs: Runs, optimizer: str) -> tuple[bool, str]:
    kinds = [classify(r, every_epoch=True).kind for r in wide_runs(runs, optimizer)]
    grok, direct = kinds.count("grokking"), kinds.count("direct")
    return grok + direct == 0, f"{optimizer}: {grok} of {len(kinds)} grok, {direct} direct"


def _adamw(runs: Runs, grid: Grid) -> Criteria:
    counts = tally(runs, "adamw", grid)
    grok, direct = counts["grokking"], counts["direct"]
    yield (grok, direct) == (4, 1), f"{grok} and {direct} of 9"
    yield 0.189 <= grok / 9 <= 0.733, "{:.1%} to {:.1%}".format(*wilson(grok, 9))


def fused_adamw(runs: Runs) -> Criteria:
    """The same, with fused kernels."""
    return _adamw(runs, script.SOURCE)


@findings.conclusion(
    "B1",
    "AdamW groks in 4 of 9 settings, and generalises with no delay in 1.",
    "4 and 1 of 9; 18.9% to 73.3%",
    hindsight=KERNELS,
    first=fused_adamw,
)
def adamw(runs: Runs) -> Criteria:
    """With the source's seed and kernels, the counts are the same; our share that groks lies in the
    reported Wilson interval."""
    return _adamw(runs, script.DEFAULT_KERNELS)


@findings.control("B1c", "AdamW's outcomes hold over five seeds and at every epoch.", REPEATED)
def logging(runs: Runs) -> Criteria:
    """The share that groks on the source's grid lies in the reported interval; most runs that
    look direct there are still direct when every epoch is logged."""
    records = all_seeds(runs, "adamw")
    count = sum(classify(r).kind == "grokking" for r in records)
    yield 0.189 <= count / len(records) <= 0.733, f"{count} of {len(records)} grok"
    direct = [r for r in records if classify(r).kind == "direct"]
    still = sum(classify(r, every_epoch=True).kind == "direct" for r in direct)
    yield majority(still, len(direct)), f"{still} of {len(direct)} stay direct"


def _adam(runs: Runs, grid: Grid) -> Criteria:
    grok = tally(runs, "adam", grid)["grokking"]
    same = classify(runs.first(grid["adam", 0.03, 0])).kind == "grokking"
    yield grok == 1 and same, "{} of 9, {:.1%} to {:.1%}".format(grok, *wilson(grok, 9))
    decayed = [r for r in source_runs(runs, "adam", grid=grid) if r.config.weight_decay]
    failed = sum(classify(r).kind == "failure" for r in decayed)
    yield failed == 6, f"{failed} of 6 with decay fail"


def fused_adam(runs: Runs) -> Criteria:
    """The same, with fused kernels."""
    return _adam(runs, script.SOURCE)


@findings.conclusion(
    "B2",
    "Adam groks in 1 of 9 settings, and any decay stops it from learning.",
    "1 of 9; 2.0% to 43.5%",
    hindsight=KERNELS,
    first=fused_adam,
)
def adam(runs: Runs) -> Criteria:
    """With the source's seed and kernels, rate 0.03 without decay groks, and no other; all six
    settings with decay fail."""
    return _adam(runs, script.DEFAULT_KERNELS)


@findings.control("B2c", "Decay stops Adam from learning at a smaller scale too.", WIDER)
def small_decay(runs: Runs) -> Criteria:
    """With L2 decay from 0.00001 to 0.001, training accuracy never passes."""
    kinds = [classify(r, every_epoch=True) for r in wide_runs(runs, "adam")]
    learn, generalise = sum(o.kind != "failure" for o in kinds), sum(o.generalises for o in kinds)
    yield learn == 0, f"{learn} of {len(kinds)} learn, {generalise} generalise"


@findings.conclusion(
    "B3",
    "SGD with momentum groks in none of 9 settings; without decay it memorises.",
    "0 of 9; 0% to 29.9%; 74% held out",
)
def momentum(runs: Runs) -> Criteria:
    """None groks; rate 0.1 without decay memorises; its last held-out accuracy is within ten
    points of 74%."""
    grok = tally(runs, "momentum")["grokking"]
    yield grok == 0, "{} of 9; {:.1%} to {:.1%}".format(grok, *wilson(grok, 9))
    record = runs.first(script.SOURCE["momentum", 0.1, 0])
    yield classify(record).kind == "memorization", classify(record).kind
    accuracy = record.summary["test_accuracy"]
    yield close(0.74, accuracy), f"{accuracy:.0%} held out"


@findings.control("B3c", "SGD with momentum does not grok on a wider grid.", WIDER)
def wider_momentum(runs: Runs) -> Criteria:
    """No run generalises with rates up to 0.3 and decay up to 0.001."""
    yield _never_generalises(runs, "momentum")


@findings.conclusion("B4", "Plain SGD fails in all 9 settings.", "9 of 9")
def sgd(runs: Runs) -> Criteria:
    """Training accuracy never passes in any of them."""
    failed = tally(runs, "sgd")["failure"]
    yield failed == 9, f"{failed} of 9"


@findings.control("B4c", "Plain SGD fails on a wider grid.", WIDER)
def wider_sgd(runs: Runs) -> Criteria:
    """With rates up to 3 and decay up to 0.001, training accuracy never passes."""
    kinds = [classify(r, every_epoch=True).kind for r in wide_runs(runs, "sgd")]
    yield set(kinds) == {"failure"}, f"{kinds.count('failure')} of {len(kinds)} fail"


@findings.conclusion(
    "B5", "Every run of the sweep that groks has done so by epoch 600.", "epoch 600"
)
def horizon(runs: Runs) -> Criteria:
    """No run first passes on held-out data after epoch 600."""
    last = max(classify(r).test_epoch or 0 for r in source_runs(runs, *OPTIMIZERS))
    yield last <= threshold(600), f"epoch {last}"


@findings.control("B5c", "Transitions end by epoch 600 in other seeds too.", REPEATED)
def horizon_in_other_seeds(runs: Runs) -> Criteria:
    """Over five seeds and every epoch, no run first passes on held-out data after epoch 600."""
    records = all_seeds(runs, *OPTIMIZERS)
    last = max(classify(r, every_epoch=True).test_epoch or 0 for r in records)
    yield last <= threshold(600), f"epoch {last}"


@findings.conclusion(
    "B6",
    "Grokking needs adaptive steps, and how decay is applied matters more than whether.",
    "0 of 18",
)
def conclusions(runs: Runs) -> Criteria:
    """No SGD run generalises; among settings with decay, AdamW and Adam differ more in the share
    that generalises than settings with and without decay do, pooled over the two."""
    count = sum(classify(r).generalises for r in source_runs(runs, "sgd", "momentum"))
    yield count == 0, f"{count} of 18"

    def share(decays: bool, *optimizers: str) -> float:
        chosen = [
            r for r in source_runs(runs, *optimizers) if bool(r.config.weight_decay) == decays
        ]
        return sum(classify(r).generalises for r in chosen) / len(chosen)

    how = abs(share(True, "adamw") - share(True, "adam"))
    whether = abs(share(True, "adam", "adamw") - share(False, "adam", "adamw"))
    yield how > whether, f"how: {100 * how:.0f} points, whether: {100 * whether:.0f}"


@findings.control(
    "B6c",
    "Adaptive steps and decoupled decay are needed on a wider grid too.",
    WIDER,
    "contradicted",
)
def adaptive(runs: Runs) -> Criteria:
    """No run generalises with plain SGD; with momentum; with Adam and L2 decay."""
    for name in script.WIDE_RATES:
        yield _never_generalises(runs, name)


def _ranked(count: Callable[[str], int]) -> Criteria:
    adamw, adam, sgd = count("adamw"), count("adam"), max(count("momentum"), count("sgd"))
    yield adamw > adam, f"AdamW {adamw}, Adam {adam}"
    yield adam > sgd, f"either SGD at most {sgd}"


@findings.conclusion(
    "B7",
    "AdamW groks most often, then Adam, then SGD, and this ranking is robust.",
    "4, 1 and 0 of 9",
)
def ranking(runs: Runs) -> Criteria:
    """With the source's seed and kernels, AdamW groks in more settings than Adam; and Adam in more
    than either SGD."""
    return _ranked(lambda name: tally(runs, name, script.DEFAULT_KERNELS)["grokking"])


@findings.control("B7c", "The ranking holds over five seeds.", REPEATED, hindsight=LATE)
def ranking_over_seeds(runs: Runs) -> Criteria:
    """Over five seeds, AdamW groks in more runs than Adam; and Adam in more than either SGD."""
    return _ranked(lambda name: sum(classify(r).kind == "grokking" for r in all_seeds(runs, name)))


@findings.number("mlp.direct")
def direct(runs: Runs) -> str:
    return str(sum(classify(r).kind == "direct" for r in all_seeds(runs, "adamw")))


@findings.number("mlp.kernels.alike")
def same_outcome(runs: Runs) -> str:
    """Over the cells that have been run with both kinds of kernel."""
    both = runs.present(script.DEFAULT_KERNELS.values())
    return count_of([
        classify(both[c][0]).kind == classify(runs.first(script.SOURCE[key])).kind
        for key, c in script.DEFAULT_KERNELS.items()
        if c in both
    ])  # fmt: skip


def source_groks(runs: Runs, optimizer: str, grid: Grid) -> str:
    return str(tally(runs, optimizer, grid)["grokking"])


def wide_groks(runs: Runs, optimizer: str, every_epoch: bool) -> str:
    return count_of(
        [classify(r, every_epoch).kind == "grokking" for r in wide_runs(runs, optimizer)]
    )


for optimizer in OPTIMIZERS:
    findings.number(f"mlp.{optimizer}.groks", optimizer, script.SOURCE)(source_groks)
    findings.number(f"mlp.{optimizer}.groks.default", optimizer, script.DEFAULT_KERNELS)(
        source_groks
    )
for optimizer in script.WIDE_RATES:
    findings.number(f"wide.{optimizer}.groks", optimizer, True)(wide_groks)
    findings.number(f"wide.{optimizer}.groks.source-log", optimizer, False)(wide_groks)


@findings.table()
def landscape(runs: Runs) -> Rows:
    """Outcomes over Study B's nine settings of each optimizer, with Wilson 95% intervals for the
    share that groks. Runs of one setting are not independent, so the pooled intervals are too
    narrow."""
    rows = []
    for optimizer, label in OPTIMIZERS.items():
        first, pooled = source_runs(runs, optimizer), all_seeds(runs, optimizer)
        for seeds, records in {"42": first, "all": pooled}.items():
            for every_epoch in (False, True) if seeds == "42" or len(pooled) > len(first) else ():
                counts = Counter(classify(r, every_epoch).kind for r in records)
                interval = "{:.1%}–{:.1%}".format(*wilson(counts["grokking"], len(records)))
                rows.append(
                    {
                        "optimizer": label,
                        "seeds": seeds,
                        "logged": "every epoch" if every_epoch else "every 75th",
                        "runs": str(len(records)),
                    }
                    | {kind: str(counts[kind]) for kind in OUTCOMES}
                    | {"interval": interval}
                )
    return rows


@findings.table()
def delays(runs: Runs) -> Rows:
    """The first epoch above 0.95 in each of Study B's settings where some seed generalises: median
    and range over seeds, logged every epoch, and seed 42 on the source's grid."""
    rows = []
    for condition, records in runs.present(script.SOURCE.values()).items():
        fine = [classify(r, every_epoch=True) for r in records]
        if any(outcome.generalises for outcome in fine):
            coarse = classify(records[0])
            train = [o.train_epoch or math.inf for o in fine]
            test = [o.test_epoch or math.inf for o in fine]
            rows.append({
                "setting": condition.name.removeprefix("MLP "),
                "generalise": f"{sum(o.generalises for o in fine)}/{len(fine)}",
                "train": words.spread(train, show),
                "held out": words.spread(test, show),
                "seed 42, every 75th": f"{coarse.train_epoch or 'none'} / "
                f"{coarse.test_epoch or 'none'}, {coarse.kind}",
            })  # fmt: skip
    return rows


@findings.table()
def wider_grid(runs: Runs) -> Rows:
    """Seeds that generalise on the wider MLP grid, logged every epoch, with the median epoch at
    which they pass on held-out data. Columns are L2 decay."""
    rows = []
    for optimizer, rates in script.WIDE_RATES.items():
        for lr in rates:
            row = {"optimizer": OPTIMIZERS[optimizer], "lr": f"{lr:g}"}
            for decay in script.WIDE_DECAYS:
                found = [
                    classify(r, every_epoch=True)
                    for r in runs[(script.SOURCE | script.WIDE)[optimizer, lr, decay]]
                ]
                middle = float(np.median([o.test_epoch or math.inf for o in found]))
                share = f"{sum(o.generalises for o in found)}/{len(found)}"
                row[f"{decay:g}"] = f"{share} ({middle:.0f})" if math.isfinite(middle) else share
            rows.append(row)
    return rows


@findings.table()
def study_b_time(runs: Runs) -> Rows:
    """Wall time of Study B's 36 runs, one after another on one core. Ours are evaluated at all 750
    epochs, the source's at 11."""
    ours = sum(runs.provenance(r)["wall_seconds"] for r in source_runs(runs, *OPTIMIZERS))
    return [
        {
            "": "seconds",
            "ours": f"{ours:,.0f}",
            "reported": "{} to {}".format(*sources.STUDY_B_SECONDS),
        }
    ]


@findings.figure()
def outcome_map(runs: Runs) -> Figure:
    """On Study B's grid, generalisation is almost AdamW's alone. A cell's colour and percentage are
    the outcome and last held-out accuracy of the study's own run, repeated. Direct means that it
    generalises with no logged delay. The count below is of our five seeds that generalise, with
    our own fused kernels."""
    figure, panels = grid(1, 4, 1.8, sharey=True)
    for axes, optimizer in zip(panels, OPTIMIZERS, strict=True):
        keys = [[(optimizer, lr, decay) for decay in script.DECAYS] for lr in script.LEARNING_RATES]
        table = [[runs.first(script.DEFAULT_KERNELS[key]) for key in row] for row in keys]
        kinds = [[OUTCOMES.index(classify(record).kind) for record in row] for row in table]
        axes.pcolormesh(kinds, cmap=ListedColormap(FILLS), vmin=-0.5, vmax=3.5, edgecolors="white")
        for y, row in enumerate(table):
            for x, record in enumerate(row):
                seeds = [classify(r).generalises for r in runs[script.SOURCE[keys[y][x]]]]
                text = f"{record.summary['test_accuracy']:.0%}\n{sum(seeds)}/{len(seeds)}"
                ink = "white" if classify(record).generalises else "black"
                axes.text(x + 0.5, y + 0.5, text, ha="center", va="center", fontsize=7, color=ink)
        axes.set_xticks([0.5, 1.5, 2.5], [f"{decay:g}" for decay in script.DECAYS])
        axes.set_yticks([0.5, 1.5, 2.5], [f"{lr:g}" for lr in script.LEARNING_RATES])
        axes.set(title=phrase(table[0][0].config, ["optimizer"]), xlabel="decay", ylim=(3, 0))
    panels[0].set_ylabel("learning rate")
    handles = [Patch(color=fill, label=kind) for fill, kind in zip(FILLS, OUTCOMES, strict=True)]
    figure.legend(handles=handles, loc="outside upper center", ncols=4)
    return figure


@findings.figure()
def outcome_curves(runs: Runs) -> Figure:
    """Even a run that counts as direct fits its training set first: accuracy in the first setting
    of Study B's grid that has each outcome, with the source's seed."""
    figure, panels = grid(1, 4, 2.0, sharey=True)
    first = {classify(r).kind: r for r in reversed(source_runs(runs, *OPTIMIZERS))}
    for axes, kind in zip(panels, OUTCOMES, strict=True):
        setting = ["none"]
        if record := first.get(kind):
            accuracy_lines(axes, record, record.config.eval_every)
            setting = [phrase(record.config, k) for k in (["optimizer"], ["lr", "weight_decay"])]
        axes.set_title("\n".join([kind, *setting]), fontsize=7)
        axes.set(xlabel="epoch", xscale="log", xlim=(1, None))
        axes.label_outer()
    legend_above(figure, max(panels, key=lambda axes: len(axes.lines)))
    return figure


@findings.figure()
def grokking_rates(runs: Runs) -> Figure:
    """The logging interval decides what counts as grokking: the share of the source's nine settings
    that grok with its seed, and the delay in every run of any seed that generalises. Bars are Wilson
    95% intervals, and the kernels are fused."""
    figure, (left, right) = grid(1, 2, 2.1, sharey=True)
    for y, optimizer in enumerate(OPTIMIZERS):
        for every_epoch, label in ((False, "logged every 75th epoch"), (True, "every epoch")):
            row, look = y + (0.22 if every_epoch else -0.22), looks(HELD_OUT)[not every_epoch]
            marks = marks_only(look)
            kinds = [classify(r, every_epoch).kind for r in source_runs(runs, optimizer)]
            count = kinds.count("grokking")
            left.plot(wilson(count, len(kinds)), [row, row], color=look["color"])
            left.plot(count / len(kinds), row, label=None if y else label, **marks)
            found = [classify(r, every_epoch) for r in all_seeds(runs, optimizer)]
            delays = [o.test_epoch - o.train_epoch for o in found if o.test_epoch and o.train_epoch]
            fanned = row + np.resize([0, -0.07, 0.07, -0.14, 0.14], len(delays))
            right.plot(sorted(delays), fanned, markersize=1.5, **marks)
    left.set_yticks(range(len(OPTIMIZERS)), list(OPTIMIZERS.values()))
    left.set(xlabel="share that groks", xlim=(-0.03, 1), ylim=(3.5, -0.5))
    right.set_xlabel("delay (epochs)")
    legend_above(figure, left)
    return figure
