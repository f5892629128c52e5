"""Where a record came from. Names no user, host or path."""

import hashlib
import platform
import subprocess
from datetime import UTC, datetime
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from groklab.algebra.tasks import Task

PACKAGE = Path(__file__).resolve().parent.parent


@cache
def code_hash() -> str:
    """SHA-256 of the library's source: the same in a checkout and a wheel, whatever line ends."""
    digest = hashlib.sha256()
    found = [*PACKAGE.rglob("*.py"), *PACKAGE.glob("kernels/**/*.[ch]")]
    # Editors and file systems leave others, such as ._cli.py, "cli copy.py" and .ipynb_checkpoints.
    sources = [
        path
        for path in found
        if all(part.isidentifier() for part in path.relative_to(PACKAGE).with_suffix("").parts)
    ]
    for name in sorted(path.relative_to(PACKAGE).as_posix() for path in sources):
        if not name.startswith("_study/"):  # the study that a wheel carries
            digest.update(name.encode() + (PACKAGE / name).read_text(encoding="utf-8").encode())
    return digest.hexdigest()


@lru_cache(maxsize=8)
def table_hash(task: Task) -> str:
    """A task's name does not say which function made its table."""
    return hashlib.sha256(task.table.astype("<i8").tobytes()).hexdigest()


@cache
def _git(*arguments: str) -> str | None:
    if not (PACKAGE.parent / ".git").exists():  # installed: a repository further up is not ours
        return None
    try:
        command = ["git", "--no-optional-locks", *arguments]
        return subprocess.check_output(
            command, cwd=PACKAGE.parent, errors="replace", stderr=subprocess.DEVNULL
        ).strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def environment(device: str) -> dict[str, Any]:
    """The code, libraries and machine of a run that starts now."""
    import torch  # here, so that reading records does not wait for it

    status = _git("status", "--porcelain", "--", ".", ":!results")
    return {
        "commit": _git("rev-parse", "HEAD"),
        "dirty": None if status is None else bool(status),
        "code_sha256": code_hash(),
        "python": platform.python_version(),
        "torch": version("torch"),
        "numpy": version("numpy"),
        "platform": f"{platform.system()} {platform.machine()}",
        "cpu": torch.cpu.get_capabilities().get("cpu_name") or platform.machine(),
        "cpu_kernels": torch.backends.cpu.get_cpu_capability(),
        "gpu": torch.cuda.get_device_name() if device == "cuda" else None,
        "threads": torch.get_num_threads(),
        "utc": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def is_portable(provenance: dict[str, Any]) -> bool:
    """Whether groklab's own arithmetic did the whole run, which then has the same bytes anywhere."""
    return provenance.get("arithmetic") == "portable"


def arithmetic(provenance: dict[str, Any]) -> list[Any]:
    """What decides a run's last bits. Where two runs agree in this, they can have the same bytes."""
    keys = ("arithmetic", "torch", "numpy", "platform", "cpu", "cpu_kernels", "gpu")
    return [provenance.get(key) for key in (keys[:1] if is_portable(provenance) else keys)]


def machine_of(provenance: dict[str, Any]) -> str:
    """What a run's seconds were taken on: the CPU's model, the kernels' instructions, any GPU."""
    return ", ".join(filter(None, map(provenance.get, ("cpu", "kernels", "gpu"))))


def kind_of_core(provenance: dict[str, Any]) -> str:
    """Such as "AMD AVX512"."""
    return f"{provenance['cpu'].split()[0]} {provenance['cpu_kernels']}"
