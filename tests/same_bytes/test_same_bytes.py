"""The stored hashes come out under each instruction set that this machine has, and with no vectors."""

import json
import os
import sys

import pytest
import short_runs
from builds import BUILDS, SETS, built, needs_compiler
from conftest import shell

from groklab import train
from groklab.config.settings import BUILT_IN
from groklab.config.shipped import SHIPPED
from groklab.training import arithmetic

pytestmark = needs_compiler
STORED = json.loads(short_runs.HASHES.read_text())
# PyTorch, NumPy and their libraries choose their instructions as they load.
LOWER = {
    "AVX2": {
        "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2", "OPENBLAS_CORETYPE": "Haswell",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    },
    "default": {
        "ATEN_CPU_CAPABILITY": "default", "MKL_ENABLE_INSTRUCTIONS": "SSE4_2", "OPENBLAS_CORETYPE": "Nehalem",
        "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4 AVX512_ICL AVX512_SPR",
    },
}  # fmt: skip
IN_NEW_PROCESS = [name for name in LOWER if name in SETS[1:]]


@pytest.mark.parametrize("build", [name for name in BUILDS if name not in IN_NEW_PROCESS])
def test_each_build_gives_the_stored_records(build, monkeypatch):
    monkeypatch.setattr(arithmetic, "library", lambda: built(build))
    found = {name: short_runs.hash_of(name) for name in short_runs.RUNS}
    assert {name: digest for name, (digest, _) in found.items()} == STORED
    assert {provenance["kernels"] for _, provenance in found.values()} == {BUILDS[build][1]}


@pytest.mark.parametrize("instructions", IN_NEW_PROCESS)
def test_so_does_a_process_in_which_every_library_has_fewer_instructions(instructions, tmp_path):
    output = shell(
        sys.executable, short_runs.__file__, cwd=tmp_path, env=os.environ | LOWER[instructions]
    )
    assert output.count("identical") == len(STORED) and f"kernels {instructions}," in output


def test_the_runs_cover_every_shipped_part():
    configs = list(map(short_runs.config_of, short_runs.RUNS))
    assert {plugin.name for config in configs for _, plugin in config.plugins} == set(SHIPPED)
    for field, choices in BUILT_IN.items():
        assert set(choices) <= {getattr(config, field) for config in configs}


@pytest.mark.parametrize("name", ["denormals", "denormals, adam"])
def test_decay_takes_those_runs_through_the_smallest_numbers(name):
    norms = train(short_runs.config_of(name))["probes"]["norm_total"]
    assert norms[0] > 1 and min(filter(None, norms)) < 1e-20 and norms[-1] == 0
