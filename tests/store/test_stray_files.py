"""What editors, notebooks and macOS leave beside the project's files."""

import shutil

from groklab.store import provenance


def litter(path):
    path.with_name(f"._{path.name}").write_bytes(b"\x00\x05\x16\x07\xff")
    path.with_name(f".#{path.name}").symlink_to("nobody@nowhere.1")
    (folder := path.with_name(".ipynb_checkpoints")).mkdir(exist_ok=True)
    (folder / f"{path.stem}-checkpoint{path.suffix}").write_text("12.5%")


def test_the_codes_hash_follows_its_sources_and_no_stray(tmp_path, monkeypatch):
    before, code_hash = provenance.code_hash(), provenance.code_hash.__wrapped__
    package = shutil.copytree(provenance.PACKAGE, tmp_path / ".hidden" / "groklab")
    monkeypatch.setattr(provenance, "PACKAGE", package)
    litter(package / "cli.py")
    litter(package / "kernels" / "kernels.c")
    shutil.copy(package / "cli.py", package / "cli copy.py")
    assert code_hash() == before
    (package / "kernels" / "deeper").mkdir()
    (package / "kernels" / "deeper" / "new.h").write_text("int one;")
    assert code_hash() != before


def test_strays_beside_the_paper_and_the_documents_change_no_check(small):
    before = small("check")
    for name in ("README.md", "paper/paper.tex", "paper/generated/macros.tex"):
        litter(small.root / name)
    assert small("check") == before and before[0] == 0
