"""Building the kernels, once a process, for the instructions that PyTorch itself uses."""

import ctypes
import os
import shlex
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import torch

SOURCE = Path(__file__).with_name("kernels.c")
# The compiler may not fuse a product with a sum: where PyTorch does, the source says so.
FLAGS = "-O2 -shared -fPIC -ffp-contract=off -fno-strict-aliasing -mavx2 -mfma"
AVX512 = "-mavx512f -mavx512bw -mavx512vl -mavx512dq"


def library_for(dtype: torch.dtype) -> ctypes.CDLL | None:
    capability, cpu = torch.backends.cpu.get_cpu_capability(), torch.cpu.get_capabilities()
    if dtype == torch.float32:
        flags = {"AVX2": "", "AVX512": AVX512}.get(capability)
    elif capability == "AVX512" and not cpu.get("amx_bf16"):  # with AMX, PyTorch is the faster
        flags = f"{AVX512} -DBF16" + " -mavx512bf16" * bool(cpu.get("avx512_bf16"))
    else:
        flags = None
    compiler = os.environ.get("CC", "cc")
    if flags is None or not compiler or sys.platform != "linux":
        return None
    return _build(compiler, f"{FLAGS} {flags}")


@cache
def _build(compiler: str, flags: str) -> ctypes.CDLL | None:
    """It takes about a second, so nothing is kept that could go stale or suit another CPU."""
    with tempfile.TemporaryDirectory(prefix="groklab-", ignore_cleanup_errors=True) as folder:
        built = str(Path(folder, "kernels.so"))
        try:
            command = [*shlex.split(compiler), *flags.split(), str(SOURCE), "-lm", "-o", built]
            subprocess.run(command, check=True, capture_output=True, stdin=subprocess.DEVNULL)
            library = ctypes.CDLL(built)
        except (OSError, ValueError, subprocess.CalledProcessError):
            return None
    library.run.argtypes = [ctypes.c_void_p] * 3
    library.help.argtypes, library.help.restype = [ctypes.c_void_p, ctypes.c_long], ctypes.c_long
    return library


def new_team() -> object:
    """Room for a `Team` of team.h, which no helper has joined."""
    return (ctypes.c_int64 * 16)()
