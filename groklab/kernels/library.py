"""Building the C kernels for this CPU, loading them, and calling one."""

import ctypes
import hashlib
import os
import platform
import shlex
import signal
import struct
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from groklab.cache import cached
from groklab.files import visible_files

SOURCE = Path(__file__).parent / "c" / "kernels.c"
# The compiler may not fuse a product with a sum: where that is meant, the source says so.
FLAGS = (
    "-O2 -shared -fPIC -ffp-contract=off -fopenmp-simd "
    "-fno-strict-aliasing -fno-math-errno -fno-trapping-math"
)
AVX2 = "-mavx2 -mfma"
AVX512 = f"{AVX2} -mavx512f -mavx512bw -mavx512vl -mavx512dq"
INSTRUCTIONS = {
    "AVX512-BF16": f"{AVX512} -mavx512bf16",
    "AVX512": AVX512,
    "AVX2": AVX2,
    "default": "",  # what every CPU of this kind has, such as ARM's NEON
    "plain": "-DPLAIN",
}
COMPILER_SECONDS = 120.0  # a build takes a few

Argument = Tensor | float | None


def instruction_sets() -> list[str]:
    """Those of `INSTRUCTIONS` that this CPU has, the fastest first.

    They follow PyTorch's choice, which the variable ATEN_CPU_CAPABILITY can lower.
    """
    sets = {"AVX512": ["AVX512", "AVX2"], "AVX2": ["AVX2"]}
    found = sets.get(torch.backends.cpu.get_cpu_capability(), [])
    if "AVX512" in found and torch.cpu.get_capabilities().get("avx512_bf16"):
        found.insert(0, "AVX512-BF16")
    return [*found, "default", "plain"]


class Library:
    """One build of the kernels."""

    def __init__(self, binary: bytes, instructions: str) -> None:
        self.instructions = instructions
        # A private copy, so that what runs is exactly what passed the cache's checksum.
        with tempfile.TemporaryDirectory(prefix="groklab-", ignore_cleanup_errors=True) as folder:
            path = Path(folder, hashlib.sha256(binary).hexdigest())
            path.write_bytes(binary)
            self.c = ctypes.CDLL(str(path))
        self.c.run.argtypes = [ctypes.c_void_p] * 2
        self.c.help.argtypes = [ctypes.c_double, ctypes.c_void_p]
        self.c.help.restype = ctypes.c_long

    def call(self, kernel: str, *fields: Argument) -> None:
        """The fields are those of the kernel's struct. A tensor stands for its address."""
        getattr(self.c, kernel)(packed(*fields))


def packed(*fields: Argument) -> bytes:
    """A kernel's struct, in which a float is a double and everything else a 64-bit integer."""
    kinds = "".join(["d" if isinstance(field, float) else "q" for field in fields])
    return struct.pack(kinds, *[f.data_ptr() if isinstance(f, Tensor) else f or 0 for f in fields])


def matrix(tensor: Tensor | None) -> tuple[Argument, ...]:
    """The fields of a `Matrix`, for a tensor's last two dimensions."""
    return (0,) * 5 if tensor is None else (tensor, *tensor.shape[-2:], *tensor.stride()[-2:])


@cache
def build(compiler: str, instructions: str) -> Library:
    """Raises `OSError`, `ValueError` or `SubprocessError` if the compiler gives nothing."""
    command = [*shlex.split(compiler), *FLAGS.split(), *INSTRUCTIONS[instructions].split()]
    sources = [path.read_bytes() for path in visible_files(SOURCE.parent, "*.[ch]")]
    system = platform.system(), platform.machine(), platform.libc_ver()
    key = repr((command, _run([*command, "--version"]), sources, system))
    return Library(cached(key, lambda: _compile(command)), instructions)


def _compile(command: list[str]) -> bytes:
    with tempfile.TemporaryDirectory(prefix="groklab-") as folder:
        built = Path(folder, "kernels.so")
        _run([*command, str(SOURCE), "-lm", "-o", str(built)])
        return built.read_bytes()


def _run(command: list[str]) -> bytes:
    """The command's output. After a timeout or Ctrl-C it is killed, with all that it started."""
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        try:
            output, _ = process.communicate(timeout=COMPILER_SECONDS)
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return output
