"""Every build of the kernels that this machine can run."""

import os
import shlex
import shutil
from pathlib import Path

import pytest

from groklab.kernels.library import build, instruction_sets

CC = os.environ.get("CC") or "cc"
needs_compiler = pytest.mark.skipif(not shutil.which(CC), reason="the kernels need a C compiler")

SETS = instruction_sets()
BUILDS = {name: (CC, name) for name in SETS}
if "AVX512" in SETS and "AVX512-BF16" not in SETS:
    header = shlex.quote(str(Path(__file__).parent / "kernels/bf16_instructions.h"))
    BUILDS["AVX512-BF16, emulated"] = f"{CC} -include {header}", "AVX512"
if shutil.which("clang"):
    BUILDS[f"{SETS[0]}, by Clang"] = "clang", SETS[0]


def built(name):
    return build(*BUILDS[name])
