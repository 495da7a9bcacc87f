"""The MLflow copy of the ledger in a run folder's embedded store."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from mlflow.pyfunc.scoring_server import invocations
from packaging.requirements import Requirement

import sponge
from coordinator.mlflow_sync.artifacts import escape_markdown
from coordinator.mlflow_sync.store import EmbeddedStore
from coordinator.mlflow_sync.targets import sync_mlflow, syncing_in_background
from coordinator.run_folder import RunFolder
from protocol.errors import RefusedError, RunError
from sponge_core.errors import InputError
from tests.support.direct import InProcessRun
from tests.support.studies import markers_in, write_study

NAME = "small study"


@pytest.fixture(scope="module")
def synced(study, tmp_path_factory):
    """A finished run that was synced after one job, at the end, and once more."""
    run = InProcessRun(study, tmp_path_factory.mktemp("synced") / "a run, 100% ñ")
    run.step()
    sync_mlflow(run.folder, [run.history])
    for _ in range(2):
        sync_mlflow(run.folder, [run.finish().history])
    return run


def contents(folder):
    client = EmbeddedStore(folder / "mlflow").client()
    runs = client.search_runs([client.get_experiment_by_name(NAME).experiment_id])
    return client, {run.info.run_name: run for run in runs}, len(runs)


def test_each_job_has_one_run_with_settings_metrics_and_its_parent(synced):
    client, runs, count = contents(synced.path)
    history = synced.history
    assert count == len(runs) == 1 + len(history.jobs)
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    last, evaluation = runs["train south/north"], runs["evaluate south/north at east"]
    assert last.data.tags["mlflow.parentRunId"] == runs["train south"].info.run_id
    assert evaluation.data.tags["mlflow.parentRunId"] == last.info.run_id
    assert last.data.params["epochs"] == "2"
    losses = [point.value for point in client.get_metric_history(last.info.run_id, "loss")]
    assert losses == list(history.trainings[history.latest.id].losses)
    expected = history.evaluations[history.latest.id, "east"].best_score("test").macro_ap
    assert evaluation.data.metrics["macro_ap"] == last.data.metrics["east/macro_ap"] == expected


def test_each_checkpoint_has_one_model_version(synced):
    client, history = contents(synced.path)[0], synced.history
    tagged = [version.tags["sponge.checkpoint"] for version in client.search_model_versions()]
    assert sorted(tagged) == sorted(checkpoint.id for checkpoint in history.checkpoints.values())
    final = client.get_model_version_by_alias(NAME, "final")
    assert final.tags["sponge.weights"] == history.latest.weights
    assert final.tags["sponge.parents"] == history.find("south").id


def test_a_copied_run_has_its_own_artifacts_and_half_written_runs_are_finished(synced, tmp_path):
    copy = shutil.copytree(synced.path, tmp_path / "copy")
    client, runs, count = contents(copy)
    run_id = runs["train south"].info.run_id
    client.update_run(run_id, status="RUNNING")
    sync_mlflow(RunFolder(copy), [synced.history])
    run = client.get_run(run_id)
    assert (run.info.status, contents(copy)[2]) == ("FINISHED", count)
    assert len(client.search_model_versions()) == len(synced.history.checkpoints)
    assert run.info.artifact_uri.startswith(copy.as_uri())
    manifest = Path(client.download_artifacts(run_id, "checkpoint/manifest.json", str(tmp_path)))
    assert json.loads(manifest.read_text())["sequence"] == ["south"]


def test_an_update_that_was_cut_off_is_not_reported_as_a_change(backbone, tmp_path, monkeypatch):
    def lose_the_server(_self):
        raise ConnectionError

    study = write_study(tmp_path, backbone, {"epochs": 1}, compare=[], judging="off")
    run = InProcessRun(study, tmp_path / "run")
    sync_mlflow(run.folder, [run.history])
    while not run.history.evaluations:
        run.step()
    with monkeypatch.context() as patch:
        patch.setattr("coordinator.mlflow_sync.runs.RunSync._sync_version", lose_the_server)
        with pytest.raises((ConnectionError, RunError)):
            sync_mlflow(run.folder, [run.history])
    assert "Macro AP" in contents(run.path)[1]["genesis"].data.tags["mlflow.note.content"]
    assert sponge.audit_sync(run.finish().path) == []


def test_a_broken_store_only_warns(study, tmp_path, caplog):
    run = InProcessRun(study, tmp_path / "run")
    run.folder.mlflow.mkdir()
    (run.folder.mlflow / "mlflow.db").write_bytes(b"junk" * 100)
    with syncing_in_background(run.folder) as request_sync:
        request_sync()
        run.step()
    (warning,) = [record.message for record in caplog.records if record.name == "sponge"]
    assert "goes on without MLflow" in warning
    assert f"damaged. Delete {run.folder.mlflow}" in warning


@pytest.fixture
def copy(synced, tmp_path):
    return shutil.copytree(synced.path, tmp_path / "copy")


def versions(client, search=""):
    return {v.tags.get("sponge.sequence"): v for v in client.search_model_versions(search)}


def test_a_version_shows_its_step_and_is_found_by_each_clinic_that_shaped_it(synced):
    client, history = contents(synced.path)[0], synced.history
    shaped = versions(client, "tags.`sponge.contributor.south` = 'true'")
    assert shaped.keys() == {"south", "south/north"}
    version, latest = shaped["south/north"], history.latest
    assert version.tags["sponge.seed"] == str(latest.job.seed)
    assert version.tags["sponge.release"].startswith("released automatically at 20")
    score = history.test_score(latest, "east")
    facts = (
        "epochs=2",
        f"| east&emsp; | {score.notes}&",
        f"{score.macro_ap:.3f}",
        "was passed",
        "torch",
    )
    assert all(fact in version.description for fact in facts)
    listed = {artifact.path for artifact in client.list_artifacts(version.run_id)}
    assert listed == {"checkpoint", "lineage.png", "model-card.md"}


def test_sync_reports_and_mends_each_change_once(cli, copy, tmp_path):
    client, runs, count = contents(copy)
    assert sponge.audit_sync(copy) == []
    before = versions(client)
    south, north, last = (before[name] for name in ("south", "north", "south/north"))
    client.set_model_version_tag(NAME, last.version, "sponge.clinic", "west")
    client.set_model_version_tag(NAME, last.version, "approved", "yes")
    client.delete_model_version_tag(NAME, last.version, "sponge.contributor.south")
    client.update_model_version(NAME, north.version, "All is well.")
    client.delete_model_version(NAME, south.version)
    stranger = client.create_model_version(NAME, str(tmp_path), tags=last.tags)
    client.set_registered_model_alias(NAME, "final", stranger.version)
    client.set_tag(last.run_id, "sponge.status", "withdrawn")
    client.log_metric(last.run_id, "east/macro_ap", 0.99, step=7)
    client.log_metric(last.run_id, "praise", 1)
    client.log_text(north.run_id, "flavors: {}", "checkpoint/MLmodel")
    client.log_text(north.run_id, "print()", "checkpoint/code/run.py")
    client.delete_run(runs["evaluate south at east"].info.run_id)

    lines = cli("audit", "sync", copy).out.splitlines()
    for change in (
        "the tag sponge.clinic was 'west', and should be 'north'",
        "the tag approved was added, as 'yes'",
        "the tag sponge.contributor.south was deleted",
        f"Version {north.version} (north): the description was changed",
        "Run 'train south': its model version was deleted",
        f"Version {stranger.version}: the version was added",
        "the alias final",
        "the tag sponge.status was 'withdrawn'",
        "the metric east/macro_ap was '0.99'",
        "the metric praise was added",
        "the file checkpoint/MLmodel was",
        "the file checkpoint/code/run.py was added",
        "Run 'evaluate south at east': the run was deleted",
    ):
        assert sum(change in line for line in lines) == 1, change
    assert (len(lines), sponge.audit_sync(copy), contents(copy)[2]) == (14, [], count)
    after = versions(client)
    assert {name: version.tags for name, version in after.items() if name} == {
        name: version.tags for name, version in before.items()
    }
    assert f"/versions/{after['south'].version})" in after["south/north"].description
    assert client.get_model_version_by_alias(NAME, "final").version == last.version
    assert client.get_run(last.run_id).data.metrics["east/macro_ap"] != 0.99


def test_sync_rebuilds_what_was_deleted_whole(copy):
    client = contents(copy)[0]
    client.delete_registered_model(NAME)
    client.delete_experiment(client.get_experiment_by_name(NAME).experiment_id)
    assert len(sponge.audit_sync(copy)) == 1 + 4
    assert (len(versions(client)), sponge.audit_sync(copy)) == (4, [])


def test_a_version_predicts_as_its_export_does_and_holds_no_pickle(synced, study, tmp_path):
    store, notes = EmbeddedStore(synced.path / "mlflow"), study.with_name("east.jsonl")
    source = store.client().get_model_version_by_alias(NAME, "final").source
    texts = [json.loads(line)["text"] for line in notes.read_text().splitlines()[:2]]
    sponge.export(synced.path, "latest", tmp_path / "model")
    for head in (None, "south"):
        model = mlflow.pyfunc.load_model(source, model_config={"head": head or ""})
        table = model.predict([texts[0], " ", texts[1]])
        rows = sponge.predict(tmp_path / "model", notes, top=None, head=head)[: table.shape[1]]
        assert table.iloc[0].to_dict() == {row.code: row.probability for row in rows}
        assert table.isna().all(axis=1).tolist() == [False, True, False]
    assert model.predict(pd.DataFrame({"text": texts})).equals(model.predict(texts))
    assert [len(model.predict(form)) for form in (texts[0], {"text": texts[0]}, [])] == [1, 1, 0]
    with pytest.raises(RefusedError, match="column `text`") as refusal:
        model.predict(pd.DataFrame({"id": [1, 2], "note": texts}))
    assert not markers_in(str(refusal.value).encode())
    folder = Path(mlflow.artifacts.download_artifacts(source, dst_path=str(tmp_path / "pulled")))
    stored = {path.name for path in folder.rglob("*") if path.is_file()}
    assert stored == {
        "MLmodel",
        "manifest.json",
        "requirements.txt",
        *(f.sha256 for f in synced.history.latest.files),
    }


def final_source(folder):
    store = EmbeddedStore(folder / "mlflow")
    return store.client().get_model_version_by_alias(NAME, "final").source


def test_a_served_version_answers_valid_json(synced):
    model = mlflow.pyfunc.load_model(final_source(synced.path))

    def ask(body, kind="application/json"):
        answer = invocations(body if kind == "text/csv" else json.dumps(body), kind, model, None)
        rows = json.loads(answer.response, parse_constant=pytest.fail)["predictions"]
        return [{type(value) for value in row.values()} for row in rows]

    scored, empty = {float}, {type(None)}
    assert ask({"inputs": ["gout", "", " \n", None]}) == [scored, empty, empty, empty]
    assert ask({"inputs": ""}) == ask({"instances": [{"text": ""}]}) == [empty]
    assert ask({"inputs": {"text": "gout"}}) == [scored]
    assert ask({"inputs": ["\ud83d", "\u200b", "a\0b"]}) == [scored] * 3
    assert ask({"dataframe_records": [{"text": None}, {"text": "gout"}]}) == [empty, scored]
    assert ask("id,text\n1,\n2,gout\n", "text/csv") == [empty, scored]
    assert model.predict("<p>gout</p>").equals(model.predict("gout"))
    assert model.predict(["gout", ""]).to_numpy().dtype == float
    with pytest.raises(InputError, match="Note 2: the text has over 1,000,000 characters"):
        model.predict(["gout", "x" * 1_000_001])
    with pytest.raises(RefusedError, match="column `text`"):
        model.predict(pd.DataFrame([["gout", "asthma"]], columns=["text", "text"]))


def test_the_requirements_name_public_libraries_and_are_kept_current(copy):
    path = Path(mlflow.pyfunc.get_model_dependencies(final_source(copy)))
    text = path.read_text()
    names = {Requirement(line).name for line in text.splitlines() if not line.startswith("#")}
    assert {"torch", "transformers", "adapters", "mlflow"} <= names
    assert not {"sponge-fleet", "pytest"} & names
    assert path.is_relative_to(copy)
    path.write_text(f"{text}stranger\n")
    (change,) = sponge.audit_sync(copy)
    assert "checkpoint/requirements.txt" in str(change)
    # What an earlier Sponge wrote, or did not write, is no one's change.
    for make_earlier in (path.unlink, lambda: path.write_text(text.replace(".\n", "rc1.\n", 1))):
        make_earlier()
        assert (sponge.audit_sync(copy), path.read_text()) == ([], text)


def execute(statement):
    def change(database):
        with closing(sqlite3.connect(database)) as connection, connection:
            connection.execute(statement)

    return change


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (execute("UPDATE alembic_version SET version_num = 'f00d'"), "made by a newer MLflow"),
        (execute("UPDATE alembic_version SET version_num = '451aebb31d03'"), "mlflow db upgrade"),
        (lambda database: database.write_bytes(database.read_bytes()[:9000]), "is damaged"),
        (lambda database: database.write_bytes(b""), "is damaged"),
    ],
)
def test_a_store_that_cannot_be_used_is_left_alone_and_the_cause_named(cli, copy, spoil, cause):
    spoil(database := copy / "mlflow/mlflow.db")
    before = database.read_bytes()
    for command in (("audit", "sync"), ("ui",)):
        cli(*command, copy).refused(cause, "Delete", copy / "mlflow", status=1)
    assert database.read_bytes() == before


def test_a_name_cannot_become_a_link():
    assert escape_markdown("![x](http://a)\n<b>") == r"!\[x\](http:&#47;/a) &lt;b&gt;"
