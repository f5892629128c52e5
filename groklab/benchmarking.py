"""A user's method, trained as a study trained its peers, and set beside them."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from groklab.config.run_config import RunConfig
from groklab.errors import InputError
from groklab.execute.backlog import Backlog
from groklab.execute.runner import choose_workers, run_plan
from groklab.execute.sweep import result_set
from groklab.paper.exhibits import latex_table
from groklab.report.findings import Exhibit, Rows
from groklab.report.labels import contrast
from groklab.report.plotting import Picture, saved, style
from groklab.report.run_lists import StudyRuns
from groklab.study import Condition, Runs, Section


class Rules(Protocol):
    """A study's comparison of methods. `mine` holds the runs of `conditions` alone."""

    def check(self, config: RunConfig) -> None:
        """Refuse a config that cannot be compared."""

    def conditions(self, mine: Runs, config: RunConfig) -> Iterator[Condition]:
        """What to train, as far as the finished runs decide it."""

    def table(self, published: Runs, mine: Runs, label: str) -> Exhibit[Rows]: ...

    def draw(self, published: Runs, mine: Runs, label: str, axes: Axes) -> None: ...


@dataclass(frozen=True, repr=False)
class Benchmark:
    """The paper's comparison of methods, with one more. It prints as its table."""

    label: str
    runs: StudyRuns
    """The method's own runs, with a condition for each fraction of the table, such as "30%"."""
    _published: Runs
    _table: Exhibit[Rows]
    _draw: Callable[[Runs, Runs, str, Axes], None]

    def __repr__(self) -> str:
        return str(self.table.to_string())

    @property
    def table(self) -> pd.DataFrame:
        """The paper's texts, with a row for each method. This one is last."""
        return pd.DataFrame(self._table.make(self._published)).set_index("method")

    def latex(self) -> str:
        """The table with its caption. It needs the package booktabs."""
        table = latex_table(self._table, self._table.make(self._published), smoke=False)
        return f"\\begingroup\\def\\fit#1{{#1}}\n{table}\\endgroup\n"  # the paper's \fit scales it

    def plot(self, path: str | Path | None = None, ax: Axes | None = None) -> Figure:
        """A dot for each fraction of the table from which a method groks, or else a cross."""
        with style():
            axes = ax or Picture(figsize=(4.5, 2.9)).subplots()
            self._draw(self._published, self.runs, self.label, axes)
            return saved(axes.figure.figure, path)


def run_benchmark(
    rules: Rules, published: Runs, config: RunConfig, out: Path, label: str | None, **where: Any
) -> Benchmark:
    """`where` is for `choose_workers`."""
    if not isinstance(config, RunConfig):
        raise InputError(f"a benchmark takes one RunConfig, not a {type(config).__name__}")
    rules.check(config)
    section = Section("benchmark", "", [], follow_ups=lambda mine: rules.conditions(mine, config))
    with closing(choose_workers(device=config.device, **where)) as workers:
        results = result_set(out, config.derived(precision="fp32"), workers)
        failed = run_plan(Backlog(lambda: Runs(results, [section]).all_slots(), results), workers)
    if failed:
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in failed.items())
        raise InputError(f"the benchmark stopped, since runs failed:{reasons}")
    mine = StudyRuns(results, [section])
    # The label leaves out the fraction, since the rules set that.
    label = str(label or contrast([config.derived(fraction=RunConfig.fraction)])[0])
    return Benchmark(label, mine, published, rules.table(published, mine, label), rules.draw)
