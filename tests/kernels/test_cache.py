"""The kernels' build is kept between processes, and only a sound entry is used."""

import os
import shutil
import subprocess

import psutil
import pytest
from builds import needs_compiler
from conftest import wait_for

from groklab import cache
from groklab.errors import GroklabWarning
from groklab.kernels import choice, library

pytestmark = needs_compiler


def forget():
    """Leave what a new process would find: the files alone."""
    cache._in_memory.clear()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    forget()
    yield tmp_path / "cache/groklab"
    forget()


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    """Sets $CC to a shell script with the given body."""

    def write(body):
        (script := tmp_path / "my cc").write_text(body)
        monkeypatch.setenv("CC", f"sh '{script}'")

    return write


@pytest.fixture
def builds(tmp_path, monkeypatch, compiler):
    """Loads a small library as a new process would, and returns how often it has been compiled."""
    (source := tmp_path / "kernels.c").write_text('#include "part.h"\nvoid help(void) {}')
    (tmp_path / "part.h").write_text("void run(void) {}")
    (tmp_path / "version").write_text("1")
    monkeypatch.setattr(library, "SOURCE", source)
    compiler(
        f'cd "{tmp_path}"; case "$*" in *--version) cat version;; *) echo >> log; cc "$@";; esac'
    )

    def load():
        forget()
        assert library.build.__wrapped__(os.environ["CC"], "default")
        return len((tmp_path / "log").read_text())

    return load


def test_a_build_is_kept_until_something_that_it_depends_on_changes(builds, tmp_path, monkeypatch):
    assert builds() == builds() == 1
    (tmp_path / "part.h").write_text("void run(void) {;}")
    assert builds() == 2
    (tmp_path / "version").write_text("2")
    assert builds() == 3
    monkeypatch.setattr(library, "FLAGS", library.FLAGS + " -g")
    assert builds() == 4
    monkeypatch.setattr(library.platform, "machine", lambda: "another")
    assert builds() == builds() == 5


DAMAGE = {
    "emptied": lambda entry, _: entry.write_bytes(b""),
    "cut short": lambda entry, _: entry.write_bytes(entry.read_bytes()[:-1]),
    "changed": lambda entry, _: entry.write_bytes(entry.read_bytes().replace(b"old", b"odd")),
    "another key's": lambda entry, other: other.replace(entry),
    "writable by others": lambda entry, _: entry.chmod(0o666),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_an_unsound_entry_is_made_again(folder, damage):
    cache.cached("key", lambda: b"old")
    (entry,) = folder.iterdir()
    cache.cached("other key", lambda: b"other")
    (other,) = set(folder.iterdir()) - {entry}
    DAMAGE[damage](entry, other)
    for made in (b"new", b"not needed"):
        forget()
        assert cache.cached("key", lambda made=made: made) == b"new"


@pytest.mark.parametrize("fault", ["another user's", "writable by others", "a file"])
def test_a_folder_that_is_not_private_is_neither_read_nor_written(folder, monkeypatch, fault):
    cache.cached("key", lambda: b"old")
    if fault == "another user's":
        monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    elif fault == "writable by others":
        folder.chmod(0o777)
    else:
        shutil.rmtree(folder)
        folder.touch()
    forget()
    assert cache.cached("key", lambda: b"new") == cache.cached("key", pytest.fail) == b"new"
    assert not any(entry.read_bytes().endswith(b"new") for entry in folder.glob("*"))


def test_a_hanging_compiler_is_stopped_with_what_it_started(compiler, tmp_path, monkeypatch):
    compiler(f'sleep 600 & echo $! > "{tmp_path}/child"; wait')
    communicate = subprocess.Popen.communicate

    def once_it_hangs(process, timeout):
        wait_for(lambda: (tmp_path / "child").exists() and (tmp_path / "child").read_text())
        return communicate(process, timeout=timeout)

    monkeypatch.setattr(subprocess.Popen, "communicate", once_it_hangs)
    monkeypatch.setattr(library, "COMPILER_SECONDS", 0.05)
    with pytest.warns(GroklabWarning, match="timed out"):
        assert choice.library() is None

    def has_ended():
        try:
            return psutil.Process(int((tmp_path / "child").read_text())).status() == "zombie"
        except psutil.NoSuchProcess:
            return True

    wait_for(has_ended)
