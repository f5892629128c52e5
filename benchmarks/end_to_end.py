"""What a user waits for, from the command to the result. Each figure stands beside its yardstick.

Everything runs in a new process, by default on one thread. Both clocks are given: CPU seconds hold on a busy
machine too, and wall seconds only on an idle one.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np
import tyro
from tabulate import tabulate

import groklab
from groklab.store.provenance import environment
from groklab.store.records import Record, save_run
from groklab.store.vouching import sources
from groklab.study import ResultSet, Settings

Part = Literal["start", "study-b", "analogies", "reopen", "size", "search"]
HERE = Path(__file__).resolve().parent
PATH = [HERE.parent, HERE, HERE.parent / "experiments"]
STOP_AT_GROK = ["--precision", "fp32", "--stop-factor", "1", "--stop-margin", "0"]
TINY = {"task": "dihedral:5", "d_model": 8, "d_mlp": 8, "steps": 50, "precision": "fp32"}


class Usage(NamedTuple):
    seconds: np.ndarray  # CPU and wall
    peak_mb: float
    last_line: str


Row = tuple[str, np.ndarray, str]  # a name, its value by each clock, and a remark


def python(*arguments: str) -> Usage:
    """Run Python in an empty folder."""
    variables = {"PYTHONPATH": os.pathsep.join(map(str, PATH)), "PYTHONDONTWRITEBYTECODE": ""}
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, env=os.environ | variables, stdout=output
        )
        _, process.returncode, used = os.wait4(process.pid, 0)
        seconds = [used.ru_utime + used.ru_stime, time.perf_counter() - started]
        if process.returncode:
            raise SystemExit(f"this failed: python {shlex.join(arguments)}")
        output.seek(0)
        return Usage(np.array(seconds), used.ru_maxrss / 1024, ["", *output][-1])


def timed(setup: str, statement: str) -> Usage:
    """The seconds of one statement, without the imports before it."""
    usage = python("-c", f"""
import time, numpy
{setup}
clocks = lambda: numpy.array([time.process_time(), time.perf_counter()])
started = clocks()
{statement}
print((clocks() - started).tolist())
""")  # fmt: skip
    return usage._replace(seconds=np.array(json.loads(usage.last_line)))


# The command, with the clocks read at each update. Its steps cost what the middle 250 did, so
# loading the kernels and the last evaluations count as time outside them.
WATCHED_COMMAND = """
import time, numpy, groklab.cli
from groklab.training.trainer import Trainer
advance, clocks = Trainer.advance, []
def watched(trainer):
    before = time.process_time(), time.perf_counter()
    loss = advance(trainer)
    clocks.append([before, (time.process_time(), time.perf_counter())])
    return loss
Trainer.advance = watched
assert groklab.cli.main(["train", "--steps", "300", "--precision", "fp32"]) == 0
starts, ends = numpy.array(clocks).swapaxes(0, 1)
bare, whole = (ends - starts)[26:276].sum(0), starts[276] - starts[26]
print([(seconds * 300 / 250).tolist() for seconds in (bare, whole)])
"""


def start() -> Iterator[Row]:
    torch = np.median([python("-c", "import torch").seconds for _ in range(3)], axis=0)
    command = python("-c", WATCHED_COMMAND)
    bare, with_evaluations = np.array(json.loads(command.last_line))
    yield "`import torch`", torch, "median of 3"
    yield "`groklab train --steps 300`", command.seconds, ""
    yield "of which updates", bare, ""
    yield "of which evaluations, probes and snapshots on the way", with_evaluations - bare, ""
    yield "the rest, in imports of torch", (command.seconds - with_evaluations) / torch, "ratio"
    yield "all but the updates, in imports of torch", (command.seconds - bare) / torch, "ratio"


def study_b() -> Iterator[Row]:
    imports = "import torch._dynamo, conditions, groklab.running.loop, plain_study_b"
    plain = timed(imports, "plain_study_b.run(0.01, 0.1)").seconds
    ours = timed(imports, "groklab.train(conditions.study_b('adamw', 0.01, 0.1))").seconds
    yield "a Study B run, plain PyTorch", plain, "11 evaluations"
    yield "a Study B run, groklab", ours, "751 evaluations"
    yield "times as fast", plain / ours, "ratio"


def to_grok(flags: str, seed: int) -> tuple[np.ndarray, int]:
    """The seconds of a command that trains D48 at 30% until it groks, and the step of that."""
    with tempfile.TemporaryDirectory() as out:
        words = [*STOP_AT_GROK, *shlex.split(flags), "--seed", str(seed), "--out", out]
        seconds = python("-m", "groklab", "train", *words).seconds
        if (step := groklab.load_record(out).summary["t_grok"]) is None:
            raise SystemExit(f"seed {seed} did not grok with {flags}")
    return seconds, step


def analogies(method: str, peer: str, seeds: tuple[int, ...]) -> Iterator[Row]:
    medians = []
    for flags in (method, peer):
        seconds, steps = zip(*(to_grok(flags, seed) for seed in seeds), strict=True)
        medians.append(np.median(seconds, axis=0))
        yield f"to grok, `{flags}`", medians[-1], f"t_grok {', '.join(map(str, steps))}"
    yield "times sooner", medians[1] / medians[0], "ratio"


def reopen() -> Iterator[Row]:
    """The sweep's runs are copies of one tiny run, each given another seed."""
    config = groklab.RunConfig(**TINY)
    content, times = groklab.train(config).content, []
    with tempfile.TemporaryDirectory() as folder:
        results = ResultSet.create(Path(folder), Settings("fp32"))
        for seed in range(4000):
            run = replace(config, seed=seed)
            save_run(
                results.run_folder(run.run_id),
                Record(content | {"config": run.to_dict()}),
                sources(run),
            )
        for count in (400, 4000):
            call = f"assert len(sweep(RunConfig(**{TINY}), {folder!r}, seed=range({count}))) == {count}"
            times.append(timed("from groklab import RunConfig, sweep", call).seconds)
            yield f"reopening a sweep of {count:,} runs", times[-1], ""
    yield "times as long", times[1] / times[0], "ratio"


def size(orders: tuple[int, int]) -> Iterator[Row]:
    times = []
    for order in orders:
        config = f"groklab.RunConfig(task='dihedral:{order // 2}', steps=25, precision='fp32')"
        usage = timed("import groklab.running.loop", f"groklab.train({config})")
        times.append(usage.seconds)
        yield (
            f"25 steps on a group of order {order}",
            usage.seconds,
            f"peak {usage.peak_mb:,.0f} MB",
        )
    brief = f"groklab.train({config.removesuffix(')')}, examine=False))"
    yield "the same with `examine=False`", timed("import groklab.running.loop", brief).seconds, ""
    yield "times as long", times[1] / times[0], f"{(orders[1] / orders[0]) ** 2:.0f}× the equations"


def search() -> Iterator[Row]:
    """A table that has only a part of a group's structure is the slowest: the search never settles."""
    for task, fraction in (
        ("dihedral:48", 0.3),
        ("mod_quad:997", 0.9),
        ("mod_div_or_sub:997", 0.9),
    ):
        setup = f"""from groklab import RunConfig, discover, make_split, make_task
n, train = make_task({task!r}).n, make_split(RunConfig(task={task!r}, fraction={fraction})).train"""
        usage = timed(setup, "discover(n, train)")
        name = f"`discover` on {fraction:.0%} of `{task}`"
        yield name, usage.seconds, f"peak {usage.peak_mb:,.0f} MB"


def main(
    parts: tuple[Part, ...] = get_args(Part),
    method: str = "--edits analogies",
    peer: str = "--optimizer muon --lr 0.02",
    seeds: tuple[int, ...] = (50,),
    orders: tuple[int, int] = (96, 304),
    threads: int = 1,
) -> None:
    """Args:
    parts: What to measure.
    method: The flags of `groklab train` for the method of analogies.
    peer: Those for the method that it is timed against.
    seeds: Of those two. With several, the median is given.
    orders: Of the two dihedral groups that `size` compares. Order 960 takes minutes.
    threads: With two, a run shares its kernels with a second core. Then read the wall seconds.
    """
    os.environ["OMP_NUM_THREADS"] = str(threads)
    measures: dict[Part, Callable[[], Iterator[Row]]] = {
        "start": start,
        "study-b": study_b,
        "analogies": lambda: analogies(method, peer, seeds),
        "reopen": reopen,
        "size": lambda: size(orders),
        "search": search,
    }
    print("{cpu}, {cpu_kernels}, torch {torch}".format(**environment("cpu")), flush=True)
    if {"start", "analogies"} & set(parts):  # fill the caches of Python, matplotlib and the kernels
        python("-m", "groklab", "train", "--steps", "300", "--precision", "fp32")
    rows = [(name, *values, note) for part in parts for name, values, note in measures[part]()]
    print(tabulate(rows, ("", "CPU s", "wall s", ""), "github", floatfmt=".2f"))


if __name__ == "__main__":
    tyro.cli(main)
