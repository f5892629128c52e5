"""A real Dask scheduler and two worker processes, on loopback."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import warnings
from contextlib import ExitStack, closing
from dataclasses import replace

import psutil
import pytest
from conftest import ROOT, records_in, shell, tiny, wait_for
from distributed import Client, LocalCluster

import groklab
from groklab.errors import SchedulerLost
from groklab.execute.backlog import Backlog
from groklab.execute.cluster import DaskWorkers
from groklab.execute.runner import run_plan
from groklab.study import Condition, ResultSet, Settings

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(tmp_path):
    with ExitStack() as stack:

        def start(folder, *args, **environment):
            folder.mkdir()
            command = [sys.executable, "-m", "dask", *args, *LOOPBACK]
            process = stack.enter_context(
                subprocess.Popen(
                    command, cwd=folder, env=os.environ | environment, stderr=subprocess.DEVNULL
                )
            )
            stack.callback(process.kill)
            return process

        file = tmp_path / "scheduler.json"
        start(tmp_path / "scheduler", "scheduler", "--port", "0", "--scheduler-file", file)
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]

        def worker(name, **environment):
            return start(
                tmp_path / name,
                "worker",
                address,
                "--nthreads",
                "1",
                "--no-nanny",
                "--local-directory",
                ".",
                **environment,
            )

        yield address, worker, stack.enter_context(Client(address, set_as_default=False))


def test_records_equal_local_ones_when_a_worker_is_killed_mid_run(cluster, sweep, tmp_path):
    (address, worker, client), (command, expected) = cluster, sweep
    victim, _ = worker("one"), worker("two")
    client.wait_for_workers(2, timeout=90)
    with subprocess.Popen([*command, "--scheduler", address], cwd=tmp_path) as caller:
        try:
            wait_for(lambda: list((tmp_path / "one").glob("*/*/*/checkpoint.safetensors")))
            victim.kill()
            assert caller.wait(120) == 0
        finally:
            caller.kill()
    assert records_in(tmp_path / "results/local") == expected
    assert not list((tmp_path / "two").rglob("record.json"))  # they came back over the wire
    provenance = json.loads(next(tmp_path.glob("results/local/runs/*/provenance.json")).read_text())
    assert provenance["threads"] == 1 and provenance["cpu_seconds"] > 0


def test_workers_that_cannot_serve_get_no_runs_even_if_they_join_late(cluster, sweep, tmp_path):
    (address, worker, client), (command, _) = cluster, sweep
    shutil.copytree(ROOT / "groklab", tmp_path / "other/groklab")
    with (tmp_path / "other/groklab/training/optim.py").open("a") as file:
        file.write("# changed\n")
    results = ResultSet.create(tmp_path / "late", Settings("fp32"))
    slots = results.slots(Condition("six", tiny(), range(6)))
    with closing(DaskWorkers(address)) as workers:
        worker("odd", PYTHONPATH=str(tmp_path / "other"))
        client.wait_for_workers(1, timeout=90)
        refusal = shell(*command, "--scheduler", address, cwd=tmp_path, expect=2)
        assert "no worker can serve" in refusal and "different groklab code" in refusal

        worker("sound"), worker("no disk")
        client.wait_for_workers(3, timeout=90)
        for scratch in (tmp_path / "no disk").glob("*/worker-*/"):
            shutil.rmtree(scratch)
        with pytest.warns(UserWarning, match="gets no runs") as caught:
            assert run_plan(Backlog(lambda: slots, results), workers) == {}
    causes = " ".join(str(warning.message) for warning in caught)
    assert "different groklab code" in causes and "FileNotFoundError" in causes
    assert len(records_in(results.folder)) == 6


def warns(_task, _model, _split):
    warnings.warn("a probe's own warning", stacklevel=1)
    return {"one": 1}


def test_a_sweep_on_a_cluster_gives_the_local_records_and_the_workers_warnings(tmp_path):
    here = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    config = tiny(probes=(warns,))
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, protocol="tcp", **here) as local,
        pytest.warns(UserWarning, match="seed 1: a probe's own warning"),
    ):
        runs = groklab.sweep(config, tmp_path, scheduler=local.scheduler_address, seed=[1])
    with pytest.warns(UserWarning, match="own warning"):
        assert runs[0].sha256 == groklab.train(replace(config, seed=1)).sha256


def recipe(number, folder, **commands):
    """Starts a script of the manual, with stand-ins for these commands."""
    for name, body in commands.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    script = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/cluster.md").read_text(), re.S)[number]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    path = os.pathsep.join([str(folder), os.path.dirname(sys.executable), os.environ["PATH"]])  # noqa: PTH120
    command = ["bash", "-c", script.replace("8786", port).replace("--nworkers 2", "--nworkers 1")]
    process = psutil.Popen(
        command, cwd=folder, env=os.environ | {"PATH": path}, stdin=subprocess.PIPE
    )
    return process, f"tcp://127.0.0.1:{port}"


def test_the_manuals_cluster_is_on_loopback_reports_steps_and_is_missed_when_gone(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("groklab.execute.cluster.CONNECT_SECONDS", 60)
    script, address = recipe(0, tmp_path, groklab="read line")
    results = ResultSet.create(tmp_path / "results", Settings("fp32"))
    slots = results.slots(Condition("endless", tiny(steps=10**9, stop_factor=None), range(2)))
    with script, closing(DaskWorkers(address)) as workers:
        workers.client.wait_for_workers(1, timeout=90)
        parts = script.children(recursive=True)
        heard = [c.laddr.ip for p in parts for c in p.net_connections() if c.status == "LISTEN"]
        assert len(heard) >= 4 and set(heard) == {"127.0.0.1"}

        def kill_the_cluster_once_there_is_progress(future):
            step, last_step = DaskWorkers.steps(workers, future)
            if step:
                assert last_step == 10**9
                for part in parts:
                    part.kill() if part.is_running() else None
            return step, last_step

        monkeypatch.setattr(workers, "steps", kill_the_cluster_once_there_is_progress)
        with pytest.raises(SchedulerLost, match=f"{address}.*To resume"):
            run_plan(Backlog(lambda: slots, results), workers)
        with pytest.raises(SchedulerLost):
            workers.resolve_precision("auto", "cpu")


@pytest.mark.parametrize("number", range(3))
def test_each_recipe_releases_its_workers_and_keeps_the_exit_status(number, tmp_path):
    script, _ = recipe(
        number,
        tmp_path,
        dask='echo "$$ $*" >> started; exec sleep 60',
        srun='exec "$@"',
        groklab="read line; exit 3",
    )
    with script:
        (started := tmp_path / "started").touch()
        wait_for(lambda: started.read_text().count("\n") == (2, 2, 5)[number])
    assert script.returncode == 3
    for line in started.read_text().splitlines():
        assert not psutil.pid_exists(int(line.split()[0]))
        assert "--dashboard-address 127.0.0.1:0" in line


def test_progress_hears_each_evaluation_from_a_cluster(cluster, tmp_path):
    (address, worker, _), heard, alone = cluster, [], []
    worker("one")
    groklab.sweep(
        tiny(), tmp_path / "out", scheduler=address, progress=lambda _, at: heard.append(at)
    )
    groklab.train(tiny(), progress=alone.append)
    assert heard == alone and len(heard) == 7
