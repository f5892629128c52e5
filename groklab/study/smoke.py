"""Tiny stand-ins for real runs, to try the whole pipeline in a minute. They prove nothing."""

import re
import warnings
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

from groklab.algebra.groups import group_of
from groklab.algebra.tasks import make_task
from groklab.config.run_config import RunConfig
from groklab.errors import InputError

SEEDS, STEPS = 2, 20
# The N of a tiny task, by the start of its family's name. A product shrinks to its first factor.
SIZES = {
    "dihedral": 9, "dicyclic": 4, "cyclic": 12, "affine": 5, "sym": 4, "alternating": 4, "mod_": 11,
}  # fmt: skip
MOMENTS = ("warmup", "decay_start", "decay_stop", "scale_step", "favour_until")


def shrink(config: RunConfig) -> RunConfig:
    """The config with a tiny task, model, batch and budget, each as far as it stays valid."""
    with warnings.catch_warnings(action="ignore"):  # they would be about our settings
        for part in (_task, _model, _batch, _budget, _edits):
            with suppress(InputError):
                config = replace(config, **part(config))
    return config


def tiny_task(spec: str) -> str:
    """A small one of its family. A table of one's own stays."""
    family = spec.partition(":")[0]
    return next((f"{family}:{n}" for start, n in SIZES.items() if family.startswith(start)), spec)


def _task(config: RunConfig) -> dict[str, Any]:
    task = tiny_task(config.task)
    tiny: dict[str, Any] = {"task": task}
    for name in (field.name for field in fields(config) if field.name.endswith("_irreps")):
        if (irreps := getattr(config, name)) and isinstance(irreps, tuple):
            known = group_of(make_task(task)).labels[1:]
            tiny[name] = irreps if set(irreps) <= set(known) else known[-len(irreps) :]
    return tiny


def _model(config: RunConfig) -> dict[str, Any]:
    return {"d_model": 16 + -16 % config.n_heads, "d_mlp": 16}


def _batch(config: RunConfig) -> dict[str, Any]:
    return {"batch_size": 32}


def _edits(config: RunConfig) -> dict[str, Any]:
    """A shipped edit may first train a model of its own, for a number of `steps`."""
    pattern = re.compile(r"^(\w+)\(steps=\d+\)$")
    edits = (pattern.sub(rf"\1(steps={STEPS})", e) if pattern.match(e) else e for e in config.edits)
    return {"edits": tuple(edits)}


def _budget(config: RunConfig) -> dict[str, Any]:
    # The threshold is near chance, so that some runs "grok" and the analysis has work to do.
    tiny: dict[str, Any] = {"eval_every": 2, "probe_every": 10, "threshold": 0.05}
    tiny["steps"] = min(config.steps, STEPS)
    tiny["dense_until"] = min(config.dense_until, 6)
    if config.stop_factor is not None:
        tiny["stop_margin"] = 10
    for name in MOMENTS:
        if step := getattr(config, name, None):
            tiny[name] = min(10, 2 + step // 2000)
    if config.decay_stop is not None:
        tiny["decay_stop"] = max(tiny["decay_stop"], tiny.get("decay_start", 0) + 1)
    return tiny
