"""Runs every command of commit ba9e523, on what that commit wrote."""

import csv
import json
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

import deploy
from tests.stored import surface
from tests.stored.answers import CHECKPOINT, METRICS, STATUS, VERIFICATION
from tests.stored.release import BACKBONE, PILOT
from tests.stored.user import edit, free_port, wait_until

NOTES, EXAMPLES = "study/north.jsonl", "tables/examples.csv"
ONTOLOGY = f"--ontology tables/titles.tsv=en,es --level 3 --language en --backbone {BACKBONE}"

PROMISED = set()


def runs(*commands):
    """Mark a test so that it fails unless it runs all of `commands` through `sh`."""
    PROMISED.update(commands)
    return pytest.mark.parametrize("promised", [commands], ids=["run"])


class Shell:
    """Runs `sponge` commands in this process, and remembers which it has run."""

    def __init__(self, cli):
        self.sponge, self.lines = cli, []

    def __call__(self, line, *more):
        """Run a command and return its output. Words in `more` may hold spaces."""
        answer = self.sponge(*line.split(), *more)
        assert answer.status == 0, answer.err
        self.lines.append(f"{line} ")
        return answer.out

    def refused(self, line, *words):
        self.sponge(*line.split()).refused(*words)
        self.lines.append(f"{line} ")

    def json(self, line, keys):
        """Run a command with `--json`, and assert that each object has at least these keys."""
        printed = json.loads(self(line, "--json"))
        assert printed
        for record in printed if isinstance(printed, list) else [printed]:
            assert set(keys.split()) <= set(record)
        return printed

    def service(self, line, until):
        """Run a command that never ends, and press Ctrl-C once `until()` is true."""
        ended = threading.Event()

        def watch():
            try:
                wait_until(lambda: ended.is_set() or until(), line)
                assert not ended.wait(0.2), f"`{line}` ended by itself."
            finally:
                if not ended.is_set():
                    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        with ThreadPoolExecutor(1) as pool:
            watching = pool.submit(watch)
            try:
                out = self(line)
            finally:
                ended.set()
            watching.result()
        return out


@pytest.fixture
def sh(cli, release, promised):
    yield (shell := Shell(cli))
    assert [c for c in promised if not any(line.startswith(f"{c} ") for line in shell.lines)] == []


def header(path):
    return next(csv.reader(Path(path).read_text("utf-8-sig").splitlines()))


def test_every_command_of_the_release_is_run():
    commands = surface.stored()["commands"]
    assert {name for name, about in commands.items() if not about["group"]} == PROMISED


def test_the_version_and_the_exit_statuses(cli, release):
    assert cli("--version").out.startswith("sponge ")
    cli("lineage", "study").refused("not a run folder", status=2)
    cli("audit", "verify", "run", "--ca", "0" * 64).refused(status=1)


@runs("simulate", "demo")
def test_simulating(sh, release):
    assert "east" in sh("simulate study/study.yaml --out run --engine grpc --seed 0 --threads 1")
    planned = release["status"]["run"]["jobs_planned"]
    assert f"{planned} jobs" in sh("simulate study/study.yaml --dry-run --threads 1")
    # A whole demo takes minutes, so `.ci/check-wheel` runs the only one. This stops at its checks.
    sh.refused(f"demo --out demo --backbone {BACKBONE}", "model.dimensions is 256")


@runs("lineage", "export", "report")
def test_reading_a_run(sh, release):
    lineage = sh.json("lineage run", CHECKPOINT)
    assert [new["weights"] for new in lineage] == [c["weights"] for c in release["lineage"]["run"]]
    assert "south" in sh("lineage run south --study", "small study")
    assert "Exported south" in sh("export run south --out south-model")
    assert Path(sh("report run").strip()) == Path("run/report.html")


@runs("ui")
def test_ui(sh, forked):
    port = free_port()
    address = f"http://127.0.0.1:{port}"

    def lists_the_study():
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            models = f"{address}/api/2.0/mlflow/registered-models/search"
            with build_opener(ProxyHandler({})).open(models, timeout=240) as page:
                return b"small study" in page.read()

    assert sh.service(f"ui run --host 127.0.0.1 --port {port}", lists_the_study) == f"{address}\n"


@runs("predict", "evaluate", "explain")
def test_using_a_model(sh, release):
    sh(f"predict model {NOTES} --out rows.csv --split test --top 2 --clinic north")
    assert header("rows.csv")[:6] == ["id", "code", "title", "probability", "rank", "reason"]
    metrics = sh.json(f"evaluate model study/east.jsonl --backbone {BACKBONE}", METRICS)
    assert metrics["macro_auroc"] == pytest.approx(release["metrics"]["macro_auroc"], abs=0.03)
    sh(f"explain model {NOTES} --out why.html --split test --top 1 --head south")
    assert "NOTEID" in Path("why.html").read_text("utf-8")


@runs("data synth", "data check", "data partition", "data import")
def test_data(sh):
    sh("data synth --out clinics --clinics 1 --notes 60 --seed 2")
    notes = "clinics/north-en.jsonl"
    keys = (
        "notes patients splits labels unmapped warnings read_as split_is_given lengths languages "
        "titles rare resolved codes left_out shared_texts"
    )
    assert sh.json(f"data check {notes} --split-seed 1", keys)["notes"] == 60
    keys = "study picture clinics warnings"
    assert len(sh.json(f"data partition {notes} --out dealt --clinics 2", keys)["clinics"]) == 2
    Path("texts").mkdir()
    Path("texts/a.txt").write_text("High blood pressure.")
    Path("codes.csv").write_text("id,code\na,I10\n")
    keys = (
        "notes notes_with_a_category patients codes codes_with_a_category categories splits "
        "left_out warnings"
    )
    summary = sh.json("data import texts texts --out notes.jsonl --diagnoses codes.csv", keys)
    assert summary["notes_with_a_category"] == 1


@runs("terms train", "terms normalize", "terms evaluate", "terms compare")
def test_terms(sh):
    assert "mode both" in sh(f"terms train {ONTOLOGY} --examples {EXAMPLES} --out new-terms")
    sh(f"terms normalize new-terms {EXAMPLES} --out terms.csv --top 1 --threshold 0")
    assert header("terms.csv")[:7] == ["term", "code", "title", "score", "rank", "reason", "id"]
    keys = "terms unseen_terms all seen unseen top_5 answered right_when_answered lacking"
    assert sh.json(f"terms evaluate terms {EXAMPLES}", keys)["terms"] == 12
    how = f"--examples {EXAMPLES} --test {EXAMPLES} --form paper --epochs 1"
    assert "zero-shot" in sh(f"terms compare {ONTOLOGY} {how} --out modes")
    assert header("modes/modes.csv")[:6] == ["mode", "languages", "all", "seen", "unseen", "top_5"]


@runs("audit bundle", "audit verify", "audit sync", "audit privacy", "cache clear")
def test_audit(sh, release):
    stored = release["verification"]["run"]
    sh("audit bundle run --out bundle.zip")
    trust = f"--ca {stored['authority']} --clinic north={stored['signers']['north'][0]}"
    line = f"audit verify bundle.zip {trust} --receipt run/nodes/north --model model"
    verification = sh.json(line, f"{VERIFICATION} model")
    assert (verification["ok"], verification["entries"]) == (True, stored["entries"])
    next(Path("run/mlflow").rglob("model-card.md")).write_text("Changed.")
    assert len(sh.json("audit sync run", "where what found expected")) == 1
    assert sh.json("audit privacy south", "checkpoint sequence attacks")["sequence"] == "south"
    assert list(Path("south/encodings").iterdir())
    assert sh("cache clear south").startswith("Freed")
    assert not list(Path("south/encodings").glob("*.safetensors"))


@runs(*(f"coordinator {name}" for name in ("init", "serve", "members", "backup", "restore")))
def test_a_coordinator(sh, release):
    printed = sh(f"coordinator init new --address 127.0.0.1:{free_port()} --other-name localhost")
    assert deploy.Coordinator("new").fingerprint in printed
    sh("coordinator backup pilot --out backup.zip")
    sh("coordinator restore backup.zip --out restored")
    members = sh.json("coordinator members restored", "name role state expires fingerprint")
    assert {member["name"]: member["state"] for member in members} == dict.fromkeys(
        ("north", "south"), "enrolled"
    )

    def healthy():
        with suppress(*deploy.FAILED_RUN):
            return deploy.Coordinator("pilot").health() is None

    sh.service("coordinator serve pilot", healthy)


@runs(
    *(f"coordinator {name}" for name in ("health", "invite", "revoke")),
    *(f"node {name}" for name in ("init", "enroll", "fingerprint", "check", "export")),
    *("node log", "node record", "study enroll", "study export", "study ledger"),
)
def test_a_hospital_and_an_auditor(sh):
    with deploy.Coordinator("pilot").serve():
        assert sh("coordinator health pilot") == "serving\n"
        sh("coordinator invite pilot east --hours 1 --out east.token")
        sh(f"node init east --data study/east.jsonl --study * --backbone {BACKBONE} --proxy none")
        enrolled = sh("node enroll east east.token")
        assert sh("node fingerprint east").strip() in enrolled.split()
        assert all(row["passed"] for row in sh.json("node check south", "check passed detail"))
        assert "Exported south" in sh("node export south latest --out ours --study", PILOT)
        assert "sending" in {row["event"] for row in sh.json("node log south", "time event")}
        keys = "checkpoint sequence trained sent id patient_id text_sha256"
        assert {row["sequence"] for row in sh.json("node record south", keys)} == {"south"}

        sh("study enroll office", sh("coordinator invite pilot office --role auditor").strip())
        assert "Exported south" in sh("study export office latest --out theirs")
        entries = sh.json("study ledger office", "position time study event clinic checkpoint")
        assert entries[0]["position"] == 1
        sh("coordinator revoke pilot office")
        sh.refused("study status office", "revoked")


@runs(
    *(f"node {name}" for name in ("review", "reject", "release", "run")),
    *(f"study {name}" for name in ("status", "pause", "resume", "admit", "withdraw")),
    *("study submit", "study skip"),
)
def test_steering(sh):
    waiting = sh.json("node review north", "job study title verdict result files pulled leakage")
    assert sh("node reject north --all").count("Rejected") == len(waiting)
    (job,) = [row["job"] for row in waiting if row["title"] == "north trains on south"]
    assert "Released" in sh(f"node release north {job} --by", "Data office")
    with deploy.Coordinator("pilot").serve():
        sh.service("node run north", lambda: deploy.Operator("pilot").status()[0].unjudged)
        (status,) = sh.json("study status pilot", f"{STATUS} jobs changes")
        assert status["unjudged"] == ["south/north"]
        assert "paused" in sh("study pause pilot", PILOT)
        assert "running" in sh("study resume pilot", PILOT)
        assert "latest checkpoint south/north" in sh("study admit pilot", PILOT, "south/north")
        assert "Withdrawn: " in sh("study withdraw pilot north")
        edit("study/pilot.yaml", name="second")
        assert "second: running" in sh("study submit pilot study/pilot.yaml --seed 7 --threads 1")
        sh("study skip pilot second north")
        (status,) = sh.json("study status pilot second", "changes")
        assert [(row["action"], row["clinic"]) for row in status["changes"]] == [("skip", "north")]
