"""Copies of the project as other people's machines hold them, and where it cannot install."""

import ast
import os
import platform
import shutil
import subprocess
import sys
import sysconfig

import pytest
from conftest import ROOT, shell, wait_for

import preflight
from groklab.store.provenance import code_hash

BINARY = (".pdf", ".png", ".safetensors")
SETUP = ("reproduce.sh", "preflight.py", "requirements.txt", "pyproject.toml")


def with_crlf(source, target):
    data = source.read_bytes()
    if source.suffix not in BINARY:
        data = data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(data)


def test_a_copy_with_crlf_everywhere_has_the_same_code_and_passes_the_check(tmp_path):
    folders = "groklab analysis experiments paper docs results/published tests/fixtures"
    for path in [*ROOT.glob("*.md"), *(p for f in folders.split() for p in (ROOT / f).rglob("*"))]:
        if path.is_file() and "__pycache__" not in path.parts:
            with_crlf(path, tmp_path / path.relative_to(ROOT))
    code = (
        "import groklab, groklab.cli, groklab.store.provenance, pathlib\n"
        "for p in pathlib.Path('tests').rglob('record.json'): groklab.load_record(p)\n"
        "print(groklab.__file__, groklab.store.provenance.code_hash())\n"
        "raise SystemExit(groklab.cli.main(['check']))"
    )
    output = shell(sys.executable, "-c", code, cwd=tmp_path)
    assert f"{tmp_path}/groklab/__init__.py {code_hash()}" in output and "\nOK" in output


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_git_changes_no_byte_even_when_told_to_write_crlf(tmp_path):
    files = {"reproduce.sh": b"a\nb\n", "record.json": b"{\n}\n"}
    files |= {f"all text{suffix}": b"a\r\nb\n" for suffix in BINARY}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    shutil.copy(ROOT / ".gitattributes", tmp_path)
    for command in ("init -q", "add .", "checkout-index -a --prefix=out/"):
        shell("git", "-c", "core.autocrlf=true", *command.split(), cwd=tmp_path)
    assert {name: (tmp_path / "out" / name).read_bytes() for name in files} == files


def test_reproduce_sh_runs_with_no_run_bit_and_passes_its_arguments_on(tmp_path):
    (tmp_path / "a copy").mkdir()
    for name in SETUP:
        shutil.copyfile(ROOT / name, tmp_path / "a copy" / name)
    (python := tmp_path / "python").write_text(
        '#!/bin/sh\n[ "$2" != venv ] || { mkdir -p "$4/bin"; cp "$0" "$4/bin"; }\nprintf "<%s>" "$@"'
    )
    python.chmod(0o755)
    env = os.environ | {"PYTHON": str(python)}
    output = shell("bash", "a copy/reproduce.sh", "check", "two $words", cwd=tmp_path, env=env)
    assert "<groklab><check><two $words>" in output
    assert (tmp_path / "a copy/.venv/installed").exists()
    output = shell("bash", "a copy/reproduce.sh", "test", "-x", cwd=tmp_path, env=env)
    assert output.startswith("<-m><pytest><-n><auto>") and output.endswith("<-x>")


FAKE_PYTHON = """#!/bin/sh
[ "$1" != -c ] || { echo lock >> "$LOG"; exec "$REAL" "$@"; }
echo "$*" >> "$LOG"
[ "$2" != venv ] || { rm -rf "$4"; mkdir -p "$4/bin"; cp "$0" "$4/bin"; }
[ "$2" != pip ] || eval "$ON_PIP"
"""


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A copy of the script with a Python that only logs its calls. Gives a function to read them."""
    (tmp_path / "copy").mkdir()
    for name in SETUP:
        shutil.copy(ROOT / name, tmp_path / "copy")
    (python := tmp_path / "python").write_text(FAKE_PYTHON)
    python.chmod(0o755)
    (log := tmp_path / "log").touch()
    for name, value in {"PYTHON": python, "REAL": sys.executable, "LOG": log}.items():
        monkeypatch.setenv(name, str(value))
    return log.read_text


def test_reproduce_sh_installs_once_by_whichever_link_it_is_called(checkout, tmp_path):
    (tmp_path / "folder").symlink_to("copy")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/relative").symlink_to("../folder/reproduce.sh")
    (tmp_path / "absolute").symlink_to(tmp_path / "bin/relative")
    for script in ("copy/reproduce.sh", "folder/reproduce.sh", "bin/relative", "absolute"):
        shell("bash", script, "check", cwd=tmp_path)
    assert checkout().count("-m venv") == 1 and checkout().count("groklab check") == 4


def test_of_two_first_commands_one_installs_and_the_other_waits(checkout, tmp_path, monkeypatch):
    monkeypatch.setenv("ON_PIP", "until [ -e go ]; do sleep 0.05; done")
    command = ["bash", "copy/reproduce.sh", "check"]
    both = [subprocess.Popen(command, cwd=tmp_path) for _ in range(2)]
    try:
        wait_for(lambda: checkout().splitlines().count("lock") == 2)
    finally:
        (tmp_path / "go").touch()
    assert [process.wait(60) for process in both] == [0, 0]
    assert checkout().count("-m venv") == 1 and checkout().endswith("-P -m groklab check\n" * 2)


def test_a_failed_install_exits_2_and_is_done_again(checkout, tmp_path):
    command, broken = ["bash", "copy/reproduce.sh", "check"], os.environ | {"ON_PIP": "exit 1"}
    assert "could not set up" in shell(*command, cwd=tmp_path, env=broken, expect=2)
    shell(*command, cwd=tmp_path)
    assert checkout().count("-m venv") == 2 and checkout().count("groklab check") == 1
    # A pip.conf with `user = true` fails inside a venv.
    assert checkout().count("pip install") == checkout().count("--no-user") == 3


@pytest.mark.parametrize(
    ("python", "cause"), [(sys.executable, "and this is CPython 3.15.0"), ("none", "no none")]
)
def test_reproduce_sh_names_the_cause_before_it_installs(tmp_path, python, cause):
    for name in SETUP:
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "sitecustomize.py").write_text(
        "import platform; platform.python_version = lambda: '3.15.0'"
    )
    env = os.environ | {"PYTHON": python, "PYTHONPATH": str(tmp_path)}
    assert cause in shell("bash", "reproduce.sh", "check", cwd=tmp_path, env=env, expect=2)
    assert not (tmp_path / ".venv").exists()


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        ("CPython 3.11.0 Linux x86_64 2.28", None),
        ("CPython 3.14.2t Linux aarch64 2.41", None),
        ("CPython 3.13.1 Darwin arm64 14.0", None),
        ("CPython 3.12.0 Darwin arm64 26", None),
        ("CPython 3.9.18 Linux x86_64 2.28", "3.9.18"),
        ("CPython 3.15.0rc1 Linux x86_64 2.28", "3.15.0rc1"),
        ("CPython 3.13.1t Linux x86_64 2.28", "free-threaded"),
        ("PyPy 3.11.0 Linux x86_64 2.28", "PyPy"),
        ("CPython 3.11.0 Linux x86_64 2.17", "glibc 2.17"),
        ("CPython 3.11.0 Linux x86_64 2.5", "glibc 2.5"),
        ("CPython 3.11.0 Linux x86_64 musl", "musl"),
        ("CPython 3.11.0 Linux ppc64le 2.28", "ppc64le"),
        ("CPython 3.11.0 Darwin arm64 13.7.1", "13.7.1"),
        ("CPython 3.11.0 Darwin x86_64 15.1", "Apple silicon"),
        ("CPython 3.11.0 Windows AMD64 10", "WSL"),
    ],
)
def test_the_limits_of_the_pins(machine, cause, monkeypatch):
    kind, python, system, processor, release = machine.split()
    answers = {
        "python_implementation": kind,
        "python_version": python.rstrip("t"),
        "system": system,
        "machine": processor,
        "mac_ver": (release,),
        "libc_ver": ("", "") if release == "musl" else ("glibc", release),
    }
    for name, answer in answers.items():
        monkeypatch.setattr(platform, name, lambda answer=answer: answer)
    monkeypatch.setattr(sysconfig, "get_config_var", lambda name: python.endswith("t"))
    assert cause in preflight.obstacle() if cause else preflight.obstacle() is None


def test_the_limits_are_those_of_the_pinned_torch_and_an_old_python_can_read_them():
    assert f"torch=={preflight.TORCH}" in (ROOT / "requirements.txt").read_text().split()
    ast.parse((ROOT / "preflight.py").read_text(), feature_version=(3, 6))
