"""A condition, and the exact run that each of its seeds stands for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal, NamedTuple

from groklab.config.run_config import Device, RunConfig
from groklab.errors import warn
from groklab.study.measurements import Measurement, call_id
from groklab.study.smoke import shrink, tiny_task


@dataclass(frozen=True, eq=False)
class Condition:
    """A config and the seeds to run it with. Its name identifies it across sections.

    Example:
        >>> Condition("wide", RunConfig(d_model=256), range(3), per_seed={0: {"steps": 80_000}})
    """

    name: str
    config: RunConfig
    seeds: Sequence[int] | None = None
    """None: the config's seed, and the next two as well if it groks within 10,000 steps."""
    per_seed: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)
    """For a seed, the fields in which its run differs from `config`."""
    control: bool = False
    """Such runs are trained after the others."""
    follows: "Named | None" = None
    """For a follow-up, the condition or measurement that it is designed from and needs."""
    pooled_as: str = ""
    """Conditions with the same text here count as seeds of one treatment when a claim is judged."""


Named = Condition | Measurement | str


def name_of(condition: Named) -> str:
    return condition if isinstance(condition, str) else condition.name


@dataclass(frozen=True)
class Settings:
    """What all runs of a result set share; stored as set.json."""

    precision: Literal["fp32", "bf16"]
    device: Device = "cpu"
    smoke: bool = False


class Slot(NamedTuple):
    """A planned run: one seed of a condition or a measurement. It has one name in every result set."""

    condition: Condition | Measurement
    rank: int  # 0 for the condition's first seed
    seed: int
    config: Any  # a RunConfig; for a measurement, its function's name, arguments and seed
    run_id: str

    @property
    def name(self) -> str:
        return f"{self.condition.name}, seed {self.seed}"

    @property
    def is_measurement(self) -> bool:
        return isinstance(self.condition, Measurement)


@cache
def make_slot(condition: Condition | Measurement, rank: int, seed: int, settings: Settings) -> Slot:
    if isinstance(condition, Measurement):
        arguments = dict(condition.arguments)
        if settings.smoke and isinstance(task := arguments.get("task"), str):
            arguments["task"] = tiny_task(task)
        call = {"function": condition.function.__name__, "arguments": arguments, "seed": int(seed)}
        return Slot(condition, rank, seed, call, call_id(call))
    if condition.config.device not in ("cpu", settings.device):
        warn(
            f"condition {condition.name!r} asks for {condition.config.device}, but a results folder "
            f"has one device, here {settings.device}. Pass --device {condition.config.device}."
        )
    fields: dict[str, Any] = {"seed": seed, "device": settings.device}
    if condition.config.precision == "auto":
        fields["precision"] = settings.precision
    config = replace(condition.config, **{**fields, **condition.per_seed.get(seed, {})})
    if settings.smoke:
        config = shrink(config)
    return Slot(condition, rank, seed, config, config.run_id)
