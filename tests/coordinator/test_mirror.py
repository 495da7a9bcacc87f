import json
import shutil
from pathlib import Path

import pytest

from coordinator.mirror.store import EmbeddedStore
from coordinator.outputs import mirroring, sync_mlflow
from coordinator.run_folder import RunFolder
from tests.support.direct import DirectRun

NAME = "small study"


@pytest.fixture(scope="module")
def mirrored(study, tmp_path_factory):
    """Mirrored halfway, at the end, and once more."""
    run = DirectRun(study, tmp_path_factory.mktemp("mirrored") / "a run, 100% ñ")
    run.step()
    sync_mlflow(run.folder, [run.history])
    for _ in range(2):
        sync_mlflow(run.folder, [run.finish().history])
    return run


def contents(folder):
    client = EmbeddedStore(folder / "mlflow").client()
    runs = client.search_runs([client.get_experiment_by_name(NAME).experiment_id])
    return client, {run.info.run_name: run for run in runs}, len(runs)


def test_each_job_has_one_run_with_settings_metrics_and_its_parent(mirrored):
    client, runs, count = contents(mirrored.path)
    history = mirrored.history
    assert count == len(runs) == 1 + len(history.jobs)
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    last, evaluation = runs["train south/north"], runs["evaluate south/north at east"]
    assert last.data.tags["mlflow.parentRunId"] == runs["train south"].info.run_id
    assert evaluation.data.tags["mlflow.parentRunId"] == last.info.run_id
    assert last.data.params["epochs"] == "2"
    losses = [point.value for point in client.get_metric_history(last.info.run_id, "loss")]
    assert losses == list(history.trainings[history.latest.id].losses)
    expected = history.evaluations[history.latest.id, "east"].chosen("test").macro_ap
    assert evaluation.data.metrics["macro_ap"] == last.data.metrics["east/macro_ap"] == expected


def test_each_checkpoint_has_one_model_version(mirrored):
    client, history = contents(mirrored.path)[0], mirrored.history
    tagged = [version.tags["sponge.checkpoint"] for version in client.search_model_versions()]
    assert sorted(tagged) == sorted(checkpoint.id for checkpoint in history.checkpoints.values())
    final = client.get_model_version_by_alias(NAME, "final")
    assert final.tags["sponge.weights"] == history.latest.weights
    assert final.tags["sponge.parents"] == history.find("south").id


def test_a_copied_run_has_its_own_artifacts_and_half_written_runs_are_finished(mirrored, tmp_path):
    copy = shutil.copytree(mirrored.path, tmp_path / "copy")
    client, runs, count = contents(copy)
    run_id = runs["train south"].info.run_id
    client.update_run(run_id, status="RUNNING")
    sync_mlflow(RunFolder(copy), [mirrored.history])
    run = client.get_run(run_id)
    assert (run.info.status, contents(copy)[2]) == ("FINISHED", count)
    assert len(client.search_model_versions()) == len(mirrored.history.checkpoints)
    assert run.info.artifact_uri.startswith(copy.as_uri())
    manifest = Path(client.download_artifacts(run_id, "checkpoint/manifest.json", str(tmp_path)))
    assert json.loads(manifest.read_text())["sequence"] == ["south"]


def test_a_broken_store_only_warns(study, tmp_path, caplog):
    run = DirectRun(study, tmp_path / "run")
    run.folder.mlflow.mkdir()
    (run.folder.mlflow / "mlflow.db").write_bytes(b"junk" * 100)
    with mirroring(run.folder) as mirror:
        mirror()
        run.step()
    (warning,) = [record.message for record in caplog.records if record.name == "sponge"]
    assert "goes on without MLflow" in warning
    assert f"delete {run.folder.mlflow}" in warning
