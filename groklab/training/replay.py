"""Training a run's first steps again in memory, to see whether they give what was stored."""

import hashlib
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch

from groklab.config.run_config import RunConfig
from groklab.determinism import run_settings
from groklab.errors import InputError
from groklab.store.provenance import arithmetic, environment
from groklab.training.branching import Parent, new_trainer
from groklab.training.trainer import Trainer

DISTURBANCE = 2.0**-22  # a few units in the last place of fp32
CHECKED_STEPS = 10  # and on to the next evaluation
# Where sums are taken in another order, a loss may be off by these shares of itself and of its fall.
OF_LOSS, OF_FALL = 0.005, 0.1


def is_portable_here(config: RunConfig) -> bool:
    """Whether this machine would train `config` with the portable arithmetic."""
    return config.device == "cpu" and config.fused and not config.has_own_code


def replay(config: RunConfig, steps: int, disturb: int = 0) -> dict[str, Any]:
    """The record's tables up to `steps`, or up to where the run diverges or stops.

    With `disturb`, every weight is moved in its last bits before every update, as another CPU's
    order of sums would move it. That shows how far rounding alone can take this run. Each number
    from 1 on is another such disturbance.
    """
    if not torch.cuda.is_available():
        config = config.derived(device="cpu")
    with run_settings(config.device):
        return _pages_until(Trainer(config), steps, disturb)


def _pages_until(trainer: Trainer, steps: int, disturb: int = 0) -> dict[str, Any]:
    noise = torch.Generator().manual_seed(max(disturb - 1, 0))
    while trainer.observe() and trainer.step < min(steps, trainer.logbook.last_step):
        for weights in trainer.model.parameters() if disturb else ():
            shift = torch.rand(weights.shape, generator=noise).sub_(0.5).to(weights)
            weights.data.addcmul_(weights.data, shift, value=2 * DISTURBANCE)
        if not math.isfinite(trainer.advance()):
            break
    return trainer.logbook.pages


def last_checked_step(config: RunConfig) -> int:
    return math.ceil((config.first_step + CHECKED_STEPS) / config.eval_every) * config.eval_every


def note_first_steps(trainer: Trainer) -> dict[str, Any]:
    """For a run's provenance. A record's four digits would hide a small change in these weights."""
    weights = b"".join(p.numpy(force=True).tobytes() for p in trainer.model.parameters())
    return {
        "step": trainer.step,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "arithmetic": arithmetic(environment(trainer.config.device)),
    }


def check_first_steps(
    config: RunConfig,
    parent: Parent | None,
    folder: Path,
    stored: dict[str, Any],
    provenance: dict[str, Any],
) -> None:
    """Refuse a stored run that `config` would not give today.

    An id cannot cover what a plug-in reads as it runs, such as a file or an environment variable.
    """
    # A run that diverged at once, or that the first release stored, has no such note.
    then = provenance.get("first_steps") or {"arithmetic": arithmetic(provenance)}
    last = then.get("step", last_checked_step(config))
    ours = _pages_until(trainer := new_trainer(config, parent), last)
    now = note_first_steps(trainer)
    if then["arithmetic"] == now["arithmetic"]:
        same = then.items() <= now.items() and all(
            _until(ours[table], last) == _until(stored[table], last)
            for table in ("curves", "probes", "spectrum")
        )
    else:
        same = _is_close(_until(ours["curves"], last), _until(stored["curves"], last))
    if not same:
        labels = " or ".join(plugin.label for _, plugin in config.plugins if not plugin.shipped)
        raise InputError(
            f"{folder} holds a run whose first steps this config no longer gives. Something that "
            f"{labels} reads as it runs has changed, such as a file, sys.argv or an environment "
            "variable. Pass that value as an argument, so that the run gets its own id, or delete "
            "the folder."
        )


def _is_close(ours: dict[str, Any], theirs: dict[str, Any]) -> bool:
    if ours.get("step") != theirs["step"]:
        return False
    a, b = (np.array([c["train_loss"], c["test_loss"]], dtype=float) for c in (ours, theirs))
    fall = np.nanmax(b[0]) - np.nanmin(b[0])  # a branch has NaN for a parent's other loss
    return np.allclose(a, b, rtol=OF_LOSS, atol=OF_FALL * fall, equal_nan=True)


def _until(table: dict[str, Any] | None, last: int) -> dict[str, Any]:
    """A table's rows up to step `last`, without the columns that are empty until then."""
    table = table or {}
    rows = sum(step <= last for step in table.get("step", ()))
    columns = {name: values[:rows] for name, values in table.items()}
    return {name: values for name, values in columns.items() if values.count(None) < len(values)}
