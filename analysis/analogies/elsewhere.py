"""Part 5: other operations, models and noise. Does the search's agreement tell where it helps?"""

from statistics import median
from typing import Any

from analysis.analogies.design import FINDINGS, script
from groklab.report.comparison import compare
from groklab.report.fragility import threshold
from groklab.report.ledger import Criteria
from groklab.report.words import count_of
from groklab.study import Condition, NotRun, Runs


def searched(runs: Runs, setting: Any, name: str = "agreement") -> float:
    return median(runs.values(setting.search, name))


def treated(runs: Runs, setting: Any) -> dict[str, Condition]:
    """The setting's start and hold. Empty if the search found nothing, so that they are plain."""
    runs.finished(setting.search)
    if not runs.complete(setting.search):
        raise NotRun
    return dict(zip(script.EDITS, runs.following(setting.search), strict=False))


@FINDINGS.hypothesis("G19", "The search's agreement tells beforehand where the start will help.")
def tells_beforehand(runs: Runs) -> Criteria:
    """The start helps if it groks at least twice as soon as the plain runs. It does so in every
    setting whose median agreement is above 0.9, and in none where something is found with less."""
    helped: dict[bool, dict[str, bool]] = {True: {}, False: {}}
    for setting in script.SETTINGS:
        if arms := treated(runs, setting):
            ratio = compare(runs[setting.plain], runs[arms["start"]]).ratio
            clear = searched(runs, setting) > threshold(0.9, origin=1)
            helped[clear][setting.name] = ratio >= threshold(2)
    for clear, name in ((True, "above 0.9"), (False, "lower")):
        wrong = [setting for setting, helps in helped[clear].items() if helps != clear]
        text = f"{name}: it helps in {count_of([*helped[clear].values()])} settings"
        yield not wrong, f"{text}, against expectation {', '.join(wrong)}" if wrong else text
