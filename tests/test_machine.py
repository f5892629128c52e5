"""The cores and the memory that a process may use."""

import os
import resource

import pytest
from conftest import tiny

import groklab
from groklab import InputError, machine
from groklab.execute.runner import choose_workers


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity here")
def test_cores_respect_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert machine.available_cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize(
    ("per_task", "on_node", "cores"), [("", "", 64), ("4", "16", 4), ("", "16", 16), ("99", "", 64)]
)
def test_cores_respect_slurm(per_task, on_node, cores, monkeypatch):
    monkeypatch.setattr(machine.loky, "cpu_count", lambda: 64)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", per_task)
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", on_node)
    assert machine.available_cores() == cores


@pytest.mark.parametrize(("device", "jobs"), [("cpu", 64), ("cuda", 1)])
def test_each_core_gets_a_job_and_a_gpu_one(device, jobs, monkeypatch):
    monkeypatch.setattr(machine, "available_cores", lambda: 64)
    assert choose_workers(None, None, device, keep_snapshots=False).capacity == jobs


@pytest.fixture
def container(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "CONTAINER_LIMITS", [tmp_path / "absent", tmp_path / "limit"])
    return tmp_path / "limit"


@pytest.mark.parametrize("no_limit", ["max\n", "9223372036854771712\n"])
def test_memory_is_a_containers_limit_if_it_has_one(container, no_limit):
    whole = machine.memory_bytes()
    container.write_text(no_limit)
    assert machine.memory_bytes() == whole
    container.write_text("100000000\n")
    assert machine.memory_bytes() == 10**8


@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_memory_is_the_soft_ulimit(kind, monkeypatch):
    none = resource.RLIM_INFINITY
    monkeypatch.setattr(resource, "getrlimit", lambda k: (10**8 if k == kind else none, none))
    assert machine.memory_bytes() == 10**8


def test_a_run_that_exceeds_the_limit_is_refused(container):
    container.write_text("100000000\n")
    with pytest.raises(InputError, match="memory"):
        groklab.train(tiny(d_model=2048))
