"""The settings of PyTorch, NumPy and Python under which a run always gives the same bytes.

They belong to the whole process. So a thread that changes them holds a lock until it has put them
back, and runs in several threads take turns.
"""

import ctypes
import os
import platform
import random
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

_LOCK = threading.RLock()
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def seed_everything(seed: int) -> None:
    """Seed the global generators of PyTorch, NumPy and Python, which plug-ins may draw from."""
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)
    np.random.seed(divmod(seed, 2**32))
    random.seed(seed)


@contextmanager
def own_randomness(seed: int) -> Iterator[None]:
    """Seed the global generators, and put them back afterwards."""
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with _LOCK, torch.random.fork_rng(devices), ExitStack() as undo:
        undo.callback(np.random.set_state, np.random.get_state())
        undo.callback(random.setstate, random.getstate())
        seed_everything(seed)
        yield


@contextmanager
def own_defaults() -> Iterator[None]:
    """Use PyTorch's initial dtype, device, autocast and grad mode, whatever the caller has set."""
    with ExitStack() as undo:
        if torch.get_default_dtype() != torch.float32:  # the others belong to this thread alone
            undo.enter_context(_LOCK)
            undo.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(torch.float32)
        if torch.get_default_device().type != "cpu":  # being in this mode slows every call
            undo.enter_context(torch.device("cpu"))
        for device in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device):
                undo.enter_context(torch.autocast(device, enabled=False))
        undo.enter_context(torch.inference_mode(False))
        undo.enter_context(torch.enable_grad())
        yield


@contextmanager
def run_settings(device: str = "cpu") -> Iterator[None]:
    """Set everything that can change a run's result, and put the caller's settings back afterwards.

    PyTorch gets one thread, which fixes the order of its sums. Denormal numbers are rounded to zero,
    since weight decay makes many and they are slow. The caller's global hooks are set aside.
    """
    _keep_freed_memory()
    backends: Any = torch.backends
    flags: list[tuple[object, str, object]] = [
        (backends.mkldnn, "enabled", True),
        (backends.mkldnn.matmul, "fp32_precision", "ieee"),
    ]
    for module in map(sys.modules.get, ("torch.nn.modules.module", "torch.optim.optimizer")):
        flags += [
            (module, name, {}) for name in vars(module) if re.fullmatch("_global_.*hooks", name)
        ]
    with _LOCK, own_defaults(), ExitStack() as undo:
        undo.enter_context(np.errstate(all="warn", under="ignore"))
        if device == "cuda":
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.cuda.init()
            flags.append((backends.cuda.matmul, "fp32_precision", "ieee"))
        for owner, name, value in flags:
            if (theirs := getattr(owner, name)) not in (value, "none"):
                undo.callback(setattr, owner, name, theirs)
                setattr(owner, name, value)
        undo.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
        torch.set_deterministic_debug_mode("error" if device == "cuda" else "default")
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        np.finfo(np.float64)  # NumPy 2.2 works its limits out once, and wrongly while flushing
        was_flushing = sys.float_info.min / 2 == 0
        undo.callback(torch.set_flush_denormal, was_flushing)
        torch.set_flush_denormal(True)
        undo.enter_context(threadpool_limits(1))
        undo.enter_context(own_randomness(0))
        yield


def _keep_freed_memory() -> None:
    """Handing freed activations back to the system would cost 500 page faults a step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, 256 << 20)
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
