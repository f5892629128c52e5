"""Failures that callers tell apart from bugs, and warnings."""

import inspect
import traceback
import warnings
from pathlib import Path


class InputError(ValueError):
    """A bad setting, or a missing or damaged file. The CLI prints the message and exits 2."""


class Edited(InputError):
    """A record is readable, but no longer has the hash that it was saved with."""


class Busy(InputError):
    """Another process is training in this folder."""


class UnknownProbe(InputError, KeyError):
    """A record has no probe of that name."""

    __str__ = InputError.__str__  # a KeyError would put its message in quotes


class PluginError(InputError):
    """A plug-in raised, or returned the wrong thing. The run can be resumed."""

    @classmethod
    def caused_by(cls, error: Exception, plugin: str) -> "PluginError":
        """The error with the user's file and line, since the CLI and workers show no traceback."""
        frames = traceback.walk_tb(error.__traceback__)
        lines = [
            f" ({Path(frame.f_code.co_filename).name}, line {line})"
            for frame, line in frames
            if not _is_library(frame.f_globals, "torch")
        ]
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        return cls(f"{plugin} failed{''.join(lines[-1:])}: {kind}{error}")


class WorkerLost(RuntimeError):
    """The process that was training a run is gone. The run can be resumed."""


class WorkerUnfit(RuntimeError):
    """A cluster's worker cannot train, through no fault of the run. Another can take the run."""


class SchedulerLost(InputError):
    """The cluster is gone, so no run can go on until the command is given again."""


class GroklabWarning(UserWarning):
    """A setting or a number is accepted, but does not mean what it seems to."""


def warn(message: str) -> None:
    """Give a `GroklabWarning` that points at the line of the user's code which led here."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and _is_library(frame.f_globals, "dataclasses"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, GroklabWarning, stacklevel=level)


def _is_library(scope: dict[str, object], also: str) -> bool:
    """Whether a frame's globals are those of groklab, of contextlib or of the package `also`."""
    return str(scope.get("__name__")).partition(".")[0] in ("groklab", "contextlib", also)
