"""The paper's own LaTeX: it types no result, and asks only for what the records give."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from groklab.files import visible_files
from groklab.paper.documents import read_text

COMMENT = re.compile(r"(?<!\\)(?:\\\\)*%.*")
ASKS = re.compile(
    r"\\(result|ifrun|ifresult|(?:if)?verdict|showtable|showfigure|defresult)\s*\{([^}#]*)\}"
)
RELIES = re.compile(r"\\relies\s*\{([^}#]*)\}(?:\s*\{([^}]*)\})?")
NUMBER = re.compile(r"\d+(?:[,.]\d+)*(?:\\%)?")
# Where a whole number is notation. A decimal or a percentage is a result even there.
NOTATION = re.compile(r"\\begin\{equation\*?\}[\s\S]*?\\end\{equation\*?\}|\\texttt\{[^}]*\}")
NO_RESULT = re.compile("|".join([
    r"\\setting\{(?:[^{}]|\{[^{}]*\})*\}",
    r"\\begin\{thebibliography\}[\s\S]*?\\end\{thebibliography\}",
    r"\\(?:ifrun|ifverdict|ifresult\{[^}]*\})\{[^}]*\}",
    r"\\(?:result|verdict|relies|showtable|showfigure|label|\w*ref|cite\w*|url|input|include\w*"
    r"|bibliography|documentclass|usepackage|multicolumn|cline)\*?(?:\[[^]]*\])?\{[^}%]*\}",
    r"\\(?:setcounter\{\w+\}|renewcommand\{\\\w+(?:fraction|stretch)\})\{[^}]*\}",
    r"\\pdf\w+=-?\d+|(?:command\{\\\w+\}|environment\{\w+\})\[\d\]|#\d",
    r"[\d.]+(?:pt|em|ex|cm|mm|in|\\(?:line|text|column)width)\b",
    r"(?<![\\\w])[A-Za-z]+\d+[a-z]?\b(?![,.]\d|\\%)",  # names, such as D48, fp32 and A3c
    r"[_^]\{?-?\d(?!\d)",
]))  # fmt: skip


def sources(paper: Path) -> list[Path]:
    """The .tex files that people write."""
    return sorted(set(visible_files(paper, "**/*.tex")) - set(paper.glob("generated/**/*.tex")))


def relied_on(path: Path) -> list[tuple[str, str]]:
    r"""(claim, verdict) of each `\relies` that has both."""
    return [found for found in RELIES.findall(_blank(COMMENT, read_text(path))) if found[1]]


def typed_numbers(text: str) -> list[tuple[int, str]]:
    """(line, number) of each that is neither a setting, a name, notation nor layout."""
    text = _blank(NO_RESULT, _blank(COMMENT, text))
    notation = [range(*found.span()) for found in NOTATION.finditer(text)]
    return [
        (_line(found), found[0])
        for found in NUMBER.finditer(text)
        if re.search("[.%]", found[0]) or not any(found.start() in span for span in notation)
    ]


def faults(path: Path, known: Mapping[str, Collection[str]]) -> Iterator[str]:
    """`known` has the names that result, verdict, relies, showtable and showfigure can each take."""
    text = read_text(path)
    for line, number in typed_numbers(text):
        yield (
            f"{path}:{line} has the typed number {number}. Quote a result with \\result, "
            "or mark a constant of the design with \\setting."
        )
    for found in ASKS.finditer(_blank(COMMENT, text)):
        if found[1] == "defresult":
            yield f"{path}:{_line(found)} defines {found[2]} by hand, which only the records may"
        elif found[2] not in known[found[1].removeprefix("if").replace("run", "result")]:
            yield f"{path}:{_line(found)} asks for {found[0]}, which the study does not define"
    for found in RELIES.finditer(_blank(COMMENT, text)):
        if found[1] not in known["relies"]:
            yield f"{path}:{_line(found)} relies on {found[1]}, but no claim has that id"
        elif not found[2]:
            yield f"{path}:{_line(found)} relies on {found[1]}, but names no verdict after it"


def _blank(pattern: re.Pattern[str], text: str) -> str:
    """Without the matches, and with every line where it was."""
    return pattern.sub(lambda found: " " + "\n" * found[0].count("\n"), text)


def _line(found: re.Match[str]) -> int:
    return found.string.count("\n", 0, found.start()) + 1
