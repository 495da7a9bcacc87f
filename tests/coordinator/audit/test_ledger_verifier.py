"""Each rule of the verifier, against a forger who holds the authority's key."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from coordinator.audit.evidence import RunEvidence
from coordinator.audit.signatures import TrustAnchors
from coordinator.audit.verify import ExportedModel, verify
from coordinator.planning.events import FinishedJob
from coordinator.registry.ledger import Adoption, AuthorityRecord
from coordinator.run_folder import RunFolder
from protocol.checkpoints.manifest import FileRef
from protocol.records import sha256
from protocol.signing.certificates import new_key
from protocol.signing.ledger import LedgerEntry, Receipt
from protocol.signing.signatures import Signer
from protocol.study.job import job_seed
from protocol.study.study import Amendment
from tests.support.forgery import rechained, with_entry
from tests.support.pushes import BlankRun, with_manifest

UNKNOWN = "1" * 64
MISMATCH = "its record is of another event"
UNPLANNED = "its job does not follow from the study"


class Forger(RunEvidence):
    """A finished FedAvg run, which is verified with forged rows in place of its own."""

    def __init__(self, path):
        self.run = BlankRun(path, "ab", schedule={"kind": "fedavg", "rounds": 1}).finish()
        self.run.registry.amend(self.run.study, lambda _: [Amendment(action="pause", cause="")])
        self.chain_study = self.run.submit("ab", name="chain")
        self.history, self.genuine = self.run.history, list(self.run.registry.rows())
        super().__init__(self.run.folder)

    def rows(self):
        return iter(self.forged)

    def verify(self, rows, model=None, **trust):
        self.forged = rechained(rows, self.run.folder.keys)
        return verify(self, TrustAnchors(**trust), model)

    def first(self, event):
        return next(row for row in self.genuine if f'"event":"{event}"' in row.entry)

    def before(self, event):
        return self.genuine[: self.first(event).position - 1]

    def edit(self, event, record=None, /, **entry):
        """Return the ledger up to the first entry of `event`, with that entry changed."""
        row = with_entry(self.first(event), **entry)
        if record is not None:
            text = record if isinstance(record, str) else record.canonical().decode()
            row = row._replace(record=text)
        return [*self.before(event), row]

    def repeat(self, event, **entry):
        return [*self.genuine, with_entry(self.first(event), **entry)]

    def evaluation(self, answers=None, **changes):
        finished = FinishedJob.parse(self.first("evaluate").record, "")
        job = finished.job.model_copy(update=changes)
        result = finished.result.model_copy(update={"job": answers or job.id})
        record = finished.model_copy(update={"job": job, "result": result})
        return self.edit("evaluate", record, clinic=job.clinic, checkpoint=job.parent)

    def training(self, **changes):
        finished = FinishedJob.parse(self.first("train").record, "")
        result = with_manifest(finished.result, **changes)
        child = self.run.registry.files.put(result.outcome.manifest.canonical())
        return self.edit("train", finished.model_copy(update={"result": result}), checkpoint=child)

    def average(self, padding="", **changes):
        manifest = self.history.latest.model_copy(update=changes).canonical()
        self.run.registry.files.put(manifest)
        record = manifest.decode() + padding
        return self.edit("average", record, checkpoint=sha256(record.encode()))

    def amendment(self, action, **fields):
        record = Amendment(action=action, clinic="a", cause="", **fields)
        entry = {"event": action, "clinic": "a", "checkpoint": self.history.genesis.id}
        return self.edit("pause", record, **entry)[-1]

    def after_withdrawal(self, event):
        return [*self.before(event), self.amendment("withdraw"), self.first(event)]

    def after_revocation(self):
        revocation = with_entry(self.first("enrol"), event="revoke")
        return [*self.before("train"), revocation, *self.genuine[len(self.before("train")) :][:2]]

    def stranger(self):
        return self.evaluation(clinic="z", seed=job_seed(0, self.history.genesis.weights, "z"))


@pytest.fixture(scope="module")
def forger(tmp_path_factory):
    return Forger(tmp_path_factory.mktemp("forger") / "run")


FORGERIES = [
    ("no authority is named", lambda f: f.genuine[1:2]),
    ("a second authority", lambda f: f.repeat("authority")),
    ("certificate cannot be read", lambda f: f.edit("authority", AuthorityRecord(certificate=""))),
    ("the authority did not sign it", lambda f: f.edit("train", format_version=1)),
    ("its record cannot be read", lambda f: f.edit("train", "{}")),
    ("it names another member.", lambda f: f.edit("enrol", clinic="b")),
    ("'a' was not enrolled with just then", Forger.after_revocation),
    ("must have one release", lambda f: f.repeat("release")),
    ("must have one release", lambda f: [*f.before("release"), f.first("enrol")]),
    (MISMATCH, lambda f: f.edit("release", signer=UNKNOWN)),
    (MISMATCH, lambda f: f.edit("release", clinic="a")),
    ("release is of something else", lambda f: f.edit("release", f.genuine[-1].record)),
    (MISMATCH, lambda f: f.edit("study", clinic="a")),
    (MISMATCH, lambda f: f.edit("study", study=UNKNOWN)),
    ("in the ledger twice", lambda f: f.repeat("study")),
    ("not made for it", lambda f: f.edit("study", checkpoint=f.history.latest.id)),
    ("is missing", lambda f: f.edit("study", checkpoint=UNKNOWN)),
    ("cannot be read", lambda f: f.edit("study", checkpoint=f.history.genesis.labels.sha256)),
    ("its study is not in the ledger", lambda f: f.edit("evaluate", study=UNKNOWN)),
    (MISMATCH, lambda f: f.repeat("evaluate", study=f.chain_study)),
    (MISMATCH, lambda f: f.edit("evaluate", clinic="b")),
    (MISMATCH, lambda f: f.edit("evaluate", event="train")),
    (MISMATCH, lambda f: f.edit("evaluate", checkpoint=f.history.latest.id)),
    (MISMATCH, lambda f: f.evaluation(answers=UNKNOWN)),
    ("its parent is not in the study", lambda f: f.evaluation(parent=UNKNOWN)),
    ("its job was done before", lambda f: f.repeat("evaluate")),
    (UNPLANNED, Forger.stranger),
    (UNPLANNED, lambda f: f.evaluation(settings={"epochs": 2})),
    (UNPLANNED, lambda f: f.evaluation(seed=1)),
    (UNPLANNED, lambda f: f.evaluation(analyse=True)),
    ("after the withdrawal", lambda f: f.after_withdrawal("train")),
    ("it changes the method", lambda f: f.training(method="another")),
    ("is missing", lambda f: f.training(inputs=FileRef(sha256=UNKNOWN, size=1))),
    (MISMATCH, lambda f: f.edit("average", clinic="a")),
    ("averages nothing", lambda f: f.repeat("average", study=f.chain_study)),
    ("it was made before", lambda f: f.repeat("average")),
    ("its parents are not in the study", lambda f: f.average(parents=(UNKNOWN,))),
    ("does not follow from its parents", lambda f: f.average(train_notes=10)),
    ("after the withdrawal", lambda f: f.after_withdrawal("average")),
    ("not in canonical form", lambda f: f.average(padding=" ")),
    ("not the mean", lambda f: f.average(inputs=f.history.genesis.inputs)),
    ("not the mean", lambda f: f.average(inputs=f.history.genesis.whitening)),
    ("its checkpoint is not in the study", lambda f: f.edit("pause", checkpoint=UNKNOWN)),
    (MISMATCH, lambda f: f.edit("pause", event="resume")),
    ("it adopts another", lambda f: f.edit("pause", Adoption(checkpoint=UNKNOWN), event="adopt")),
]


def test_the_genuine_ledger_passes(forger):
    verification = forger.verify(forger.genuine)
    assert (verification.ok, verification.checkpoints) == (True, 5)


@pytest.mark.parametrize(("cause", "forge"), FORGERIES)
def test_a_forged_entry_is_named_with_the_rule_that_it_breaks(forger, cause, forge):
    rows = forge(forger)
    broken = forger.verify(rows).broken
    assert broken.startswith(f"Entry {len(rows)} ")
    assert cause in broken


def test_a_ledger_may_not_end_before_a_release(forger):
    assert "lacks its release" in forger.verify(forger.edit("train")).broken


def test_the_authority_may_not_sign_for_an_operator_whose_key_is_known(forger):
    broken = forger.verify(forger.genuine, pins={"operator": [UNKNOWN]}).broken
    assert "signed in the name of 'operator'" in broken


def test_a_receipt_from_another_authority_proves_nothing(forger):
    entry = LedgerEntry.model_validate_json(forger.genuine[0].entry)
    broken = forger.verify(forger.genuine, receipts=[Receipt.of(entry, Signer(new_key()))]).broken
    assert "did not sign the receipts" in broken


@pytest.mark.parametrize(
    ("actions", "status"),
    [(["hold"], "held"), (["hold", "admit"], "accepted"), (["withdraw"], "withdrawn")],
)
def test_a_model_has_the_status_that_the_last_amendment_gave_its_parent(forger, actions, status):
    amendments = [forger.amendment(action, sequence=("a",)) for action in actions]
    model = ExportedModel(forger.history.latest, None)
    verification = forger.verify([*forger.genuine, *amendments], model)
    assert verification.model.status == status
    assert ("Do not use it" in verification.warnings[0]) == (status != "accepted")


def test_a_model_with_other_weights_is_no_checkpoint(forger):
    contents = forger.history.latest.model_copy(update={"inputs": forger.history.genesis.inputs})
    assert "is no checkpoint" in forger.verify(forger.genuine, ExportedModel(contents, None)).broken


def test_an_unsigned_study_fails_at_once_if_clinics_keys_are_given(forger):
    study = with_entry(forger.first("study"), format_version=1)._replace(signature="")
    forger.forged = rechained([study])
    assert verify(forger, TrustAnchors()).ok
    assert "from before Sponge signed" in verify(forger, TrustAnchors(pins={"a": [UNKNOWN]})).broken


def test_a_manifest_is_not_read_from_a_file_with_another_digest(forger):
    forger.run.registry.files.path("2" * 64).write_bytes(forger.history.genesis.canonical())
    broken = forger.verify(forger.edit("study", checkpoint="2" * 64)).broken
    assert "does not have its digest" in broken


def test_a_record_that_has_no_entry_is_reported(forger, tmp_path):
    copy = shutil.copytree(forger.run.path, tmp_path / "copy")
    with closing(sqlite3.connect(copy / "registry/registry.db")) as database, database:
        database.execute("INSERT INTO statements VALUES (999, '{}')")
    assert "1 more records" in verify(RunEvidence(RunFolder(copy)), TrustAnchors()).broken
