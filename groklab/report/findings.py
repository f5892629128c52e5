"""What a study says about its runs: claims, tables, figures and numbers, declared side by side."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypedDict, TypeVar, Unpack

from groklab.errors import InputError
from groklab.report.ledger import Claim, Failure, Test, docstring_of
from groklab.study import NotRun, Runs, Section

T = TypeVar("T")
Make = TypeVar("Make", bound=Callable[[Runs], Any])
Rows = list[dict[str, str]]
"""A table: for each row, its texts by column."""
Number = Callable[[Runs], str]


@dataclass(frozen=True)
class Exhibit(Generic[T]):
    """A table or a figure: its caption, and the function that makes it from the runs."""

    name: str
    scripts: Sequence[str]  # those that train its runs; none means all of them
    caption: str
    make: Callable[[Runs], T]
    columns: str = ""  # LaTeX column types of a table that needs wrapping or page breaks
    whole: bool = False  # with `columns`: it floats, and no page break cuts it

    def build(self, runs: Runs) -> T | None:
        """None if a run that it needs is missing."""
        try:
            return self.make(runs)
        except NotRun:
            return None

    def full_caption(self, smoke: bool) -> str:
        source = ", ".join(self.scripts) or "every experiment script"
        warning = "SMOKE RUN, not a result. " if smoke else ""
        return f"{warning}{self.caption} From {source}."


class Late(TypedDict, total=False):
    """For a test that was written or changed after its runs were seen."""

    hindsight: str  # the reason
    first: Test  # the test as it was, which the ledger goes on judging


class Findings:
    """The findings of one section, or with no section of a whole study.

    Each method is a decorator for a function of `Runs`. That function's docstring is what readers
    see: a claim's test, or an exhibit's caption. A function that needs a missing run is left out.

    Args:
        section: The section whose script the captions name.
        quote_conditions: Give each of its conditions numbers such as `baseline.grok`.
        other_rounding: By claim, the verdict that the same seeds gave in another arithmetic, and
            `ledger.text_hash` of its test then. A verdict that differs now is fragile.

    Example:
        >>> @findings.hypothesis("W1", "A wider model groks sooner.")
        ... def sooner(runs):
        ...     "The interval of the wide model's steps over the narrow one's lies below 1."
        ...     found = groklab.compare(runs["wide"], runs["narrow"])
        ...     yield found.interval[1] < 1, f"{found:.2f}"
    """

    def __init__(
        self,
        section: Section | None = None,
        quote_conditions: bool = True,
        other_rounding: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self.section, self.other_rounding = section, other_rounding or {}
        self.file = Path(sys._getframe(1).f_code.co_filename).name
        self.quoted = section.conditions if section and quote_conditions else ()
        self.claims: list[Claim] = []
        self.tables: list[Exhibit[Rows]] = []
        self.figures: list[Exhibit[Any]] = []
        self.numbers: list[tuple[str, Number]] = []

    def hypothesis(self, id: str, statement: str, **late: Unpack[Late]) -> Callable[[Test], Test]:
        """A claim of the study's own. The function yields (holds, what we found) for each criterion."""
        return self._claim("hypotheses", id, statement, **late)

    def conclusion(
        self, id: str, statement: str, reported: str = "", **late: Unpack[Late]
    ) -> Callable[[Test], Test]:
        """A source's claim, tested on its own conditions. `reported` is the source's value."""
        return self._claim("conclusions", id, statement, reported, **late)

    def control(
        self,
        id: str,
        statement: str,
        experiment: str = "",
        failure: Failure = "limited",
        **late: Unpack[Late],
    ) -> Callable[[Test], Test]:
        """A test of whether a conclusion holds outside its source's conditions. A3c tests A3.

        If it fails, the conclusion is "limited" to those conditions. Pass `failure="contradicted"`
        if the source stated it in general. Controls with the same `experiment` are counted as one.
        """
        return self._claim("controls", id, statement, group=experiment, failure=failure, **late)

    def table(
        self, *sections: Section, columns: str = "", whole: bool = False
    ) -> Callable[[Make], Make]:
        """The function returns a dict of texts for each row. Name `sections` if not just this one."""
        return self._exhibit(self.tables, sections, columns, whole)

    def figure(self, *sections: Section) -> Callable[[Make], Make]:
        """The function returns a matplotlib figure."""
        return self._exhibit(self.figures, sections)

    def number(self, name: str, *arguments: Any) -> Callable[[Callable[..., str]], Any]:
        r"""`\result{name}` is the text of `function(runs, *arguments)`. These can be stacked."""

        def register(function: Callable[..., str]) -> Callable[..., str]:
            self.numbers.append((name, lambda runs: function(runs, *arguments)))
            return function

        return register

    def _claim(self, part: str, id: str, statement: str, reported: str = "", **more: Any) -> Any:
        if not re.fullmatch(r"[\w.-]+", id, re.ASCII):  # it names LaTeX macros
            raise InputError(f"a claim's id has only letters, digits, _, . and -, unlike {id!r}")
        if more.get("first") and not more.get("hindsight"):
            raise InputError(f"the test of {id} was changed: give the reason as `hindsight`")

        def register(run: Test) -> Test:
            self.claims.append(Claim(id, statement, reported, docstring_of(run), run, part, **more))
            return run

        return register

    def _exhibit(self, into: list[Any], sections: Sequence[Section], *layout: Any) -> Any:
        behind = sections or ([self.section] if self.section else [])
        scripts = [section.script for section in behind]

        def register(make: Make) -> Make:
            into.append(Exhibit(make.__name__, scripts, docstring_of(make), make, *layout))
            return make

        return register
