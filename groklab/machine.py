"""What this machine has: cores, memory and a GPU.

PyTorch is imported on use, so that reading records does not wait for it.
"""

import os
import resource
from contextlib import suppress
from pathlib import Path
from typing import Literal

import loky

from groklab.errors import InputError

# Where a container states its memory limit, under version 2 and version 1 of control groups.
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_cores() -> int:
    """The cores that this process may use, given its affinity, a container's quota and Slurm."""
    slurm = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(loky.cpu_count(), int(slurm)) if slurm else loky.cpu_count()


def default_jobs(device: str) -> int:
    """How many runs to train at a time: one for each core, or one on a GPU."""
    return 1 if device == "cuda" else available_cores()


def memory_bytes() -> int:
    """The memory that this process may use: the machine's, a container's limit, or `ulimit`'s."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for file in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            limits.append(int(Path(file).read_text()))
    return min(limit for limit in limits if limit != resource.RLIM_INFINITY)


def check_device(device: str) -> None:
    """Refuse a device that this machine lacks."""
    if device != "cuda":
        return
    import torch

    if not torch.cuda.is_available():
        raise InputError("CUDA was asked for, but PyTorch finds no CUDA device; use --device cpu")


def resolve_precision(
    precision: Literal["auto", "fp32", "bf16"], device: str
) -> Literal["fp32", "bf16"]:
    """`precision`, with "auto" replaced by fp32, or by bf16 on a GPU that has it natively."""
    if precision != "auto":
        return precision
    if device != "cuda":
        return "fp32"
    import torch

    check_device(device)
    return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
