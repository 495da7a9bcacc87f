"""Holds, admissions and withdrawals, with nodes whose scores the test decides."""

import pytest

import sponge
from coordinator.planning.judging import Vote, weigh_votes
from coordinator.server.leases import Leases
from coordinator.server.upkeep import AbsenceWatch
from protocol.errors import RefusedError
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.client import pull
from tests.support.pilot.blanks import blank_result
from tests.support.processes import wait_until
from tests.support.pushes import with_outcome


def work(*callers, auroc=lambda sequence, judge: 0.9):
    def do_next_job(caller):
        if offer := caller.take():
            result, files = blank_result(offer)
            if offer.job.kind == "evaluate":
                (test,) = result.outcome.scores
                figures = {
                    "macro_auroc": auroc(offer.parent.sequence, offer.job.clinic),
                    "notes": 99,
                }
                dev = test.model_copy(update={"split": "dev", "reading": "newest", **figures})
                result = with_outcome(result, scores=(dev, test))
            caller.deliver(result, caller.keep(files))
        return offer

    while [caller for caller in callers if do_next_job(caller)]:
        pass


def b_is_harmful(sequence, judge):
    return 0.8 if sequence[-1:] == ("b",) and judge != "b" else 0.9


def statuses(live, study="blank"):
    return {c.sequence: c.status for c in sponge.lineage(live.path, study=study)}


def latest(live, study):
    return live.operator.status(study)[0].weights


def test_small_judges_count_less_and_few_notes_widen_the_margin():
    assert weigh_votes([Vote(0.1, 50), Vote(0, 5000)], 0.05) == (0.05, 0.05)
    assert weigh_votes([Vote(0.5, 5), Vote(0, 20)], 0.05) == (0.1, 0.1)


def test_a_harmful_checkpoint_is_held_and_the_chain_goes_on_from_its_parent(cli, live):
    live.submit(["a", "b", "c"], judging={})
    live.submit(["a", "c"], name="without b")
    live.submit(["a", "b", "c"], name="unjudged", judging="off")
    work(*(nodes := list(map(live.caller, "abc"))), auroc=b_is_harmful)
    assert statuses(live) == {"": "accepted", "a": "accepted", "a/b": "held", "a/c": "accepted"}
    assert latest(live, "blank") == latest(live, "without b")
    page = cli("study", "status", live.path, "blank").out
    assert (
        "a/b was held: its macro AUROC is -0.100 from its parent's on the dev notes of a, c" in page
    )
    assert all(words in page for words in ("blank: finished", "Held for the operator: a/b"))
    assert "was held" in sponge.report(live.path, study="blank").read_text("utf-8")

    cli("study", "admit", live.path, "blank", "a/c").refused("not held")
    assert [cli("study", "admit", live.path, "blank", "a/b").status for _ in "12"] == [0, 0]
    work(*nodes, auroc=b_is_harmful)
    assert latest(live, "blank") == latest(live, "unjudged")
    assert [e.event for e in live.operator.ledger()].count("admit") == 1
    assert sponge.audit_verify(live.path).ok


def test_an_absent_judge_is_waited_for_no_longer_than_the_study_says(live):
    study = live.submit(["a", "b", "c"], judging={"wait": "2h"})[0].digest
    a, b, now = live.caller("a"), live.caller("b"), [0]
    watch = AbsenceWatch(Leases(120, lambda: now[0]))

    def at(hours):
        now[0] = hours * 3600
        live.run.registry.amend(study, watch.amendments_due)
        work(a, b, auroc=b_is_harmful)
        return live.operator.status()[0]

    at(0)
    assert (at(1).unjudged, at(2.9).latest) == (("a",), "genesis")
    assert (at(3).latest, at(3).unjudged) == ("a", ("a/b",))
    status = at(5)
    assert [(change.action, change.absent) for change in status.changes] == [
        ("pass", ("c",)),
        ("hold", ("c",)),
    ]
    assert "Judges not waited for: c" in sponge.report(live.path).read_text("utf-8")


def test_the_server_gives_up_on_a_judge_by_itself(start):
    live = start(upkeep=True)
    live.submit(["a", "b"], judging={"wait": "0.2s"})
    a = live.caller("a")
    assert wait_until(lambda: work(a) or live.operator.status()[0].changes, "a judgement")[0].absent


@pytest.mark.parametrize("kind", ["chain", "ring"])
def test_a_withdrawal_gives_the_weights_of_a_study_that_never_had_the_clinic(
    cli, live, tmp_path, kind
):
    study = live.submit(["a", "b", "c"], judging={}, schedule=kind, compare=["local"])[0].digest
    live.submit(["a", "c"], name="never", judging={}, schedule=kind)
    a, b, c = map(live.caller, "abc")
    work(a, b, c)
    shaped = live.run.history("blank").find("a/b/c")
    pull(a.client, study, shaped.inputs, a.store)

    cli("study", "withdraw", live.path, "b").refused("several studies")
    cli("study", "withdraw", live.path, "blank", "bb").refused("no clinic 'bb'")
    for _ in "12":
        assert "cannot be called back" in cli("study", "withdraw", live.path, "blank", "b").out
    assert live.operator.status("blank")[0].latest == "a"
    for attempt in (
        lambda: pull(a.client, study, shaped.inputs, a.store),
        lambda: a.client.stub.Describe(wire.CheckpointQuery(study="blank", ref=shaped.id)),
        lambda: sponge.export(live.path, "a/b/c", tmp_path / "model", study="blank"),
    ):
        with pytest.raises(RefusedError, match="withdrawn"):
            attempt()
    assert b.take() is None
    work(a, c)
    assert latest(live, "blank") == latest(live, "never")
    assert all(("b" in name) == (status == "withdrawn") for name, status in statuses(live).items())

    sponge.audit_bundle(live.path, tmp_path / "bundle.zip")
    assert f"files/{shaped.inputs.sha256}".encode() not in (tmp_path / "bundle.zip").read_bytes()
    assert sponge.audit_verify(tmp_path / "bundle.zip").ok
    live.run.registry.files.path(shaped.inputs.sha256).write_bytes(b"changed")
    assert not sponge.audit_verify(live.path).ok
    live.run.registry.files.path(shaped.inputs.sha256).unlink()
    assert sponge.audit_verify(live.path).ok


def test_a_withdrawn_judges_votes_are_taken_back(live):
    def only_c_dislikes_b(sequence, judge):
        return 0.6 if (sequence[-1:], judge) == (("b",), "c") else 0.9

    live.submit(["a", "b", "c"], judging={})
    work(*map(live.caller, "abc"), auroc=only_c_dislikes_b)
    assert statuses(live)["a/b"] == "held"
    status = live.operator.withdraw(None, "c")
    assert (status.state, status.latest, status.withdrawn) == ("finished", "a/b", ("a/c",))


def test_every_clinic_can_withdraw_and_a_skipped_one_holds_no_one_up(live):
    live.submit(["a", "b", "c"])
    a, b, c = map(live.caller, "abc")
    work(a, b)
    work(c)
    live.operator.skip("blank", "b")
    live.operator.withdraw("blank", "a")
    work(c)
    assert (live.run.history().complete, live.run.history().latest.name) == (True, "c")
    assert [live.operator.withdraw("blank", name).latest for name in "bc"] == ["c", "genesis"]
    assert "cannot be called back" in sponge.report(live.path).read_text("utf-8")
