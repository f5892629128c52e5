"""What this machine can do, and the settings that make a run on it fast and repeatable.

PyTorch is imported on use, so that reading records does not pay for it.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from threadpoolctl import threadpool_limits

from groklab.errors import InputError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def check_device(device: str) -> None:
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("CUDA was asked for, but PyTorch finds no CUDA device; use --device cpu")


def has_native_bf16() -> bool:
    import torch

    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def resolve_precision(
    precision: Literal["auto", "fp32", "bf16"], device: str
) -> Literal["fp32", "bf16"]:
    if precision != "auto":
        return precision
    import torch

    check_device(device)
    if device == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if has_native_bf16() else "fp32"


@contextmanager
def run_settings(device: str = "cpu") -> Iterator[None]:
    """One thread, which fixes the order of every sum, and no denormals, which decay breeds."""
    import torch

    if platform.libc_ver()[0] == "glibc":
        # Keep freed activations in the heap: handing them back costs 500 page faults a step.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, 256 << 20)
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
    threads, deterministic = torch.get_num_threads(), torch.are_deterministic_algorithms_enabled()
    if device == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
        if device == "cuda":
            torch.use_deterministic_algorithms(deterministic)
