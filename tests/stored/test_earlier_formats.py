"""What earlier versions stored must open whole. Add an archive for each new format; change none.

An archive holds a tiny backbone, a synthetic study, its unfinished run, and an exported model.
`registry-3` also has an average, analyses and a bundle. `manifest-2` has model format 3, bundle
format 2 and training records of format 2. Their keys guard nothing.
"""

import json
import zipfile
from dataclasses import asdict
from pathlib import Path

import pytest

import deploy
from coordinator.run_folder import RunFolder
from sponge_core.backbone.loading import load_backbone
from tests.support.direct import InProcessRun

HERE = Path(__file__).parent
ARCHIVES = sorted([*HERE.glob("registry-*.zip"), *HERE.glob("manifest-*.zip")])


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.stem)
def expected(request, tmp_path, monkeypatch):
    """Works in a fresh copy of an archive, and gives its `expected.json`."""
    zipfile.ZipFile(request.param).extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    load_backbone.cache_clear()
    return json.loads(Path("expected.json").read_text())


def lineage_of(run):
    return json.loads(json.dumps([asdict(checkpoint) for checkpoint in deploy.lineage(run)]))


def test_a_run_opens_and_goes_on_to_its_end(expected):
    for today, then in zip(lineage_of("run"), expected["lineage"], strict=True):
        assert ({"status": "accepted", "study": None} | then).items() <= today.items()
    InProcessRun(Path("study/study.yaml"), Path("run")).finish()
    history = RunFolder(Path("run")).history()
    assert [finished.job.id for finished in history.jobs][:3] == expected["jobs"]
    assert len(history.jobs) == expected.get("job_count", 5)
    assert RunFolder(Path("run")).complete
    for evidence in filter(Path.exists, map(Path, ("run", "bundle.zip"))):
        assert deploy.audit_verify(evidence).ok
    assert "not finished" not in deploy.report("run").read_text("utf-8")


def test_a_model_scores_as_it_did(expected):
    deploy.export("run", "latest", "again")
    for model in ("model", "again"):
        macro_auroc = deploy.evaluate(model, "study/east.jsonl").macro_auroc
        assert macro_auroc == pytest.approx(expected["macro_auroc"], abs=1e-3)
