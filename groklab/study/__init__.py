"""Declaring a study, and finding its runs.

A `Condition` is a config and its seeds, and a `Measurement` a function and its seeds. A `Section` is
those of one question, and a `Study` is sections with their findings.
A `ResultSet` is a folder of runs, and `Runs` looks them up there.
"""

from groklab.study.conditions import Condition, Named, Settings, Slot, name_of
from groklab.study.measurements import Measurement
from groklab.study.result_sets import ResultSet
from groklab.study.sections import NotRun, Runs, Section, refuse_clashes
from groklab.study.studies import Headline, Study

__all__ = [
    "Condition",
    "Headline",
    "Measurement",
    "Named",
    "NotRun",
    "ResultSet",
    "Runs",
    "Section",
    "Settings",
    "Slot",
    "Study",
    "name_of",
    "refuse_clashes",
]
