"""The service refuses what a member may not do or send, and a refusal changes nothing."""

import pytest

from protocol.checkpoints.manifest import FileRef
from protocol.errors import RefusedError, TransportError
from protocol.rpc import limits
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.client import pull
from tests.support.pilot.blanks import blank_result, blank_study
from tests.support.pushes import bad_pushes


def test_a_node_has_only_its_own_jobs_and_studies(live):
    live.submit(["a", "b"])
    other, genesis, _ = live.submit(["c"], name="other", seed=1)
    a, b = live.caller("a"), live.caller("b")
    offer = a.take()
    assert (offer.job.clinic, offer.job.kind, b.take().job.clinic) == ("a", "train", "b")
    result, files = blank_result(offer)
    for attempt in (lambda: b.upload(result, b.keep(files)), lambda: b.finish(result)):
        with pytest.raises(RefusedError, match="no such open job"):
            attempt()
    for study in (other.digest, offer.job.study):
        with pytest.raises(RefusedError, match="No study of 'a' has that file"):
            pull(a.client, study, genesis.inputs, a.store)
    with pytest.raises(RefusedError, match="no study 'other'"):
        a.client.stub.Describe(wire.CheckpointQuery(study="other", ref="latest"))


def test_each_bad_push_is_refused_with_its_cause_and_changes_nothing(live):
    live.submit(["a"])
    a, before = live.caller("a"), live.state()
    result, files = blank_result(a.take())
    for cause, (bad, its_files) in bad_pushes(result, files):
        for uploaded in live.run.registry.inbox.glob("*/*"):
            uploaded.unlink()
        with pytest.raises(
            RefusedError, match=f"{cause}|oversized" if cause == "shapes" else cause
        ):
            a.deliver(bad, a.keep(its_files))
    with pytest.raises(RefusedError, match=r"losses.*finite"):
        a.client.stub.Finish(wire.JobResult(result=result.canonical().replace(b"[1.0]", b"[NaN]")))
    assert live.state() == before
    a.deliver(result, a.keep(files))
    assert len(live.run.history().jobs) == 1


def test_each_bad_upload_is_refused_with_its_cause(live):
    live.submit(["a"])
    a, before = live.caller("a"), live.state()
    result, (_, head) = blank_result(a.take())

    def upload(content, offset=0, **claims):
        described = wire.Upload(job=result.job, **FileRef.of(head).model_dump() | claims)
        pieces = [wire.Piece(upload=described, offset=offset), wire.Piece(content=content)]
        a.client.stub.Push(iter(pieces))

    for content, claims, error, cause in [
        (head[::-1], {}, RefusedError, "another digest"),
        (head + b"more", {}, RefusedError, "oversized"),
        (head, {"size": 10**12}, RefusedError, "oversized"),
        (head, {"sha256": "../../keys/authority.pem"}, RefusedError, "SHA-256"),
        (bytes(limits.LARGEST_MESSAGE + 1), {}, RefusedError, "larger than max"),
        (head[9:], {"offset": 9}, TransportError, "past what has arrived"),
        (head[:100], {}, TransportError, "cut off after 100"),
    ]:
        with pytest.raises(error, match=cause):
            upload(content, **claims)
    with pytest.raises(RefusedError, match="digests"):
        a.finish(result)
    assert live.state() == before


def test_a_bad_genesis_or_a_taken_name_is_refused(live):
    submission, genesis, files = live.submit(["a"])
    live.send(submission, genesis, files)
    before = live.state()
    with pytest.raises(RefusedError, match="different study called 'blank'"):
        live.submit(["a"], seed=1)
    submission, genesis, files = blank_study(["a"], name="second")
    broken = files[-1][:-4] + b"\x00\x00\xc0\x7f"
    with pytest.raises(RefusedError, match="not finite"):
        live.send(
            submission,
            genesis.model_copy(update={"inputs": FileRef.of(broken)}),
            [*files, broken],
        )
    assert (len(before[0]), live.state()) == (1, before)
