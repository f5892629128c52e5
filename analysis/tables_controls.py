"""The tables for the questions that go beyond the sources."""

import math
from functools import partial

import numpy as np

from analysis import cells, controls, hypotheses, outcomes, shrinkage
from analysis import measures as m
from analysis import selection as s
from analysis.exhibits import Exhibit, Rows, exhibit
from analysis.ledger import percent, show, show_all
from analysis.tables import event_rows
from groklab.study import Runs

TABLES: list[Exhibit[Rows]] = []


@exhibit(TABLES, 7)
def ablations(runs: Runs) -> Rows:
    """Held-out accuracy of grokked baseline models with the leading irreps alone in the embedding,
    or without them, beside three random sets of the same dimensions: median and range."""
    records, rows = hypotheses.traced(runs), []
    for kind, label in (("keep", "kept alone"), ("drop", "dropped")):
        values = np.array(
            [s.ablation_at(r, f"{kind}_accuracy", s.last_grokked(r)) for r in records]
        )
        leading, random = (
            cells.spread(v.ravel().tolist(), "{:.1%}".format) for v in (values[:, 0], values[:, 1:])
        )
        rows.append(
            {
                "irreps": label,
                "seeds": str(len(records)),
                "leading": leading,
                "matched random": random,
            }
        )
    return rows


@exhibit(TABLES, 7)
def interventions(runs: Runs) -> Rows:
    """Tripling the amplitude of the last-ranked loser, or cutting the first winner's to a third,
    with the embedding's norm held. Muon runs, and one AdamW run to confirm."""
    rows = []
    for action in ("boost", "suppress"):
        for moment in s.MOMENTS:
            for optimizer in ("muon", "adamw"):
                pairs = [
                    p
                    for p in s.interventions(runs, action, moment)
                    if p[0].config.optimizer == optimizer
                ]
                ratios = [m.slowdown([r], [control]) for control, r in pairs]
                rows.append({
                    "intervention": f"{action} at {moment}",
                    "optimizer": "Muon" if optimizer == "muon" else "AdamW",
                    "target wins": f"{sum(s.target_wins(r) for _, r in pairs)}/{len(pairs)}",
                    "t_grok over the control's": cells.spread(ratios, partial(show, digits=2)),
                })  # fmt: skip
    return rows


@exhibit(TABLES, 7)
def overlaps(runs: Runs) -> Rows:
    """Mean overlap (Jaccard index) of the winning irreps between two runs, by what they share, on
    4 splits × 4 inits with Muon. Chance is for random sets of the same sizes."""
    return [
        {
            "shared": shared,
            "pairs": str(len(pairs)),
            "overlap": f"{s.mean_overlap(pairs):.2f}",
            "chance": f"{np.mean([s.chance_overlap(*pair) for pair in pairs]):.2f}",
        }
        for shared, pairs in s.grid_pairs(runs).items()
        if pairs
    ]


@exhibit(TABLES, 7)
def reach(runs: Runs) -> Rows:
    """The prediction from step 500 on other groups and depths. One seed each. It picks among the
    irreps of dimension two or more, where there are any, and never more than half of them."""
    return [
        {
            "condition": name,
            "t_grok": cells.events([r]),
            "held out at step 500": f"{m.at(r, 'test', s.EARLY_STEP):.1%}",
            "N_eff": cells.final_n_eff([r]),
            "hit rate": percent(s.hits(r)),
            "chance": percent(s.chance(r)),
        }
        for name, (r,) in cells.present(runs, s.REACH).items()
    ]


@exhibit(TABLES, 4)
def equal_shrinkage(runs: Runs) -> Rows:
    """The lr × decay grid, in blocks of equal shrinkage: 0.001, 0.003 and 0.01 for AdamW, and 0.001,
    0.005 and 0.02 for Muon."""
    cells.present(runs, cells.section(runs, 4, control=True))
    names = [name for grid in shrinkage.GRIDS.values() for row in grid.values() for name in row]
    return [{k: v for k, v in row.items() if k != "reported"} for row in event_rows(runs, names)]


@exhibit(TABLES, 4)
def exponents(runs: Runs) -> Rows:
    """Exponents of t_grok in the learning rate and in the shrinkage lr × decay, with 95% likelihood
    intervals, from a censored log-normal fit to the runs that memorise."""
    rows = []
    for optimizer in shrinkage.GRIDS:
        records = shrinkage.grid_runs(runs, optimizer)
        fit = shrinkage.exponents(records) or {}
        row = {"optimizer": optimizer, "runs": str(sum(map(m.memorised, records)))}
        rows.append(row | {name: shrinkage.interval(v) for name, v in fit.items()})
    return rows


@exhibit(TABLES, 5)
def pure_gdn(runs: Runs) -> Rows:
    """Pure GDN under easier settings, beside attention: median and range over seeds; >N is not
    within N steps. Muon has rate 0.02 and 30% of the data, and the others have AdamW. N_eff at
    t_grok is interpolated between probes."""
    cells.present(runs, cells.section(runs, 5, control=True))
    rows = []
    for setting, attention in controls.GDN_SETTINGS.items():
        names = {"attention": attention} | {
            f"GDN, {k.upper()} keys": controls.gdn_name(setting, k) for k in controls.KEY_NORMS
        }
        for label, name in names.items():
            records = runs[name]
            rows.append({
                "setting": setting,
                "mixer": label,
                "grok": cells.grok_share(records),
                "t_memorise": cells.events(records, "t_memorise"),
                "t_grok": cells.events(records),
                "N_eff at t_grok": cells.measured(records, partial(m.at_grok, name="n_eff")),
                "final N_eff": cells.measured(records, partial(m.final, name="n_eff")),
                "run to": show(m.over_seeds(records, lambda r: r.summary["steps"])),
            })  # fmt: skip
    return rows


@exhibit(TABLES, 5)
def structure(runs: Runs) -> Rows:
    """Where the structure is: seed 0 of each mixer, then the longer repeats of seeds that grok with
    a flat embedding. N_eff of the embedding and of the head, at t_grok / final. Then, at the last
    step, of the first layer's output averaged by x and by y, and the second's by the answer."""
    names = ["baseline", "attention, GDN", "GDN, attention", "GDN, GDN"]
    names += [controls.gdn_name(setting, "rms") for setting in controls.GDN_SETTINGS]
    rows = []
    for name, r in [(name, runs.first(name)) for name in names] + controls.long_gdn(runs):
        row = {"condition": name, "seed": str(r.config.seed), "t_grok": cells.events([r])}
        row["run to"] = f"{r.summary['steps']:,}"
        for label, probe in (("embedding", "n_eff"), ("head", "head_n_eff")):
            row[label] = show_all([m.at_grok(r, probe), m.final(r, probe)], 1)
        for layer, by in ((1, "x"), (1, "y"), (2, "answer")):
            row[f"by {by}"] = show(hypotheses.stream_n_eff(r, layer, by), 1)
        rows.append(row)
    return rows


@exhibit(TABLES, 6)
def wider_grid(runs: Runs) -> Rows:
    """Seeds that generalise on the wider MLP grid, logged every epoch, with the median epoch at
    which they pass on held-out data. Columns are L2 decay."""
    rows = []
    for optimizer, rates in outcomes.WIDE_RATES.items():
        for lr in rates:
            row = {"optimizer": outcomes.OPTIMIZERS[optimizer], "lr": f"{lr:g}"}
            for decay in (0, *outcomes.SMALL_DECAYS):
                found = [
                    outcomes.classify(r, every_epoch=True)
                    for r in runs[outcomes.cell(optimizer, lr, decay)]
                ]
                middle = float(np.median([o.test_epoch or math.inf for o in found]))
                row[f"{decay:g}"] = (
                    f"{sum(o.generalises for o in found)}/{len(found)}"
                    + f" ({middle:.0f})" * math.isfinite(middle)
                )
            rows.append(row)
    return rows
