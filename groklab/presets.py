"""Set-ups to start from. docs/training.md lists how the first two depart from their papers."""

from collections.abc import Callable
from typing import Any

from groklab.config.run_config import RunConfig


def nanda2023(**changes: Any) -> RunConfig:
    """Nanda et al., arXiv:2301.05217, Section 3: addition mod 113, one layer, full batch.

    The paper's figure groks at around 10,000 steps. Keyword arguments override fields.

    Example:
        train(nanda2023(seed=1, fraction=0.4))
    """
    settings: dict[str, Any] = {"task": "mod_add:113", "fraction": 0.3, "model": "nanda"}
    settings |= {"sampler": "full", "loss": "cross_entropy64", "precision": "fp32"}
    settings |= {"steps": 40_000, "eval_every": 100, "probe_every": 500}
    return RunConfig(**settings | changes)


def power2022(**changes: Any) -> RunConfig:
    """Power et al., arXiv:2201.02177, Figure 1: division mod 97, Adam with no decay.

    The paper's figure groks at close to a million steps. Keyword arguments override fields.

    Example:
        train(power2022(init_scale=2, steps=20_000))
    """
    settings: dict[str, Any] = {"task": "mod_div:97", "fraction": 0.5, "sampler": "epochs"}
    settings |= {"optimizer": "adam", "weight_decay": 0.0, "precision": "fp32"}
    settings |= {"steps": 1_000_000, "eval_every": 100, "probe_every": 2500}
    return RunConfig(**settings | changes)


def small_network(**changes: Any) -> RunConfig:
    """A small network that groks D48 from a tenth of its table, with no search. Full batch.

    Its settings were chosen on D48. Keyword arguments override fields.

    Example:
        train(small_network(model="small_network(noise=0)"))
    """
    settings: dict[str, Any] = {"model": "small_network", "fraction": 0.1, "sampler": "full"}
    settings |= {"lr": 0.03, "weight_decay": 0.5, "warmup": 0, "precision": "fp32", "steps": 3000}
    return RunConfig(**settings | changes)


PRESETS: dict[str, Callable[..., RunConfig]] = {
    preset.__name__: preset for preset in (nanda2023, power2022, small_network)
}
