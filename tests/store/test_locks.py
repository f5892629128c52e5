"""Filesystems without flock, where a dead process's lock can stay behind, and read-only ones."""

import errno
import fcntl
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import TINY, flags, shell, wait_for

from groklab import InputError
from groklab.store import locks
from groklab.study import ResultSet, Settings

pytestmark = pytest.mark.filterwarnings("ignore:flock not supported")


def refuse_flock(monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)


@pytest.fixture
def stale(tmp_path, monkeypatch):
    refuse_flock(monkeypatch, errno.ENOSYS)
    monkeypatch.setattr(locks, "QUIET_SECONDS", 0)
    (lock := tmp_path / ".lock").write_text("12345\nanother-node\n")
    return lock


def test_a_wait_names_the_lock_and_ends_when_it_is_deleted(stale, monkeypatch):
    monkeypatch.setattr(locks, "say", (said := []).append)
    with ThreadPoolExecutor() as pool:
        created = pool.submit(ResultSet.create, stale.parent, Settings("fp32"))
        try:
            assert f"delete {stale}" in wait_for(lambda: said, 10)[0] and not created.done()
        finally:
            stale.unlink()
    assert created.result().settings == Settings("fp32")


def test_train_names_the_lock(stale, cli):
    status, output = cli("train", *flags(), "--out", stale.parent)
    assert status == 2 and f"delete {stale}" in output


def test_a_filesystem_that_refuses_every_lock_is_named(tmp_path, monkeypatch):
    refuse_flock(monkeypatch, errno.ENOLCK)
    with pytest.raises(InputError, match="refuses locks"):
        ResultSet.create(tmp_path, Settings("fp32"))


READ_ONLY = """
import os, pathlib, tempfile
import groklab, groklab.cli

def hashes():
    runs = groklab.sweep(config, out, jobs=1)
    assert groklab.cli.main(["train", *{flags}, "--out", str(runs.folders[0])]) == 0
    return runs[0].sha256, groklab.train(config, runs.folders[0]).sha256

config = groklab.RunConfig(**{config})
with tempfile.TemporaryDirectory(dir="/tmp") as out:
    before, user = hashes(), os.geteuid()
    next(pathlib.Path(out, "runs").iterdir()).joinpath("left.groklab-partial").touch()
    for path in (pathlib.Path(out), *pathlib.Path(out).rglob("*")):
        path.chmod(0o555)
    if not user:
        os.setresuid(65534, 65534, 0)  # root may write anywhere
    print("the same:", hashes() == before)
    os.seteuid(user)
"""


def test_train_and_sweep_return_finished_runs_from_a_read_only_folder(tmp_path):
    script = READ_ONLY.format(config=TINY, flags=flags())
    assert "the same: True" in shell(sys.executable, "-c", script, cwd=tmp_path)
