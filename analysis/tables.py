"""The tables that follow the two source studies."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial

from analysis import cells, outcomes, reported, selection
from analysis import measures as m
from analysis.claims_a import ALIGNED
from analysis.controls import GDN_SETTINGS
from analysis.exhibits import Exhibit, Rows, exhibit
from analysis.ledger import percent, show
from analysis.outcomes import classify
from groklab.study import Runs

TABLES: list[Exhibit[Rows]] = []
HOW = (
    "Median and range over seeds; >N is not within N steps. N_eff is the median over the last fifth "
    "of a run, with the step at which it ends. Reported is t_memorise / t_grok."
)


def event_rows(runs: Runs, names: Sequence[str]) -> Rows:
    rows = []
    cells.present(runs, names)
    for name in names:
        row = {"condition": name, "grok": "not run"}
        if records := list(runs.finished(name).values()):
            row["grok"] = cells.grok_share(records)
            row |= {
                event: cells.events(records, event) for event in ("t_memorise", "t_grok", "gap")
            }
            row["N_eff"] = cells.final_n_eff(records)
        if source := reported.STUDY_A.get(name):
            row["reported"] = " / ".join(
                "–" if step is None else f"{step:,}" for step in source[:2]
            )
        rows.append(row)
    order = ["condition", "grok", "t_memorise", "t_grok", "gap", "N_eff"] + ["reported"] * any(
        "reported" in r for r in rows
    )
    return [{key: row.get(key, "") for key in order} for row in rows]


for number, (name, title) in enumerate(
    {
        "reproduction": "The baseline, two modular tasks, and three conditions that we align with it.",
        "data_fraction": "The share of the table that is trained on; the baseline has 30%.",
        "weight_decay": "Weight decay by size, timing and module family; the baseline has 1 throughout.",
        "optimizers": "Learning rates and optimizers; the baseline is AdamW at 0.001.",
        "mixers": "Token mixers, first layer first; the baseline has two attention layers.",
    }.items(),
    start=1,
):

    def rows(runs: Runs, number: int = number) -> Rows:
        names = cells.section(runs, number)
        # Section 5's other attention runs are there for its controls, which have their own table.
        return event_rows(runs, [n for n in names if number != 5 or n not in GDN_SETTINGS.values()])

    TABLES.append(Exhibit(name, [number], f"{title} {HOW}", rows))


@exhibit(TABLES, 4)
def stability(runs: Runs) -> Rows:
    """Stability after grokking, seed 0. A dip is an evaluation after t_grok with held-out accuracy
    below 0.95; final is the median over the last fifth of the run."""
    names = [n for n in cells.section(runs, 4) if runs.slots[n][0].config.stop_factor is None]
    return [
        {
            "condition": name,
            "t_grok": cells.events([r]),
            "run to": f"{r.summary['steps']:,}",
            "dips": percent(m.dips(r)),
            "final train": f"{m.final(r, 'train'):.1%}",
            "final held out": f"{m.final(r, 'test'):.1%}",
        }
        for name, (r, *_) in cells.present(runs, names).items()
    ]


@exhibit(TABLES, 1)
def norms(runs: Runs) -> Rows:
    """Weight norms of the long baseline run (one seed): at t_memorise, at their later peak, and
    over the last fifth of the run."""
    record, rows = runs.first(reported.LONG), []
    for module, source in reported.NORMS.items():
        name = f"norm_{module}"
        peak, step = reported.peak(record, name)
        rows.append({
            "module": module.replace("_", " "),
            "at t_memorise": show(reported.at_memorisation(record, name), 1),
            "peak": show(peak, 1),
            "at step": show(step),
            "final": show(m.final(record, name), 1),
            "reported": " / ".join(map(str, source)),
        })  # fmt: skip
    return rows


@exhibit(TABLES, 1)
def transition(runs: Runs) -> Rows:
    """The part of each statistic's whole change that falls between 0.3 and 2 t_grok, or the
    run's end if that is sooner. It exceeds 1 where the statistic later turns back."""
    rows = [
        {"condition": name, "seeds": str(len(covering))}
        | {
            label: cells.measured(covering, partial(m.transition_share, name=k), 2)
            for k, label in m.ANATOMY.items()
        }
        for name, records in cells.present(runs, ALIGNED).items()
        if (covering := list(filter(m.grokked, records)))
    ]
    source = {m.ANATOMY[name]: f"{value:.2f}" for name, value in reported.TRANSITION_SHARES.items()}
    return [*rows, {"condition": "reported baseline", "seeds": "1"} | source]


@exhibit(TABLES, 1, 7)
def survivors(runs: Runs) -> Rows:
    """The baseline's final leading irreps, largest first, and how many group elements the
    two-dimensional ones among them tell apart. Predicted are the four that lead at step 500."""
    return [
        {
            "seed": str(r.config.seed),
            "t_grok": cells.events([r]),
            "N_eff": cells.final_n_eff([r]),
            "leading irreps": " ".join(m.final_spectrum(r).leading),
            "told apart": str(r.spectrum().group.distinguished(m.winners(r))),
            "predicted": " ".join(
                x for x in selection.ranking(r, selection.EARLY_STEP) if x in selection.predict(r)
            ),
            "hits": percent(selection.hits(r)),
        }
        for r in runs["baseline"]
    ]


@exhibit(TABLES, 6)
def landscape(runs: Runs) -> Rows:
    """Outcomes over Study B's nine settings of each optimizer, with Wilson 95% intervals for the
    share that groks. Runs of one setting are not independent, so the pooled intervals are too
    narrow."""
    rows = []
    for optimizer, label in outcomes.OPTIMIZERS.items():
        first, pooled = outcomes.source_runs(runs, optimizer), outcomes.all_seeds(runs, optimizer)
        for seeds, records in {"42": first, "all": pooled}.items():
            for every_epoch in (False, True) if seeds == "42" or len(pooled) > len(first) else ():
                counts = Counter(classify(r, every_epoch).kind for r in records)
                interval = "{:.1%}–{:.1%}".format(*m.wilson(counts["grokking"], len(records)))
                rows.append(
                    {
                        "optimizer": label,
                        "seeds": seeds,
                        "logged": "every epoch" if every_epoch else "every 75th",
                        "runs": str(len(records)),
                    }
                    | {kind: str(counts[kind]) for kind in outcomes.OUTCOMES}
                    | {"interval": interval}
                )
    return rows


@exhibit(TABLES, 6)
def delays(runs: Runs) -> Rows:
    """The first epoch above 0.95 in each of Study B's settings where some seed generalises: median
    and range over seeds, logged every epoch, and seed 42 on the source's grid."""
    rows = []
    for name, records in cells.present(runs, cells.section(runs, 6)).items():
        fine = [classify(r, every_epoch=True) for r in records]
        if any(outcome.generalises for outcome in fine):
            coarse = classify(records[0])
            train = [o.train_epoch or math.inf for o in fine]
            test = [o.test_epoch or math.inf for o in fine]
            rows.append({
                "setting": name.removeprefix("MLP "),
                "generalise": f"{sum(o.generalises for o in fine)}/{len(fine)}",
                "train": cells.spread(train, show),
                "held out": cells.spread(test, show),
                "seed 42, every 75th": f"{coarse.train_epoch or 'none'} / "
                f"{coarse.test_epoch or 'none'}, {coarse.kind}",
            })  # fmt: skip
    return rows
