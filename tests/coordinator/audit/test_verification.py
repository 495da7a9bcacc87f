"""`sponge audit verify` on a real run and on exported models, untouched and tampered with."""

import json
import shutil
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sponge
from coordinator.links import LINKS_FILE
from coordinator.planning.events import FinishedJob
from protocol.signing.certificates import new_key
from protocol.signing.ledger import LedgerEntry
from protocol.signing.signatures import Release, Signer
from tests.support.direct import InProcessRun
from tests.support.forgery import flipped, put_rows, rechained, rows_of, with_entry


@pytest.fixture(scope="module")
def rows(finished):
    return tuple(rows_of(finished.path))


def options(anchors):
    return [
        *("--ca", anchors["ca"].upper()),
        *(word for node in anchors["receipts"] for word in ("--receipt", node)),
        *(word for pin in anchors["clinics"].items() for word in ("--clinic", "=".join(pin))),
    ]


def test_an_untouched_run_is_proven_and_says_what_is_not_without_anchors(cli, copy, anchors):
    answer = cli("audit", "verify", copy, *options(anchors))
    assert (answer.status, answer.err) == (0, "")
    assert "4 checkpoints" in answer.out
    assert all(key in answer.out for key in (anchors["ca"], *anchors["clinics"].values()))
    bare = cli("audit", "verify", copy)
    assert bare.status == 0
    assert all(gap in bare.err for gap in ("No --ca", "east, north, south", "No --receipt"))


def test_a_run_verifies_after_every_job(study, tmp_path, database):
    run = InProcessRun(study, tmp_path / "run", database)
    for _ in range(8):
        run.step()
        receipts = list(run.path.glob("nodes/*/receipts.jsonl"))
        assert sponge.audit_verify(run.path, receipts=receipts).ok


@settings(max_examples=150)
@given(data=st.data())
def test_any_changed_byte_of_a_file_or_manifest_is_named(copy, anchors, data):
    path = data.draw(st.sampled_from(sorted((copy / "registry/files").iterdir())))
    content = path.read_bytes()
    place, bits = data.draw(st.integers(0, len(content) - 1)), data.draw(st.integers(1, 255))
    changes = [flipped(content, place, bits), content[:place], content + bytes([bits])]
    path.write_bytes(data.draw(st.sampled_from(changes)))
    try:
        verification = sponge.audit_verify(copy, receipts=anchors["receipts"])
    finally:
        path.write_bytes(content)
    assert not verification.ok
    assert path.name in verification.broken


@settings(max_examples=150)
@given(data=st.data(), skill=st.sampled_from(["none", "hashes", "the authority's key"]))
def test_any_edited_dropped_swapped_or_added_entry_fails_with_a_receipt(
    finished, rows, copy, anchors, data, skill
):
    rows = list(rows)
    place, other = data.draw(st.permutations(range(len(rows))))[:2]
    match data.draw(st.sampled_from(["time", "record", "drop", "cut", "swap", "add"])):
        case "time":
            time = LedgerEntry.model_validate_json(rows[place].entry).time
            rows[place] = with_entry(rows[place], time=time - timedelta(seconds=1))
        case "record":
            rows[place] = rows[place]._replace(record=f"{rows[place].record} ")
        case "drop":
            del rows[place]
        case "cut":
            del rows[place:]
        case "swap":
            rows[place], rows[other] = rows[other], rows[place]
        case "add":
            # Whoever has the key may add at the end: that is how a ledger grows.
            rows.insert(place + (skill != "the authority's key"), rows[other])
    if skill != "none":
        rows = rechained(rows, finished.path / "keys" if skill != "hashes" else None)
    put_rows(copy, rows)
    assert not sponge.audit_verify(copy, receipts=anchors["receipts"]).ok


@given(data=st.data(), column=st.sampled_from(["entry", "hash", "signature", "record"]))
def test_any_changed_character_of_a_row_names_its_entry(rows, copy, data, column):
    rows = list(rows)
    row = data.draw(st.sampled_from(rows))
    text = getattr(row, column).encode()
    place, bits = data.draw(st.integers(0, len(text) - 1)), data.draw(st.sampled_from([1, 2, 32]))
    rows[row.position - 1] = row._replace(**{column: flipped(text, place, bits).decode()})
    put_rows(copy, rows)
    assert sponge.audit_verify(copy).broken.startswith(f"Entry {row.position} ")


def test_the_forgers_tools_alone_break_nothing(finished, copy, anchors):
    put_rows(copy, rechained(rows_of(copy), finished.path / "keys"))
    assert sponge.audit_verify(copy, **anchors).ok


def test_only_a_receipt_shows_a_ledger_that_was_cut_short(cli, copy, anchors):
    put_rows(copy, rows_of(copy)[:-3])
    assert sponge.audit_verify(copy).ok
    cli("audit", "verify", copy, *options(anchors)).refused("cut short", status=1)


def test_only_a_clinics_fingerprint_shows_what_the_coordinator_signed_in_its_name(
    finished, copy, anchors
):
    rows, key = rows_of(copy), Signer(new_key())
    for place, row in enumerate(rows):
        entry = LedgerEntry.model_validate_json(row.entry)
        if entry.clinic == "east" and entry.signer:
            rows[place] = with_entry(row, signer=key.fingerprint)
            if entry.event == "release":
                result = FinishedJob.model_validate_json(rows[place - 1].record).result
                forged = Release.of_result(result, key).canonical().decode()
                rows[place] = rows[place]._replace(record=forged)
    put_rows(copy, rechained(rows, finished.path / "keys"))
    assert sponge.audit_verify(copy, ca=anchors["ca"]).ok
    assert (
        "not one given for 'east'" in sponge.audit_verify(copy, clinics=anchors["clinics"]).broken
    )


def test_the_authority_cannot_change_a_result_or_strip_the_signatures(finished, copy, anchors):
    rows = rows_of(copy)
    place = next(n for n, row in enumerate(rows) if '"event":"evaluate"' in row.entry)
    edited = rows[place]._replace(record=rows[place].record.replace('"notes":', '"notes":9'))
    put_rows(copy, rechained([*rows[:place], edited, *rows[place + 1 :]], finished.path / "keys"))
    assert "its release is of something else" in sponge.audit_verify(copy).broken

    old = [row for row in rows if json.loads(row.entry)["event"] in ("study", "train", "evaluate")]
    unsigned = [with_entry(row, format_version=1)._replace(signature="") for row in old]
    put_rows(copy, rechained(unsigned))
    assert "no maker vouches" in sponge.audit_verify(copy).warnings[-1]
    assert not any(
        sponge.audit_verify(copy, **{kind: anchor}).ok for kind, anchor in anchors.items()
    )


def test_wrong_anchors_and_lost_files(cli, copy, anchors, finished, tmp_path):
    def verify(*arguments):
        return cli("audit", "verify", copy, *arguments)

    verify("--ca", "0" * 64).refused("Entry 1", "not the one given", status=1)
    verify("--clinic", f"west={'0' * 64}").refused("'west'", "never enrolled", status=1)
    verify("--ca", "abc").refused("not a fingerprint")
    verify("--receipt", tmp_path / "none").refused("no such file")
    verify("--receipt", copy / "run.json").refused("line 1", "damaged")
    lines = (anchors["receipts"][0] / "receipts.jsonl").read_text().splitlines()
    (kept := tmp_path / "kept").write_text("\r\n".join([f"\ufeff{lines[0]}", lines[1][:50], ""]))
    assert verify("--receipt", kept).status == 0
    kept.write_text(lines[0].replace('"position":', '"position":1'))
    verify("--receipt", kept).refused("no valid signature", status=1)
    cli("audit", "verify", tmp_path / "none").refused("no such run folder")
    cli("audit", "verify", tmp_path).refused("not a run folder")

    (copy / "registry/files" / finished.history.latest.heads[-1].file.sha256).unlink()
    verify().refused("head 'north' of checkpoint south/north", "is missing", status=1)
    assert json.loads(verify("--json").out)["ok"] is False
    (copy / "registry/registry.db").write_bytes(b"junk" * 100)
    verify().refused("registry.db is damaged", status=1)


@pytest.fixture(scope="module")
def model(finished, tmp_path_factory):
    sponge.export(finished.path, "south/north", out := tmp_path_factory.mktemp("export") / "model")
    return out


def test_a_model_is_identified_by_its_run_or_by_itself(cli, copy, model, finished, anchors):
    for arguments in ((copy, "--model", model), (model,)):
        answer = cli("audit", "verify", *arguments)
        assert "The model is the checkpoint south/north" in answer.out
        assert finished.history.latest.id in answer.out
    pins = {"ca": anchors["ca"], "clinics": anchors["clinics"]}
    assert len(sponge.audit_verify(model, **pins).warnings) == 1
    assert "not one given" in sponge.audit_verify(model, clinics={"south": "0" * 64}).broken
    cli("audit", "verify", copy, "--model", copy).refused("not a model")


@given(data=st.data())
def test_a_changed_model_is_no_checkpoint(copy, model, tmp_path, data):
    changed = shutil.copytree(model, tmp_path / "changed", dirs_exist_ok=True)
    unsigned = {"model.json", "provenance.json", LINKS_FILE}
    names = sorted({path.name for path in model.iterdir()} - unsigned)
    path = changed / data.draw(st.sampled_from(names))
    path.write_bytes(flipped(path.read_bytes(), data.draw(st.integers(0, 10**6))))
    assert not sponge.audit_verify(changed).ok
    assert not sponge.audit_verify(copy, model=changed).ok


def test_another_checkpoints_manifest_and_provenance_do_not_fit_a_model(
    finished, copy, model, tmp_path
):
    sponge.export(finished.path, "north", other := tmp_path / "other")
    for name in ("manifest.json", "provenance.json"):
        shutil.copy(model / name, other)
    assert "not those of the checkpoint south/north" in sponge.audit_verify(other).broken
    assert "weights of the checkpoint north" in sponge.audit_verify(copy, model=other).broken
