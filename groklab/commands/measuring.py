"""Taking a plan's measurements, one after another in this process."""

import time
from collections.abc import Iterable, Mapping, Sequence

from tabulate import tabulate

from groklab.config.fingerprint import Fingerprint
from groklab.console import duration, say
from groklab.store.provenance import code_hash, environment
from groklab.store.records import load_provenance
from groklab.study import Measurement, ResultSet, Slot
from groklab.study.measurements import Measured


def left(slots: Iterable[Slot], results: ResultSet, is_trusted: bool = False) -> list[Slot]:
    """Those with no record or, unless `is_trusted`, with one that other code made."""

    def is_done(slot: Slot) -> bool:
        if not results.record(slot):
            return False
        stored = load_provenance(results.folder_of(slot))
        return is_trusted or _sources(slot).items() <= stored.items()

    return [slot for slot in {slot.run_id: slot for slot in slots}.values() if not is_done(slot)]


def _sources(slot: Slot) -> dict[str, str]:
    assert isinstance(slot.condition, Measurement)
    function = Fingerprint.of_code(slot.condition.function).digest
    return {"code_sha256": code_hash(), "function_sha256": function}


def take(slots: Sequence[Slot], results: ResultSet) -> dict[str, str]:
    """Store each as it is taken. Returns why each failed one failed, by its name."""
    from groklab.determinism import run_settings  # here, since it imports PyTorch

    failed = {}
    for slot, sources in [(slot, _sources(slot)) for slot in slots]:
        assert isinstance(slot.condition, Measurement)
        try:
            with run_settings():
                origin, began = environment("cpu") | sources, time.thread_time()
                values = slot.condition.function(seed=slot.seed, **slot.config["arguments"])
            record = Measured.of(slot.config, values)
        except Exception as error:
            failed[slot.name] = f"{type(error).__name__}: {error}"
            continue
        results.save(slot, record, origin | {"cpu_seconds": round(time.thread_time() - began, 2)})
        if not results.settings.smoke:
            say(f"measured: {slot.name}: {record.summary}")
    return failed


def show(slots: Sequence[Slot], waiting: Sequence[Slot], seconds: Mapping[str, float]) -> None:
    """For `--dry-run`. `seconds` is what the published ones took, by name."""
    ids = {slot.run_id for slot in waiting}
    rows = [(s.name, s.run_id, seconds.get(s.name), "done" * (s.run_id not in ids)) for s in slots]
    print(tabulate(rows, ("measurement", "id", "seconds", ""), floatfmt=",.1f"))
    total = sum(seconds.get(slot.name, 0) for slot in waiting)
    took = f" The published ones took {duration(total)}, one at a time." if total else ""
    print(f"{len(waiting)} of {len({slot.run_id for slot in slots})} measurements are left.{took}")
