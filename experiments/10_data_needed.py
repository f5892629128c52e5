"""How much of a group's table does each kind of learner need?

Everything is on seeds from 100. The learners were developed on seeds below 100, and the tests, in
analysis/data_needed.py, were committed before these runs and measurements.
"""

import math
from collections.abc import Callable
from importlib import import_module
from typing import Any

import conditions  # noqa: F401  (it makes the library importable)
import numpy as np
from exact_learners import by_enumeration, by_linear_algebra
from search_measures import all_seen, least_count, search, split

from groklab import RunConfig, Task, discover, make_task, presets
from groklab.algebra.axioms import Table
from groklab.algebra.completion import complete
from groklab.algebra.search import scaled
from groklab.cli import run_section
from groklab.study import Condition, Measurement, Section

analogies = import_module("09_analogies")

TEN = range(100, 110)
FIVE, THREE = TEN[:5], TEN[:3]
SUCCESS = RunConfig.threshold  # of the held-out answers, for every learner and with wrong ones too


# 1. The small network. Its runs stop as they grok.
def small(**changes: Any) -> RunConfig:
    settings: dict[str, Any] = {"stop_factor": 1, "stop_margin": 0, "examine": False}
    return presets.small_network(dense_until=0, **settings | changes)


SMALL = {
    fraction: Condition(f"small network, {fraction:.0%}", small(fraction=fraction), seeds)
    for fraction, seeds in ((0.1, TEN), (0.08, TEN), (0.06, FIVE))
}
OPERATIONS = {
    name: Condition(
        f"small network on {name}",
        small(task=task, fraction=0.3, steps=600, eval_every=50),
        THREE,
        control=True,
    )
    for name, task in analogies.OPERATIONS.items()
}

# 2. The map, with no network.
LEARNERS: dict[str, Callable[[int, Table], Table | None]] = {
    "linear algebra": by_linear_algebra,
    "enumeration": by_enumeration,
    "search": lambda n, train: discover(n, train).complete(),
}


def right(learner: str, task: Task, train: Table) -> float:
    """The share of the other equations that the learner gets right."""
    if (table := LEARNERS[learner](task.n, train)) is None:
        return 0
    others = np.ones(table.shape, dtype=bool)
    others[train[0], train[1]] = False
    return float((table == task.table)[others].mean())


def least_share(learner: str, task: str, seed: int) -> dict[str, float]:
    """The floor, at which every symbol is seen, and the least share from which a learner succeeds.

    That is sought between the floor and 1.5 / √n, and is NaN if the learner fails there.
    """
    group = make_task(task)
    train, _ = split(task, 1.5 / math.sqrt(group.n), seed)

    def succeeds(count: float) -> bool:
        return right(learner, group, train[:, : int(count)]) > SUCCESS

    floor = all_seen(group.n, train)
    least = floor if succeeds(floor) else least_count(succeeds, floor, train.shape[1])
    return {"floor": floor / group.n**2, "least": least / group.n**2}


FAMILIES = {
    "cyclic": {n: f"cyclic:{n}" for n in (50, 100, 200, 400, 1000)},
    "dihedral": {n: f"dihedral:{n // 2}" for n in (48, 96, 192, 384, 960)},
    "Frobenius": {p * (p - 1): f"affine:{p}" for p in (7, 11, 17, 23)},
    "A5 × cyclic": {60: "alternating:5"}
    | {60 * k: f"alternating:5+cyclic:{k}" for k in (2, 4, 8, 16)},
}
LARGEST = {"linear algebra": 1000, "enumeration": 272, "search": 240}  # the others are slow
MAP = {
    (family, learner): {
        n: Measurement(
            f"{learner}, {family} of order {n}",
            least_share,
            {"learner": learner, "task": task},
            FIVE if learner == "linear algebra" else THREE,
        )
        for n, task in tasks.items()
        if n <= LARGEST[learner]
    }
    for family, tasks in FAMILIES.items()
    for learner in LEARNERS
}


# 3. A few wrong answers: one in a hundred, in a tenth of D48's table.
def with_wrong_answers(
    learner: str, task: str, fraction: float, label_noise: float, seed: int
) -> dict[str, float]:
    train, _ = split(task, fraction, seed, label_noise)
    return {"completed": right(learner, make_task(task), train)}


FEW_WRONG: dict[str, Any] = {"task": "dihedral:48", "fraction": 0.1, "label_noise": 0.01}
WRONG = {
    name: Measurement(f"{name}, 1% wrong", with_wrong_answers, FEW_WRONG | {"learner": name}, FIVE)
    for name in LEARNERS
}
SMALL_WRONG = Condition("small network, 1% wrong", small(**FEW_WRONG), THREE)


# 4. Where the search is sure and wrong, and where its hold does harm.
def by_similarity(task: str, fraction: float, seed: int) -> dict[str, float]:
    """What the search's similarities complete, without the chains of exact analogies."""
    train, (x, y, answer) = split(task, fraction, seed)
    found = discover(make_task(task).n, train)
    table = complete(found.train, *map(scaled, (found.x, found.y, found.answer)))
    return {"completed": np.mean(table[x, y] == answer)}


FROBENIUS = {"task": "affine:11", "fraction": 0.3}
SIMILARITY = Measurement("similarities on a Frobenius group", by_similarity, FROBENIUS, THREE)
LARGE_IRREP = {
    noise: Measurement(
        f"search on a Frobenius group, {noise:.0%} wrong",
        search,
        FROBENIUS | {"label_noise": noise},
        THREE,
    )
    for noise in (0, 0.01)
}
MAXIMUM = Task.from_table(np.maximum.outer(range(48), range(48)), name="max").spec
ON_MAXIMUM = {
    how: Condition(
        f"{how} on max(x, y)",
        analogies.run(600, task=MAXIMUM, fraction=0.5, edits=edits),
        THREE,
        control=True,
    )
    for how, edits in (("plain", ()), ("hold", analogies.EDITS["hold"]))
}

SECTION = Section(
    "10_data_needed",
    "How much of the table does each kind of learner need?",
    [*SMALL.values(), SMALL_WRONG, *OPERATIONS.values(), *ON_MAXIMUM.values()],
    measurements=[
        *(each for orders in MAP.values() for each in orders.values()),
        *WRONG.values(),
        SIMILARITY,
        *LARGE_IRREP.values(),
    ],
)

if __name__ == "__main__":
    raise SystemExit(run_section(SECTION))
