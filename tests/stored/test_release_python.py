"""A user's program for commit ba9e523. It calls every name in that commit's `docs/python.md`."""

import ast
import json
import logging
import socket
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

import deploy
from tests.stored import surface
from tests.stored.answers import CHECKPOINT, FOUR_METRICS, METRICS, STATUS, VERIFICATION, fields
from tests.stored.release import BACKBONE, PILOT
from tests.stored.user import edit, free_port, run_until
from tests.support.tables import as_csv, as_workbook

NOTES, TITLES, EXAMPLES = "study/north.jsonl", "tables/titles.tsv=en,es", "tables/examples.csv"
ACCURACY = "terms unseen_terms all seen unseen top_5 answered right_when_answered lacking"


class Progress(list):
    """A progress callback that checks its arguments and keeps the names of the tasks."""

    def __call__(self, task, done, total):
        assert isinstance(task, str)
        assert 0 <= done <= total
        self.append(task)


@pytest.fixture
def progress(release):
    return Progress()


def test_simulate_resumes_the_stored_run(release, progress):
    outcome = deploy.simulate(
        "study/study.yaml",
        "run",
        engine="flower",
        seed=0,
        threads=1,
        keep_messages=True,
        mlflow=None,
        ray_address=None,
        gpu_share=0,
        progress=progress,
    )
    assert (outcome.folder, outcome.report) == (Path("run"), Path("run/report.html"))
    assert fields(outcome.latest, CHECKPOINT) in release["lineage"]["run"]
    assert outcome.latest.weights == release["status"]["run"]["weights"]
    roles = {gain.clinic: gain.role for gain in outcome.gains}
    assert roles == {"south": "train", "north": "train", "east": "evaluate"}
    for gain in outcome.gains:
        _, alone, fleet = (fields(s, FOUR_METRICS) for s in (gain.genesis, gain.alone, gain.fleet))
        assert gain.difference() == fleet["macro_ap"] - alone["macro_ap"]
        assert gain.difference(metric="macro_auroc") == fleet["macro_auroc"] - alone["macro_auroc"]
    with pytest.raises(deploy.BAD_INPUT, match="different study"):
        deploy.simulate("study/study.yaml", "run", seed=1)


def test_demo_checks_its_study(progress):
    """A whole demo takes minutes, so `.ci/check-wheel` runs the only one."""
    with pytest.raises(deploy.BAD_INPUT, match=r"model\.dimensions is 256"):
        deploy.demo(out="demo", backbone=BACKBONE, progress=progress)
    assert not Path("demo").exists()


def test_dry_run(release):
    forecast = deploy.dry_run("study/study.yaml", out="new", seed=3, threads=1)
    assert min(forecast.seconds, forecast.bytes) > 0
    jobs = [fields(job, "study kind clinic checkpoint seconds") for job in forecast.jobs]
    assert len(jobs) == release["status"]["run"]["jobs_planned"]
    assert {job["kind"] for job in jobs} == {"train", "evaluate"}


def test_reading_a_run(release):
    genesis, south = deploy.lineage("run", ref="south", study="small study")
    assert (south.parents, south.clinic, genesis.sequence) == ((genesis.id,), "south", "")
    assert deploy.export("run", south.id[:12], "south-model", study="small study") == south
    assert "small study" in deploy.report("run", study="small study").read_text("utf-8")


def test_ui_refuses_a_port_that_is_taken(release):
    """MLflow's server is slow to start, so only the test of the command `ui` starts it."""
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with (
            pytest.raises(deploy.BAD_INPUT, match=f"port {port}"),
            deploy.ui("run", host="127.0.0.1", port=port),
        ):
            pass


def test_predict(progress):
    rows = deploy.predict(
        "model",
        NOTES,
        out="rows.jsonl",
        split="test",
        top=2,
        clinic="north",
        head=None,
        backbone=BACKBONE,
        progress=progress,
        split_seed=1,
    )
    written = [json.loads(line) for line in Path("rows.jsonl").read_text("utf-8").splitlines()]
    for row, line in zip(rows, written, strict=True):
        values = fields(row, "id code title probability rank reason")
        assert {key: line.get(key) for key in values} == pytest.approx(values, abs=1e-3)
    assert ([row.rank for row in rows[:4]], bool(progress)) == ([1, 2, 1, 2], True)


def test_evaluate(progress):
    metrics = deploy.evaluate(
        "model",
        NOTES,
        split="test",
        clinic=None,
        head="south",
        threshold=0.25,
        backbone=BACKBONE,
        progress=progress,
        split_seed=1,
    )
    assert all(value >= 0 for value in fields(metrics, METRICS).values())
    assert (metrics.threshold, bool(progress)) == (0.25, True)


def test_explain(progress):
    notes = deploy.explain(
        "model",
        NOTES,
        out="why.html",
        examples=NOTES,
        split="test",
        top=1,
        clinic=None,
        head="south",
        backbone=BACKBONE,
        progress=progress,
        encoding="utf-8",
    )
    assert notes[0].id in Path("why.html").read_text("utf-8")
    (diagnosis,) = notes[0].diagnoses
    assert all(fields(diagnosis, "code title probability adapter projection prototype").values())
    assert diagnosis.head == "south"
    assert diagnosis.highlights
    for start, end, weight in diagnosis.highlights:
        assert (bool(notes[0].text[start:end]), weight >= 0) == (True, True)


def test_check_data_takes_every_setting_for_reading(release):
    Path("notes.csv").write_bytes('id|Befund\n1|"Übel\n2|Husten\n'.encode("cp1252"))
    Path("codes.csv").write_text("id|code\n1|4019\n2|OURS\n")
    Path("own.csv").write_text("code,category\nOURS,RSP009\n")
    summary = deploy.check_data(
        "notes.csv",
        labels=None,
        columns={"text": "Befund"},
        diagnoses=["codes.csv"],
        encoding="cp1252",
        separator="|",
        quotes=False,
        icd_version=9,
        own_codes="own.csv",
        split_seed=1,
    )
    assert (summary.notes, summary.patients, summary.labels) == (2, 2, {"CIR007": 1, "RSP009": 1})
    names = "splits unmapped warnings read_as split_is_given lengths languages titles rare resolved"
    assert fields(summary, f"{names} codes left_out shared_texts")["unmapped"] == {}

    Path("words.xlsx").write_bytes(as_workbook([("id", "text", "terms"), ("1", "Tired", "odd")]))
    Path("fixes.csv").write_text("term,code\nodd,I10\n")
    words = {"term_model": "terms", "term_backbone": BACKBONE, "corrections": "fixes.csv"}
    assert deploy.check_data("words.xlsx", sheet="Export", **words).labels == {"CIR007": 1}
    with pytest.raises(deploy.BAD_INPUT, match=r"absent\.csv"):
        deploy.check_data(NOTES, ccsr_file="absent.csv")


def test_import_data(release):
    Path("texts/en").mkdir(parents=True)
    Path("texts/en/a.txt").write_text("High blood pressure.")
    Path("codes.csv").write_bytes(as_csv([("id", "code"), ("a", "I10")]))
    done = deploy.import_data(
        "texts",
        ["texts"],
        "notes.jsonl",
        recipe="default",
        language="en",
        full_text=False,
        diagnoses=["codes.csv"],
    )
    counts = "notes notes_with_a_category patients codes codes_with_a_category categories"
    assert set(fields(done, counts).values()) == {1}
    assert not any(fields(done, "splits left_out warnings").values())
    assert json.loads(Path("notes.jsonl").read_text())["text"] == "High blood pressure."


def test_synthesize_and_partition(release):
    study = deploy.synthesize("clinics", clinics=1, notes=60, seed=2, backbone=BACKBONE)
    assert study == Path("clinics/study.yaml")
    done = deploy.partition(
        "clinics/north-en.jsonl",
        "dealt",
        clinics=2,
        skew="sizes",
        alpha=5,
        by=None,
        seed=1,
        labels=None,
        split_seed=1,
    )
    assert (done.study.is_file(), done.picture.is_file()) == (True, True)
    shares = [fields(share, "name role notes patients splits commonest") for share in done.clinics]
    assert (len(shares), sum(share["notes"] for share in shares)) == (2, 60)
    assert isinstance(done.warnings, list)


def test_terms(progress):
    trained = deploy.train_terms(
        TITLES,
        "new-terms",
        examples=EXAMPLES,
        dev=EXAMPLES,
        level=3,
        languages=["en"],
        mode="zero-shot",
        form="quick",
        backbone=BACKBONE,
        pooling="mean",
        epochs=None,
        precision=0.5,
        seed=1,
        progress=progress,
        separator=",",
    )
    counts = fields(trained, "mode concepts ontology_terms examples dev lacking")
    assert list(counts.values()) == ["zero-shot", 7, 8, 12, 12, {}]
    assert trained.threshold >= 0
    rows = deploy.normalize_terms(
        "new-terms",
        EXAMPLES,
        out="terms.csv",
        top=2,
        threshold=0,
        backbone=BACKBONE,
        progress=progress,
        separator=",",
    )
    first = fields(rows[0], "term code title score rank reason id")
    assert (len(rows), first["term"], first["rank"]) == (24, "HTN", 1)
    assert Path("terms.csv").is_file()
    accuracy = deploy.evaluate_terms(
        "new-terms",
        EXAMPLES,
        split=None,
        random=True,
        backbone=BACKBONE,
        progress=progress,
        separator=",",
    )
    assert 0 <= fields(accuracy, ACCURACY)["all"] <= accuracy.top_5 <= 1


def test_compare_terms(progress):
    trials = deploy.compare_terms(
        TITLES,
        EXAMPLES,
        "modes",
        test=EXAMPLES,
        level=3,
        languages=["en"],
        form="paper",
        backbone=BACKBONE,
        pooling="first",
        epochs=1,
        seed=1,
        progress=progress,
        separator=",",
    )
    assert {trial.mode for trial in trials} == {"zero-shot", "fine-tune", "pre-train", "both"}
    assert "en" in {trial.languages for trial in trials}
    assert {fields(trial.accuracy, ACCURACY)["terms"] for trial in trials} == {12}
    assert {path.name for path in Path("modes").iterdir()} >= {"modes.csv", "modes.png"}


def test_audit(release):
    stored = release["verification"]["run"]
    assert fields(deploy.audit_bundle("run", "bundle.zip"), VERIFICATION)["ok"]
    pins = {"north": stored["signers"]["north"][0], "south": stored["signers"]["south"]}
    verification = deploy.audit_verify(
        "bundle.zip",
        receipts=["run/nodes/north"],
        ca=stored["authority"],
        clinics=pins,
        model="model",
    )
    assert (verification.ok, verification.model.weights) == (
        True,
        release["status"]["run"]["weights"],
    )
    wrong = deploy.audit_verify("bundle.zip", ca="0" * 64)
    assert (wrong.ok, bool(wrong.broken)) == (False, True)


def test_audit_sync(release):
    next(Path("run/mlflow").rglob("model-card.md")).write_text("Changed.")
    (change,) = deploy.audit_sync("run", mlflow=None)
    assert "model-card.md" in fields(change, "where what found expected")["what"]


def test_audit_privacy_and_clear_cache(progress, monkeypatch):
    leakage = deploy.audit_privacy("south", ref="south", progress=progress)
    assert (leakage.checkpoint, leakage.sequence) == (deploy.lineage("pilot")[1].id, "south")
    attack = fields(leakage.attacks[0], "target method members others succeeds auroc")
    for estimate in (attack["auroc"], leakage.attacks[0].tpr_at_1_percent_fpr):
        assert 0 <= estimate.low <= estimate.high <= 1
        assert 0 <= estimate.value <= 1
    assert deploy.clear_cache(folder="south") > 0 == deploy.clear_cache("south")
    monkeypatch.setenv("SPONGE_CACHE", str(Path("empty").absolute()))
    assert deploy.clear_cache() == 0


def test_setting_up_a_coordinator(release):
    coordinator = deploy.Coordinator.init(
        "new",
        address=f"127.0.0.1:{free_port()}",
        other_names=["localhost"],
        listen="127.0.0.1",
        database=None,
        mlflow=None,
    )
    assert coordinator.invite("office", role="auditor", hours=1).startswith("sponge1.")
    assert coordinator.backup("backup.zip") is None
    restored = deploy.Coordinator.restore("backup.zip", "restored", database=None)
    assert restored.fingerprint == coordinator.fingerprint
    (member,) = (
        fields(listed, "name role state expires fingerprint") for listed in restored.members()
    )
    assert (member["name"], member["role"], member["state"]) == ("office", "auditor", "invited")
    with pytest.raises(deploy.FAILED_RUN):
        coordinator.health()


def test_a_hospital_and_an_auditor(release):
    coordinator, metrics_port = deploy.Coordinator("pilot"), free_port()
    with coordinator.serve(metrics_port=metrics_port) as port:
        assert coordinator.health() is None
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{metrics_port}") as page:
            assert b"sponge_" in page.read()
        settings = {"role": "evaluate", "backbone": BACKBONE, "proxy": "none", "split_seed": 1}
        east = deploy.ClinicNode.init("east", data="study/east.jsonl", studies=["*"], **settings)
        enrolment = east.enroll(coordinator.invite("east"))
        assert fields(enrolment, "clinic coordinator fingerprint signing_key") == {
            "clinic": "east",
            "coordinator": f"127.0.0.1:{port}",
            "fingerprint": coordinator.fingerprint,
            "signing_key": east.fingerprint,
        }
        south = deploy.ClinicNode("south")
        assert {fields(step, "check passed detail")["passed"] for step in south.check()} == {True}
        checkpoint = south.export("ours", study=PILOT, ref="south")
        assert fields(checkpoint, CHECKPOINT) in release["lineage"]["pilot"]
        use = fields(south.record(ref="south")[0], "checkpoint trained sent id patient_id")
        assert (use["checkpoint"], use["sent"]) == (checkpoint.id, True)
        assert "Data office" in {entry.get("released_by") for entry in south.log()}

        auditor = deploy.Operator.enroll("office", coordinator.invite("office", role="auditor"))
        assert auditor.export("south", "theirs", study=PILOT).id == checkpoint.id
        entries = [
            fields(e, "position time study event clinic checkpoint") for e in auditor.ledger()
        ]
        assert checkpoint.id in {entry["checkpoint"] for entry in entries}
        assert coordinator.revoke("office") is None
        with pytest.raises(deploy.BAD_INPUT, match="revoked"):
            auditor.status()


def test_steering(progress):
    operator, north = deploy.Operator("pilot"), deploy.ClinicNode("north")
    (waiting,) = [other for other in north.review() if other.title == "north trains on south"]
    assert fields(waiting, "job study title verdict result files pulled leakage")["study"] == PILOT
    assert north.reject(waiting.job).verdict == "rejected"
    assert north.release(waiting.job[:12], by="Data office").verdict == "released"
    with deploy.Coordinator("pilot").serve():
        run_until(north, lambda: operator.status(study=PILOT)[0].unjudged, "the checkpoint")
        assert (operator.pause(PILOT).state, operator.resume(PILOT).state) == ("paused", "running")
        status = operator.admit(None, "south/north", engine="grpc", progress=progress)
        assert fields(status, f"{STATUS} jobs changes")["latest"] == "south/north"
        status = operator.withdraw(PILOT, "north", engine="grpc", progress=progress)
        assert (status.latest, "south/north" in status.withdrawn) == ("south", True)

        second = edit("study/pilot.yaml", name="second")
        status = operator.submit(second, seed=7, threads=1, progress=progress)
        job = fields(status.jobs[0], "job kind clinic checkpoint phase since percent waiting_for")
        assert (status.name, job["phase"]) == ("second", "not taken")
        status = operator.skip("second", job["clinic"], job=job["job"])
        assert job["job"] not in {other.job for other in status.jobs}


def test_errors_and_warnings(release, caplog, monkeypatch):
    assert all(issubclass(kind, ValueError) for kind in deploy.BAD_INPUT)
    assert all(issubclass(kind, RuntimeError) for kind in deploy.FAILED_RUN)
    with pytest.raises(deploy.BAD_INPUT, match="not a run folder"):
        deploy.lineage("study")
    monkeypatch.setattr(logging.getLogger("sponge"), "handlers", [caplog.handler])
    deploy.evaluate("model", "study/east.jsonl")
    assert "Scoring every note" in caplog.text


def test_this_program_makes_every_call_with_every_keyword():
    keywords = {}
    for path in (Path(__file__), Path(__file__).with_name("user.py")):
        for call in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
                keywords.setdefault(call.func.attr, set()).update(
                    parameter.arg for parameter in call.keywords
                )
    for name, parameters in surface.stored()["signatures"].items():
        optional = {
            key
            for key, parameter in parameters.items()
            if parameter["kind"] == "KEYWORD_ONLY" or parameter["default"] != "required"
        }
        assert optional <= keywords[name.rpartition(".")[2]], name
