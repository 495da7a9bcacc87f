"""An archive holds a tiny backbone, a term model of each form, and what each answered."""

import json
import zipfile
from pathlib import Path

import pytest

import deploy
from sponge_core.backbone.loading import load_backbone


@pytest.mark.parametrize(
    "archive", sorted(Path(__file__).parent.glob("terms-*.zip")), ids=lambda path: path.stem
)
def test_they_answer_as_they_did(archive, tmp_path, monkeypatch):
    zipfile.ZipFile(archive).extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    load_backbone.cache_clear()
    for model, expected in json.loads(Path("expected.json").read_text()).items():
        rows = deploy.normalize_terms(model, list(expected), top=1, threshold=0)
        assert [[row.code, pytest.approx(row.score, abs=0.05)] for row in rows] == [
            *expected.values()
        ]
