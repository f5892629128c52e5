"""Results quoted in Markdown. `<!--=name-->text<!--/-->` is rewritten by `paper` and read by `check`."""

import re
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from pathlib import Path

from groklab.errors import InputError
from groklab.files import visible_files, write_atomically

QUOTE = re.compile(r"<!--=([\w.-]+)-->(.*?)<!--/-->", re.DOTALL)


def read_text(path: Path, advice: str = "Restore it.") -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {path} ({error}). {advice}") from None


def quoting(root: Path) -> list[Path]:
    """The documents that may quote results."""
    return [*visible_files(root, "*.md"), *visible_files(root, "docs/*.md")]


def stale_quotes(path: Path, values: Mapping[str, str]) -> Iterator[str]:
    for name, quoted in QUOTE.findall(read_text(path)):
        if name not in values:
            yield f"{path} quotes {name}, which the records do not define"
        elif quoted.split() != values[name].split():
            lines = zip_longest(quoted.splitlines(), values[name].splitlines(), fillvalue="")
            found, wanted = next((a, b) for a, b in lines if a.split() != b.split())
            yield f"{path} quotes {name} as {found!r}, but the records give {wanted!r}"


def update_quotes(path: Path, values: Mapping[str, str]) -> None:
    text = read_text(path)
    updated = QUOTE.sub(lambda q: f"<!--={q[1]}-->{values.get(q[1], q[2])}<!--/-->", text)
    if updated != text:
        write_atomically(path, updated)
