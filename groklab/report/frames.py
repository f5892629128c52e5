"""Records as pandas tables: a row a run, a row a set of seeds, or a row an evaluation."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

import pandas as pd

from groklab.errors import InputError
from groklab.report import measures
from groklab.report.labels import by_label, task_names
from groklab.report.measures import EVENTS
from groklab.report.selection import OneOrMore, as_records
from groklab.store.records import Record

FINAL = ["final_train_accuracy", "final_test_accuracy"]
NUMBERS = [*EVENTS, *FINAL, "n_eff", "n_eff_step", "frequencies"]  # floats, even if all are None


def runs_frame(records: OneOrMore, **extra_columns: Any) -> pd.DataFrame:
    """A row for each run: the extra columns, `run_id`, its summary, and every field of its config.

    An event that did not come is infinite, so that a median counts the runs that never grok.

    Args:
        records: A record or a run's folder, or several.
        extra_columns: Each is a value for every run, one value for all, or a function of a record.

    Example:
        >>> frame = groklab.runs_frame(runs, best=lambda record: record.accuracy("test").max())
        >>> frame.groupby("lr").t_grok.median()
    """
    records = as_records(records)
    tasks = task_names(record.config.task for record in records)
    rows = [_row(record) | {"task": tasks[record.config.task]} for record in records]
    frame = pd.DataFrame(rows, columns=None if rows else ["run_id", "status", "grokked", *NUMBERS])
    frame = frame.astype(dict.fromkeys(NUMBERS, float))
    for position, (name, values) in enumerate(extra_columns.items()):
        if name in frame:
            raise InputError(f"the frame already has a column called {name!r}")
        if callable(values):
            values = list(map(values, records))
        elif pd.api.types.is_list_like(values) and len(values := list(values)) != len(records):
            raise InputError(f"column {name!r} has {len(values)} values for {len(records)} runs")
        frame.insert(position, name, values)
    return frame


def summary_frame(records: OneOrMore, labels: Iterable[str] | None = None) -> pd.DataFrame:
    """A row for each label: its seeds, how many grokked, and medians over all of them.

    A median step is infinite unless more than half of the seeds got there.

    Args:
        records: A record or a run's folder, or several.
        labels: One for each run. By default, the settings in which the runs differ, seeds aside.

    Example:
        >>> groklab.summary_frame(Path("my-sweep").glob("runs/*/record.json"))
    """
    records, labels = _each_once(records, labels)
    frame = runs_frame(records, label=labels)
    groups = frame.groupby("label", sort=False)
    summary = groups.agg(seeds=("grokked", "size"), grokked=("grokked", "sum"))
    for status in sorted(set(frame.status) - {"finished"}):
        summary[status] = (frame.status == status).groupby(frame.label).sum()
    return summary.join(groups[[*EVENTS, *FINAL]].median())


def curves_frame(records: OneOrMore, labels: Iterable[str] | None = None) -> pd.DataFrame:
    """A row for each evaluation of each run: `label`, `run_id`, `seed`, and `record.to_frame()`.

    Args:
        records: A record or a run's folder, or several.
        labels: One for each run. By default, the settings in which the runs differ, seeds aside.

    Example:
        >>> groklab.curves_frame(runs).groupby(["label", "step"]).test_accuracy.median()
    """
    records, labels = _each_once(records, labels)
    keys = ["label", "run_id", "seed"]
    if not records:
        return pd.DataFrame(columns=[*keys, "step"])
    runs = [
        (label, record.config.run_id, record.config.seeds.init)
        for label, record in zip(labels, records, strict=True)
    ]
    curves = pd.concat([record.to_frame() for record in records], keys=runs, names=keys)
    return curves.reset_index(keys).reset_index(drop=True)


def _each_once(records: OneOrMore, labels: Iterable[str] | None) -> tuple[list[Record], list[str]]:
    """The runs and their labels, with no run twice under one label."""
    groups = by_label(as_records(records), labels)
    runs = [run for group in groups.values() for run in group]
    return runs, [label for label, group in groups.items() for _ in group]


def _row(record: Record) -> dict[str, Any]:
    config = record.config
    row = {"run_id": config.run_id, "grokked": measures.grokked(record)}
    row |= {"last_step" if name == "steps" else name: v for name, v in record.summary.items()}
    row |= {name: measures.event(record, name) for name in EVENTS}
    row |= {f"final_{side}_accuracy": measures.final(record, side) for side in ("train", "test")}
    row["frequencies"] = measures.frequencies(record)
    row |= {name: record["curves"][name][-1] for name in ("train_loss", "test_loss")}
    row |= {"loss_floor": record.loss_floor, "batch": record.batch_size}
    row |= {field.name: getattr(config, field.name) for field in fields(config)} | config.to_dict()
    return {name: _hashable(value) for name, value in row.items()}


def _hashable(value: Any) -> Any:
    """Lists become tuples and plug-ins plain text, so that any column can be grouped by."""
    if isinstance(value, str):
        return str(value)
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value
