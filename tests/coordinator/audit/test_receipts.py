"""Receipts that go past the end of a bundle: newer ones are honest, and older ones show a cut."""

import json
import zipfile

import pytest

import sponge
from protocol.signing.ledger import ReceiptLog
from protocol.study.study import Amendment
from tests.support.forgery import public_copy, put_rows, rechained, rows_of, with_entry
from tests.support.pushes import BlankRun


@pytest.fixture
def run(tmp_path):
    """A finished run, with a bundle and a receipt from before its first job, and a last receipt."""
    run = BlankRun(tmp_path / "run", "ab")
    keep_receipt(run, tmp_path / "receipts")
    sponge.audit_bundle(run.path, tmp_path / "early.zip")
    keep_receipt(run.finish(), tmp_path / "receipts")
    return run


def keep_receipt(run, path):
    receipt = run.registry.state().receipt
    ReceiptLog(path).append(receipt, receipt.signature.key)


def repacked(bundle, name, change):
    with zipfile.ZipFile(bundle) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(bundle, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, change(content) if member == name else content)
    return bundle


def test_newer_receipts_pass_and_the_audit_says_what_it_covers(cli, run, tmp_path):
    answer = cli("audit", "verify", tmp_path / "early.zip", "--receipt", tmp_path / "receipts")
    assert (answer.status, "cut short" in answer.err) == (0, False)
    for words in ("newer than the bundle", "confirm entries 1 to 3", "Nothing after entry 3"):
        assert words in answer.err


def test_a_bundle_with_no_time_passes_without_vouching_for_its_length(run, tmp_path):
    old = repacked(tmp_path / "early.zip", "bundle.json", lambda _: '{"format_version":1}')
    verification = sponge.audit_verify(old, receipts=tmp_path / "receipts")
    assert verification.ok
    assert "cannot be told from a shortened one" in verification.warnings[-1]


def test_a_bundle_of_a_ledger_that_was_cut_fails(run, tmp_path):
    put_rows(cut := public_copy(run.path, tmp_path / "cut"), rows_of(run.path)[:-2])
    sponge.audit_bundle(cut, bundle := tmp_path / "cut.zip")
    assert "cut short" in sponge.audit_verify(bundle, receipts=tmp_path / "receipts").broken


def test_a_bundle_that_lost_its_last_entries_fails_even_without_receipts(run, tmp_path):
    sponge.audit_bundle(run.path, bundle := tmp_path / "whole.zip")
    repacked(bundle, "ledger.jsonl", lambda lines: b"".join(lines.splitlines(True)[:-2]))
    assert "cut short" in sponge.audit_verify(bundle).broken


def test_two_receipts_show_a_fork_past_the_end_of_a_bundle(run, tmp_path):
    *rows, last = rows_of(run.path)
    put_rows(run.path, rechained([*rows, with_entry(last, clinic="z")], run.folder.keys))
    fork = rows_of(run.path)[-1].receipt(key := run.registry.authority().signer.public)
    ReceiptLog(tmp_path / "other").append(fork, key)
    receipts = [tmp_path / "receipts", tmp_path / "other"]
    assert "rewritten" in sponge.audit_verify(tmp_path / "early.zip", receipts=receipts).broken


def test_a_dated_receipt_that_a_power_cut_tore_is_skipped(run, tmp_path):
    first, last = (tmp_path / "receipts").read_text().splitlines()
    assert "time" in json.loads(last)
    for length in range(2, len(last)):
        (tmp_path / "torn").write_text(f"{first}\n{last[:length]}")
        assert len(ReceiptLog(tmp_path / "torn").read()) == 1


def test_a_mark_is_a_warning_and_changes_no_plan(run):
    mark, plan = Amendment(action="mark", clinic="a", cause="its notes changed"), run.history.plan
    run.registry.amend(run.study, lambda _: [mark])
    assert (run.history.plan, run.history.changes) == (plan, (mark,))
    warnings = sponge.audit_verify(run.path).warnings
    assert warnings[0] == "blank: Clinic 'a' is marked: its notes changed."
