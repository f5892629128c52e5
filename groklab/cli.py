"""The command line. Exit 0: done, or agrees. 1: a run failed, or disagrees. 2: cannot tell."""

import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import tyro

from groklab import catalog
from groklab.commands import publication, sections, single
from groklab.errors import InputError
from groklab.study import Section

COMMANDS: dict[str, Callable[..., int]] = {
    "quick": single.quick,
    "train": single.train,
    "all": sections.run_all,
    "paper": publication.paper,
    "check": publication.check,
}
FLAT = (tyro.conf.OmitArgPrefixes,)


def main(args: Sequence[str] | None = None) -> int:
    description = "A reproducible study of grokking that runs on an ordinary CPU."
    return _guarded(
        lambda: tyro.extras.subcommand_cli_from_dict(
            COMMANDS, prog="groklab", description=description, args=args, config=FLAT
        )
    )


def run_section(section: Section) -> int:
    """The main function of an experiment script, ours or a user's."""
    return _guarded(
        lambda: sections.run_one(section, tyro.cli(sections.Options, description=section.question))
    )


def _guarded(command: Callable[[], int]) -> int:
    catalog.make_importable()
    try:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                # A background job ignores SIGINT, so `kill` must stop it as cleanly as Ctrl-C.
                before = signal.signal(signal.SIGTERM, signal.default_int_handler)
                stack.callback(signal.signal, signal.SIGTERM, before)
            return command()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
    except OSError as error:
        print(f"error: {error}. Finished work is kept: run the command again.", file=sys.stderr)
    except KeyboardInterrupt:
        print("\nInterrupted. Run the same command to resume.", file=sys.stderr)
        return 130
    return 2
