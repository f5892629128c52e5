"""`RunConfig`: a run's settings, checked and in one spelling, and the id that they give."""

import copy
import re
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, get_args

from groklab.algebra.groups import group_of
from groklab.algebra.tasks import Task, make_task
from groklab.config import checks
from groklab.config.plugins import Plugin, freeze_together, plug_in, thaw_together
from groklab.config.settings import BUILT_IN, LISTS, Family, Flattened, RunSettings
from groklab.config.settings import Device as Device
from groklab.config.settings import Precision as Precision
from groklab.config.values import as_json, as_pairs, as_type
from groklab.errors import InputError, warn
from groklab.files import content_hash
from groklab.machine import resolve_precision

# Every record lists these. It lists a later field only if the run uses it, so that adding a field
# changes no other run's bytes.
FORMAT_1_FIELDS = frozenset({
    "task", "fraction", "seed", "split_seed", "init_seed", "split_rng", "model", "layers",
    "d_model", "n_heads", "d_mlp", "key_norm", "optimizer", "lr", "betas", "momentum", "muon_scope",
    "aux_lr", "aux_decay", "warmup", "schedule", "weight_decay", "decay_start", "decay_stop",
    "decay_families", "decay_1d", "batch_size", "sampler", "steps", "stop_factor", "stop_margin",
    "threshold", "eval_every", "probe_every", "dense_until", "trace_ablations", "ablate_irreps",
    "scale_irreps", "scale_factor", "scale_step", "precision", "device",
})  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class RunConfig(RunSettings):
    """Everything that decides one training run. The defaults are Study A's baseline.

    `groklab train --help` lists the fields. A bad value raises `InputError`. A config cannot be
    changed; `dataclasses.replace` makes one that differs.

    Example:
        config = RunConfig(task="mod_add:97", fraction=0.4, weight_decay=0.1, seed=3)
        print(config.run_id)
    """

    def __post_init__(self) -> None:
        self._normalise(stored=False)
        checks.check(self)
        if self.sampler in ("epochs", "epochs_joined"):
            # Stored runs named "epochs" may have ended each epoch on a batch of one equation.
            # Joining it to the batch before gives other results, so it has another name.
            lone = self.n_train % self.batch == 1
            vars(self)["sampler"] = "epochs_joined" if lone else "epochs"
        vars(self).update(self._plugin_fields(freeze_together(self._own_plugins())))

    def _normalise(self, stored: bool) -> None:
        """Give each field its type and one spelling, so that equal runs have equal ids."""
        values = vars(self)  # which can be written, though the dataclass is frozen
        if isinstance(self.task, Task):
            values["task"] = self.task.spec
        for field in fields(self):
            name, value = field.name, values[field.name]
            if name in LISTS:
                listed = value if isinstance(value, tuple | list) else [value]
                values[name] = tuple(plug_in(LISTS[name], part, (), stored) for part in listed)
            elif name in BUILT_IN:
                if value is not None or BUILT_IN[name]:
                    values[name] = plug_in(name, value, BUILT_IN[name], stored)
            elif name != "train_pairs":
                values[name] = as_type(field, value)
        task = make_task(self.task)
        values["task"], values["train_pairs"] = task.spec, as_pairs(task, self.train_pairs)
        if self.train_pairs:
            share = len(self.train_pairs) / len(task.equations)
            if self.fraction not in (share, RunConfig.fraction):
                warn(f"fraction has no effect with train_pairs, which are {share:.1%} of the table")
            values["fraction"] = share
        for name, options in (("decay_families", Family), ("flatten", Flattened)):
            values[name] = tuple(option for option in get_args(options) if option in values[name])
        for name in ("ablate_irreps", "scale_irreps", "favour_irreps"):
            if values[name]:
                group = group_of(task)
                values[name] = tuple(group.labels[i] for i in group.indices(values[name]))

    def _own_plugins(self) -> list[Plugin]:
        return [plugin for _, plugin in self.plugins if not plugin.shipped]

    def _plugin_fields(self, replacements: list[Plugin]) -> dict[str, Any]:
        """The fields that take plug-ins, with each of these in place of the one of its name."""
        new = {plugin: plugin for plugin in replacements}
        values = {name: getattr(self, name) for name in BUILT_IN}
        return {
            name: tuple(new.get(p, p) for p in value) if name in LISTS else new.get(value, value)
            for name, value in values.items()
        }

    def thawed(self) -> "RunConfig":
        """This config with a fresh copy of the user's plug-ins, for one run to use and change."""
        return self.derived(**self._plugin_fields(thaw_together(self._own_plugins())))

    def resolved(self) -> "RunConfig":
        """This config with `auto` replaced by the precision that it stands for."""
        return self.derived(precision=resolve_precision(self.precision, self.device))

    def derived(self, **changes: Any) -> "RunConfig":
        """As `dataclasses.replace` without the checks, for changes that the library itself makes."""
        config = copy.copy(self)
        vars(config).update(changes)
        return config

    def to_dict(self) -> dict[str, Any]:
        """The config as a record stores it. `from_dict` reads that back."""
        values = {
            field.name: getattr(self, field.name)
            for field in fields(self)
            if field.name in FORMAT_1_FIELDS or getattr(self, field.name) != field.default
        }
        values |= {"split_seed": self.seeds.split, "init_seed": self.seeds.init}
        values["seed"] = self.seeds.init
        if self.batch_seed == self.seeds.init:
            del values["batch_seed"]
        return {name: as_json(value) for name, value in values.items()}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "RunConfig":
        """A stored config. Its plug-ins are names alone: nothing is imported."""
        if unknown := set(values) - {field.name for field in fields(cls)}:
            raise InputError(
                f"unknown config fields: {', '.join(sorted(unknown))}. If this is a stored run, "
                "another version of groklab wrote it: use that version, or another results folder."
            )
        implied: dict[str, Any] = {
            k: None for k in ("split_seed", "init_seed") if values.get(k) == values.get("seed")
        }
        config = object.__new__(cls)  # without __post_init__: it was checked when it was made
        vars(config).update({field.name: field.default for field in fields(cls)} | values | implied)
        config._normalise(stored=True)
        checks.check_ranges(config)
        return config

    def changes(self) -> dict[str, Any]:
        """The fields that differ from the defaults."""
        default = _defaults() | dict.fromkeys(("split_seed", "init_seed"), self.seeds.init)
        return {k: v for k, v in self.to_dict().items() if k not in default or v != default[k]}

    @property
    def run_id(self) -> str:
        """A readable name, then a hash of `changes`: dihedral48-aa-adamw-s0-1b6323728e."""
        config = self.resolved() if self.precision == "auto" else self
        task = re.sub(r"\W", "", make_task(self.task).name)
        model, optimizer = (
            re.sub(r"\W", "", part.name)[:20] if isinstance(part, Plugin) else part
            for part in (self.model, self.optimizer)
        )
        if self.model == "transformer":
            model = "".join(kind[0] for kind in self.layers)
        digest = content_hash(config.changes())[:10]
        return f"{task}-{model}-{optimizer}-s{self.seeds.init}-{digest}"


@cache
def _defaults() -> dict[str, Any]:
    return RunConfig().to_dict()
