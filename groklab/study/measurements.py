"""A result that needs no training: a function, its arguments and seeds, and a small record."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from groklab.errors import InputError
from groklab.files import content_hash
from groklab.store.records import FORMAT, Record


@dataclass(frozen=True, eq=False)
class Measurement:
    """For each seed, `function(seed=seed, **arguments)` gives {name: number}.

    Claims read it as they do a condition. The arguments must be JSON values.

    Example:
        >>> Measurement("search, 10%", search, {"task": "dihedral:48", "fraction": 0.1}, range(3))
    """

    name: str
    function: Callable[..., Mapping[str, float]]
    arguments: Mapping[str, Any] = field(default_factory=dict)
    seeds: Sequence[int] = (0,)
    # As for a condition.
    control: ClassVar[bool] = False
    follows: ClassVar[None] = None
    pooled_as: ClassVar[str] = ""

    def __post_init__(self) -> None:
        if not getattr(self.function, "__name__", "").isidentifier():
            raise InputError(f"measurement {self.name!r} needs a function that has a name")
        try:
            json.dumps(dict(self.arguments), allow_nan=False)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"the arguments of {self.name!r} must be JSON values: {error}"
            ) from None
        if not self.seeds or "seed" in self.arguments:
            raise InputError(f"measurement {self.name!r} needs its seeds in `seeds`")


def call_id(call: Mapping[str, Any]) -> str:
    """A readable name, then a hash of the function's name, the arguments and the seed."""
    return f"{call['function']}-s{call['seed']}-{content_hash(call)[:10]}"


class Measured(Record):
    """The record of one seed of a measurement. It has only its `call`, and the values as `summary`."""

    @classmethod
    def of(cls, call: Mapping[str, Any], values: Mapping[str, float]) -> "Measured":
        """A number that is not whole keeps four digits, so that float noise does not show."""

        def stored(value: float) -> float | None:
            if not math.isfinite(value):
                return None
            return int(value) if value == int(value) else float(f"{value:.4g}")

        if not isinstance(values, Mapping):
            raise TypeError(f"it must return {{name: number}}, not {type(values).__name__}")
        summary = {str(name): stored(value) for name, value in values.items()}
        return cls({"format": FORMAT, "call": dict(call), "summary": summary})

    @property
    def id(self) -> str:
        return call_id(self["call"])

    def __repr__(self) -> str:
        return f"Measured({self.id}, {self.summary})"
