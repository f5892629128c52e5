"""Whether a stored run can be served without training its start again. Needs no PyTorch."""

from collections.abc import Callable
from typing import Any

from groklab.algebra.tasks import make_task
from groklab.cache import cached
from groklab.config.run_config import RunConfig
from groklab.store.provenance import code_hash, table_hash


def sources(config: RunConfig) -> dict[str, str]:
    """What decides a run besides its config, as its provenance notes it."""
    return {"code_sha256": code_hash(), "table_sha256": table_hash(make_task(config.task))}


def may_be_stale(config: RunConfig, provenance: dict[str, Any]) -> bool:
    """A user's code can read anything as it runs, so it always may have changed."""
    return config.has_own_code or not sources(config).items() <= provenance.items()


def vouch_for(config: RunConfig, provenance: dict[str, Any], replay: Callable[[], object]) -> None:
    """Call `replay`, which raises if today's code gives another run, unless that is known already."""

    def passed() -> bytes:
        replay()
        return b""

    if config.has_own_code:
        replay()
    elif may_be_stale(config, provenance):
        cached(repr(("replayed", sources(config), provenance)), passed)
