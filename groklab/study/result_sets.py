"""The folder that holds a study's runs."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from groklab.errors import InputError, warn
from groklab.files import read_json, write_json
from groklab.store.locks import locked
from groklab.store.records import FORMAT, RECORD, Record, check_format, load_record, save_run
from groklab.study.conditions import Condition, Settings, Slot, make_slot
from groklab.study.measurements import Measured, Measurement

# A condition with no seeds of its own gets this many if its first groks within this many steps.
REPEATS, QUICK_GROK = 3, 10_000


class ResultSet:
    """A folder with set.json, runs/<id>/, measurements/<id>/ and a summary for each section."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder, self.settings = folder, settings
        self._records: dict[str, Record] = {}  # by the name of the run's folder
        self._matched: set[str] = set()  # those names that their record's config was seen to give

    @classmethod
    def open(cls, folder: Path) -> "ResultSet":
        advice = "A results folder is one that `groklab all` or an experiment script wrote."
        stored = read_json(folder / "set.json", advice)
        check_format(folder / "set.json", stored.pop("format", None), advice)
        try:
            return cls(folder, Settings(**stored))
        except TypeError as error:
            raise InputError(f"{folder / 'set.json'} is damaged ({error}). {advice}") from None

    @classmethod
    def create(cls, folder: Path, settings: Settings) -> "ResultSet":
        with locked(folder):
            if not (folder / "set.json").exists():
                write_json(folder / "set.json", {"format": FORMAT} | asdict(settings))
        results = cls.open(folder)
        if results.settings != settings:
            raise InputError(
                f"{folder} holds runs with {results.settings}, and these would have {settings}. "
                "Choose another folder with --results."
            )
        return results

    def run_folder(self, run_id: str) -> Path:
        return self.folder / "runs" / run_id

    def measurement_folder(self, id: str) -> Path:
        return self.folder / "measurements" / id

    def folder_of(self, slot: Slot) -> Path:
        return (self.measurement_folder if slot.is_measurement else self.run_folder)(slot.run_id)

    def load(self, folder: Path) -> Record:
        """The record in one of this set's folders, read once."""
        if folder.name not in self._records:
            record = load_record(folder)
            is_measured = folder.parent.name == "measurements"
            self._records[folder.name] = Measured(record.content) if is_measured else record
        return self._records[folder.name]

    def record(self, slot: Slot) -> Record | None:
        """The record of a planned run, or None if it has not finished."""
        if slot.run_id not in self._matched:
            folder = self.folder_of(slot)
            if not (folder / RECORD).exists():
                return None
            if self.load(folder).id != slot.run_id:
                raise InputError(f"{folder / RECORD} belongs to another run. Move {folder} away.")
            self._matched.add(slot.run_id)
        return self._records[slot.run_id]

    def save(self, slot: Slot, record: Measured, provenance: dict[str, Any]) -> None:
        """Store a measurement, in place of any earlier one."""
        save_run(self.folder_of(slot), record, provenance)
        self._records[slot.run_id] = record

    def slots(self, condition: Condition | Measurement) -> list[Slot]:
        """The condition's planned runs. Seeds that give the same run count once."""
        if isinstance(condition, Measurement):
            ranked = enumerate(dict.fromkeys(condition.seeds))
            return [make_slot(condition, rank, seed, self.settings) for rank, seed in ranked]
        seeds, start = condition.seeds, condition.config.seed
        if seeds is None:
            first = self.record(make_slot(condition, 0, start, self.settings))
            t_grok = first.summary["t_grok"] if first else None
            quick = t_grok is not None and t_grok <= QUICK_GROK
            seeds = range(start, start + (REPEATS if quick else 1))
        distinct: dict[tuple[int, int], Slot] = {}
        for seed in seeds:
            slot = make_slot(condition, len(distinct), seed, self.settings)
            distinct.setdefault(slot.config.seeds, slot)
        if len(distinct) < len(seeds):
            warn(
                f"the {len(seeds)} seeds of condition {condition.name!r} count as {len(distinct)}: "
                "a seed is repeated, or its config fixes both split_seed and init_seed"
            )
        return list(distinct.values())
