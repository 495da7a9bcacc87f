"""Signatures and receipts in a pilot, as members come and go."""

import pytest

import sponge
from coordinator.operator_client import send_study
from protocol.errors import AccessError, RefusedError
from protocol.rpc import enrolment
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.signing.certificates import new_key
from protocol.signing.ledger import Receipt
from protocol.signing.signatures import Release, Signer
from tests.support.live import do_all_jobs, do_next_job
from tests.support.pilot.blanks import blank_result, blank_study


def test_signatures_outlast_renewal_revocation_and_a_new_key(live, tmp_path, monkeypatch):
    live.submit(["a"], schedule={"kind": "ring", "laps": 3})
    first = live.caller("a")
    do_next_job(first)
    monkeypatch.setattr("protocol.signing.certificates.due_for_renewal", lambda _: True)
    assert enrolment.renew_if_due(first.client, first.folder)
    do_next_job(first)
    live.coordinator.revoke("a")
    (first.folder / "signing.pem").unlink()
    do_all_jobs(second := live.caller("a"))
    (receipt := tmp_path / "receipt").write_bytes(second.beat().receipt)

    keys = [first.signer.fingerprint, second.signer.fingerprint]
    live.member("office", "auditor")
    sponge.audit_bundle(live.folder / "office", bundle := tmp_path / "bundle.zip")
    events = [(e.event, e.clinic, e.signer) for e in live.operator.ledger() if not e.study]
    assert events[1:4] == [("enrol", "a", keys[0]), ("revoke", "a", None), ("enrol", "a", keys[1])]
    assert live.coordinator.members()[0].fingerprint == keys[1]
    live.server.close()
    anchors = {"ca": live.coordinator.fingerprint, "receipts": [receipt]}
    verification = sponge.audit_verify(bundle, clinics={"a": keys}, **anchors)
    assert (verification.checkpoints, verification.signers) == (4, {"a": keys})
    mark, unconfirmed = verification.warnings
    assert "Clinic 'a' is marked: its node enrolled again with a new key" in mark
    assert unconfirmed == "Entries that are later than every receipt: 1."
    assert not sponge.audit_verify(bundle, clinics={"a": keys[1]}).ok


def test_a_result_needs_its_own_clinics_signature(live):
    live.submit(["a"])
    a, before = live.caller("a"), live.state()
    result, files = blank_result(a.take())
    a.upload(result, a.keep(files))
    genuine, foreign = (Release.of_result(result, key) for key in (a.signer, Signer(new_key())))
    for release, cause in [
        (foreign, "another signing key"),
        (genuine.model_copy(update={"manifest": foreign.manifest}), "signature of its manifest"),
        (genuine.model_copy(update={"manifest": genuine.signature}), "signature of its manifest"),
        (genuine.model_copy(update={"approval": foreign.approval}), "signature of its release"),
        (Release.of_result(result.model_copy(update={"seconds": 1}), a.signer), "something else"),
    ]:
        with pytest.raises(RefusedError, match=cause):
            a.client.stub.Finish(
                wire.JobResult(result=result.canonical(), release=release.canonical())
            )
    with pytest.raises(AccessError, match="only what is signed"):
        a.client.stub.Finish(wire.JobResult(result=result.canonical()))
    assert live.state() == before


def test_an_operator_from_afar_signs_the_genesis_with_a_key_of_their_own(live):
    client, signer = live.member("second", "operator"), Signer.of_folder(live.folder / "second")
    with pytest.raises(RefusedError, match="another signing key"):
        send_study(client, Signer(new_key()), *blank_study(["a"]))
    send_study(client, signer, *blank_study(["a"]))
    assert sponge.audit_verify(live.path).signers == {"second": [signer.fingerprint]}


def test_a_receipt_tells_nothing_of_another_study_and_shows_a_restored_backup(live, tmp_path):
    live.submit(["a"])
    a = live.caller("a")
    live.coordinator.backup(tmp_path / "backup.zip")
    other = live.submit(["b"], name="other", seed=1)[0]
    (receipt := tmp_path / "receipt").write_bytes(a.beat().receipt)
    assert Receipt.model_validate_json(receipt.read_text()).position == len(live.operator.ledger())
    assert other.digest not in receipt.read_text()
    sponge.Coordinator.restore(tmp_path / "backup.zip", tmp_path / "new")
    assert "cut short" in sponge.audit_verify(tmp_path / "new", receipts=[receipt]).broken
    live.serve(tmp_path / "new")
    live.submit(["b"], name="third", seed=2)
    assert "rewritten" in sponge.audit_verify(tmp_path / "new", receipts=[receipt]).broken


def test_a_lost_authority_is_not_replaced(cli, live):
    settings = (live.path / "coordinator.yaml").read_bytes()
    (live.path / "keys/authority.pem").unlink()
    cli("coordinator", "init", live.path).refused("authority.pem is missing", "backup")
    cli("coordinator", "invite", live.path, "a").refused("authority.pem is missing")
    assert (live.path / "coordinator.yaml").read_bytes() == settings


def test_what_a_killed_backup_left_does_not_stop_the_server(live):
    (left := live.path / ".0123.partial" / "run").mkdir(parents=True)
    live.server.close()
    with live.coordinator.serve():
        assert not left.parent.exists()
