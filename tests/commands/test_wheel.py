"""The installed package, in a new environment and an empty folder, and the set-up script."""

import json
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from conftest import ROOT, flags, shell, wait_for


def listing(folder):
    return {
        p: p.stat().st_mtime_ns
        for p in folder.rglob("*")
        if p.is_file() and "__pycache__" not in p.parts
    }


@pytest.fixture(scope="module")
def no_python_path():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        yield


@pytest.fixture(scope="module")
def installed(tmp_path_factory, no_python_path):
    """The wheel's `groklab`. Dependencies are borrowed by path, which leaves out this checkout."""
    base = tmp_path_factory.mktemp("wheel")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    shell(*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", base, ROOT, cwd=base)
    venv.create(base / "env")
    python = base / "env/bin/python"
    shell(*pip, "--python", python, "install", "--no-deps", *base.glob("*.whl"), cwd=base)
    (site,) = base.glob("env/lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert shell(python, "-c", "import groklab; print(groklab.__file__)", cwd=base).startswith(
        str(site)
    )
    assert {p.name.split("-")[0] for p in site.iterdir()} == {"groklab", "borrowed.pth"}
    before = listing(base)
    yield base / "env/bin/groklab"
    assert listing(base) == before, "a command wrote into the installation"


def test_the_whole_pipeline_in_smoke_form(installed, tmp_path):
    folder = tmp_path / "dossier d'été 100%"
    folder.mkdir()
    output = shell(installed, "all", "--smoke", cwd=folder)
    assert "OK: summaries" in output and "SMOKE" in output
    results = folder / "results/smoke"
    assert [p.name for p in (folder / "results").iterdir()] == ["smoke"]
    assert all(json.loads(p.read_text())["smoke"] for p in results.glob("*.json"))
    assert len(list(results.glob("[0-9]*.json"))) == len(list(ROOT.glob("experiments/[0-9]*.py")))
    generated = results / "paper/generated"
    assert all(
        "SMOKE" in p.read_text() for p in generated.rglob("*") if p.suffix in (".tex", ".md")
    )
    counts = {len(list(generated.glob(f"figures/*.{kind}"))) for kind in ("tex", "pdf", "png")}
    assert len(counts) == 1, "a figure was not drawn"
    assert (results / "paper/paper.pdf").exists() == bool(shutil.which("latexmk"))
    assert "reproduce nothing" in shell(
        installed, "check", "--results", results, cwd=folder, expect=2
    )


def test_train_check_and_paper_without_latex(installed, tmp_path):
    shell(installed, "train", *flags(), cwd=tmp_path)
    assert "OK: summaries" in shell(installed, "check", cwd=tmp_path)
    assert "apt-get install latexmk" in shell(
        installed, "paper", cwd=tmp_path, env={"PATH": "", "HOME": str(Path.home())}
    )
    for path in (ROOT / "paper/generated").rglob("*.tex"):
        assert (tmp_path / "results" / path.relative_to(ROOT)).read_bytes() == path.read_bytes()


def test_quick_starts_the_real_baseline_and_stops_on_ctrl_c(installed, tmp_path):
    with subprocess.Popen(
        [installed, "quick"], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            wait_for(
                lambda: list(
                    tmp_path.glob("results/quick/runs/dihedral48-*/snapshots/*25.safetensors")
                )
            )
        finally:
            process.send_signal(signal.SIGINT)
        assert "same command to resume" in process.communicate()[1]
    assert process.returncode == 130
