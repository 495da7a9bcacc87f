"""What commit ba9e523 wrote opens whole, answers as it did, and goes on to its end."""

import csv
import json
from pathlib import Path

import mlflow
import pytest

import deploy
from tests.stored import answers
from tests.stored.release import PILOT
from tests.stored.user import needed, take_turns
from tests.support.studies import write_notes


def near(expected):
    """Allow for the backbone's reduced precision, whose rounding depends on the processor."""
    return pytest.approx(expected, abs=0.03)


def within(old, new):
    """Return whether `new` holds all that `old` did. It may have more keys."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return new == (pytest.approx(old) if isinstance(old, float) else old)


@pytest.mark.parametrize("run", ["run", "pilot"])
def test_a_lineage_is_as_it_was_and_verifies(release, run):
    assert answers.lineage(run) == release["lineage"][run]
    assert answers.verification(run) == release["verification"][run]


def test_a_run_gives_the_results_that_it_did(release):
    assert answers.status("run") == release["status"]["run"]
    stored = json.loads((results := Path("run/results.json")).read_text("utf-8"))
    results.unlink()
    assert "not finished" not in deploy.report("run").read_text("utf-8")
    assert within(stored, json.loads(results.read_text("utf-8")))


def test_a_model_answers_as_it_did(release):
    assert answers.verification("model") == release["verification"]["model"]
    assert answers.metrics("model") == near(release["metrics"])
    assert answers.predictions("model", clinic="north") == near(release["calibrated"])
    assert (predictions := answers.predictions("model")) == near(release["predictions"])
    deploy.export("run", "latest", "again")
    assert answers.predictions("again") == predictions


def test_a_model_reads_by_todays_rules_except_to_find_its_studys_split(release, cli):
    def held_out(path):
        answer = cli("predict", "model", path, "--split", "test", "--top", 1, "--out", "-")
        ids = {row["id"] for row in csv.DictReader(answer.out.splitlines())}
        return ids, "earlier rules" in answer.err

    records = [*map(json.loads, Path("study/north.jsonl").read_text("utf-8").splitlines())]
    given = write_notes(Path("given.jsonl"), [records[0] | {"split": "test"}])
    assert held_out("study/north.jsonl") == ({k.split()[0] for k in release["predictions"]}, True)
    assert held_out(given) == ({records[0]["id"]}, False)

    marked_up = [r | {"text": f"<html><body><p>{r['text']}</p></body></html>"} for r in records]
    plain = deploy.evaluate("model", "study/north.jsonl")
    assert deploy.evaluate("model", write_notes(Path("html.jsonl"), marked_up)) == plain


def test_a_version_in_mlflow_loads_through_deploy_pyfunc(release):
    assert deploy.audit_sync("run") == []
    store = f"sqlite:///{Path('run/mlflow/mlflow.db').absolute()}"
    version = mlflow.MlflowClient(store, store).get_model_version_by_alias("small study", "final")
    model = mlflow.pyfunc.load_model(version.source, model_config={"head": "", "backbone": ""})
    assert model.loader_module == "deploy.pyfunc"
    lines = Path("study/north.jsonl").read_text("utf-8").splitlines()
    texts = {note["id"]: note["text"] for note in map(json.loads, lines)}
    note = next(iter(release["predictions"])).split()[0]
    table = model.predict([texts[note], ""])
    scores = {f"{note} {code}": value for code, value in table.iloc[0].items()}
    assert scores == near({k: p for k, p in release["predictions"].items() if k.split()[0] == note})
    assert table.iloc[1].isna().all()


def test_a_term_model_answers_as_it_did(release):
    assert answers.terms("terms") == [near(row) for row in release["terms"]]


def test_the_stopped_pilot_finishes(release):
    nodes = {name: deploy.ClinicNode(name) for name in ("north", "south")}
    assert {name: answers.node(name) for name in nodes} == release["nodes"]
    coordinator, operator = deploy.Coordinator("pilot"), deploy.Operator("pilot")

    def approve_all():
        for node in nodes.values():
            for result in node.review():
                if result.verdict is None:
                    node.release(result.job)
        return needed(operator, PILOT)

    with coordinator.serve():
        assert answers.status("pilot") == release["status"]["pilot"]
        take_turns(nodes, approve_all)
        (status,) = operator.status()
    assert status.jobs_done == status.jobs_planned == release["status"]["pilot"]["jobs_planned"]
    before, after = release["lineage"]["pilot"], answers.lineage("pilot")
    assert {checkpoint["id"] for checkpoint in before} < {checkpoint["id"] for checkpoint in after}
    # A checkpoint that waited has arrived as it was.
    assert release["waiting_checkpoint"] in {checkpoint["id"] for checkpoint in after}
    signers = {name: [node["fingerprint"]] for name, node in release["nodes"].items()}
    authority = release["verification"]["pilot"]["authority"]
    verification = deploy.audit_verify("pilot", receipts=list(nodes), ca=authority, clinics=signers)
    assert (verification.ok, verification.signers) == (True, signers)
