"""Tests `sponge cache clear`."""

import shutil

import sponge


def test_clearing_a_cache_deletes_nothing_else(cli, finished, tmp_path, monkeypatch):
    run = shutil.copytree(finished.path, tmp_path / "run")
    others = {path for path in run.rglob("*") if path.parent.name != "encodings"}
    assert cli("cache", "clear", run / "nodes/east").out != "Freed 0.0 MB.\n"
    assert any(run.glob("nodes/north/encodings/*"))
    cached = sum(path.stat().st_size for path in run.glob("nodes/*/encodings/*"))
    assert sponge.clear_cache(run) == cached
    assert set(run.rglob("*")) == others
    cli("cache", "clear", tmp_path).refused("no node's folder")
    monkeypatch.setenv("SPONGE_CACHE", str(tmp_path))
    (tmp_path / "titles").mkdir()
    (tmp_path / "titles/a.safetensors").write_bytes(b"12345")
    assert (sponge.clear_cache(), set(run.rglob("*"))) == (5, others)
