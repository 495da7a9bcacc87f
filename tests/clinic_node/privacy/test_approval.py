"""The rules on which jobs a node takes, and on when a result may be sent."""

from datetime import UTC, datetime

import pytest

from clinic_node.privacy.approval import (
    EgressLog,
    Outbox,
    PendingRelease,
    reason_to_decline,
    release_verdict,
)
from clinic_node.settings import HospitalSettings
from protocol.errors import RefusedError
from protocol.jobs.offer import Assignment, JobOffer


def settings(**changes):
    return HospitalSettings(**{"data": "notes.csv", "studies": ["ours"], **changes})


@pytest.fixture
def egress_log(tmp_path):
    return EgressLog(tmp_path / "sent.jsonl")


@pytest.fixture
def outbox(tmp_path, egress_log):
    return Outbox(tmp_path, egress_log)


@pytest.fixture
def pending(finished):
    result, now = finished.history.jobs[0].result, datetime.now(UTC)
    return PendingRelease(study="ours", title="a job", taken=now, result=result, files=(), pulled=0)


@pytest.mark.parametrize(
    ("kind", "model", "changes", "reason"),
    [
        ("train", {"epochs": 20}, {}, None),
        ("train", {"epochs": 20}, {"studies": ["*"]}, None),
        ("train", {"epochs": 20}, {"studies": ["another"]}, "study"),
        ("evaluate", {"epochs": 20}, {"studies": ["another"]}, "study"),
        ("train", {"epochs": 21}, {}, "epochs"),
        ("train", {}, {}, "epochs"),
        ("train", {"epochs": "many"}, {}, "epochs"),
        ("train", {"epochs": 1}, {"role": "evaluate"}, "role"),
        ("evaluate", {"epochs": 21}, {"role": "evaluate"}, None),
    ],
)
def test_a_job_that_the_settings_forbid_is_declined(finished, kind, model, changes, reason):
    job = finished.history.latest.job.model_copy(update={"kind": kind, "settings": model})
    offer = JobOffer(job=job, parent=finished.history.find("south"))
    assignment = Assignment(offer=offer, study_name="ours", threads=1)
    assert reason_to_decline(assignment, settings(**changes)) == reason


def test_a_result_waits_unless_release_is_automatic():
    assert release_verdict(None, settings()) is None
    assert release_verdict(None, settings(release="automatic")) == "released"


@pytest.mark.parametrize("verdict", ["released", "rejected"])
@pytest.mark.parametrize("release", ["manual", "automatic"])
def test_a_decision_stands_under_either_setting(outbox, pending, verdict, release):
    outbox.decide(pending, verdict)
    assert release_verdict(outbox.decision(pending), settings(release=release)) == verdict


def test_a_decision_does_not_hold_for_another_result_of_the_job(outbox, pending):
    outbox.decide(pending, "released")
    recomputed = pending.result.model_copy(update={"seconds": pending.result.seconds + 1})
    assert outbox.decision(pending.model_copy(update={"result": recomputed})) is None


def test_a_result_can_be_rejected_only_until_it_begins_to_leave(outbox, egress_log, pending):
    for verdict in ("released", "rejected", "released"):
        outbox.decide(pending, verdict)
    egress_log.add_sending(pending, outbox.decision(pending), "the coordinator")
    with pytest.raises(RefusedError, match="too late"):
        outbox.decide(pending, "rejected")
    assert outbox.decision(pending).verdict == "released"
