"""A study's rule on absent clinics, under a clock that the test advances."""

import pytest

from coordinator.server.leases import Leases, NodeCondition
from coordinator.server.status import status_of
from coordinator.server.upkeep import AbsenceWatch
from protocol.jobs.offer import JobProgress

HOUR, HEARTBEAT = 3600, 300


class TimedStudy:
    """A study of three clinics, which acts on an absence after two hours."""

    def __init__(self, live, action):
        live.submit(["a", "b", "c"], absent={"action": action, "after": "2h"})
        self.run, self.now = live.run, 1e9
        self.leases = Leases(2 * HEARTBEAT, lambda: self.now)
        self.watch = AbsenceWatch(self.leases)

    def pass_hours(self, hours, present, cause=None, **progress):
        """Send the heartbeats of the `present` clinics, and return the order of training."""
        for _ in range(hours * HOUR // HEARTBEAT):
            self.now += HEARTBEAT
            for clinic in present:
                jobs = list(self.run.history().ready_by_id(clinic))[:1]
                held = [JobProgress(job=job, **progress) for job in jobs if progress]
                causes = dict.fromkeys(jobs, cause) if cause and clinic == "a" else {}
                self.leases.renew(clinic, ["*"], held, NodeCondition(causes=causes))
            if self.watch.amendments_due(self.run.history()):
                self.run.registry.amend(self.run.history().id, self.watch.amendments_due)
        return "".join(self.run.history().plan.last_checkpoints[0][0])


@pytest.mark.parametrize(
    ("action", "present", "order"),
    [
        ("wait", "", "abc"),
        ("skip", "bc", "bc"),
        ("later", "bc", "bca"),
        ("later", "c", "cab"),
        ("later", "", "abc"),
    ],
)
def test_an_absent_clinic_is_dealt_with_as_the_study_says(live, action, present, order):
    study = TimedStudy(live, action)
    assert study.pass_hours(1, present) == "abc"
    assert study.pass_hours(2, present) == order
    assert study.pass_hours(3, present) == order


@pytest.mark.parametrize("phase", ["working", "awaiting approval"])
def test_a_slow_clinic_keeps_its_lease(live, phase):
    study = TimedStudy(live, "skip")
    assert study.pass_hours(5, "abc", phase=phase) == "abc"
    job = status_of(live.run.history(), study.leases).jobs[0]
    assert (job.clinic, job.phase) == ("a", phase)
    assert study.now - job.since.timestamp() == 5 * HOUR - HEARTBEAT


def test_a_pause_stops_the_clock_and_a_stuck_job_is_skipped_alone(live):
    study = TimedStudy(live, "skip")
    live.operator.pause("blank")
    assert study.pass_hours(3, "") == "abc"
    live.operator.resume("blank")
    assert study.pass_hours(3, "abc", phase="stuck", obstacle="rejected") == "bc"
    assert live.run.history().plan.clinics == ("a", "b", "c")
    assert "the hospital rejected" in str(live.run.history().changes[0])


def test_a_job_that_keeps_failing_keeps_its_timer_and_is_skipped_with_its_cause(live):
    study, failed = TimedStudy(live, "skip"), {"phase": "stuck", "obstacle": "failed"}
    for progress in (failed, {"phase": "working"}):
        assert study.pass_hours(1, "abc", "disk full", **progress) == "abc"
    waiting_for = status_of(live.run.history(), study.leases).jobs[0].waiting_for
    assert waiting_for.endswith("(its last attempt failed: the node's disk is full)")
    assert study.pass_hours(1, "abc", "disk full", **failed) == "bc"
    assert "the node's disk is full" in str(live.run.history().changes[0])


def test_a_chain_that_does_not_verify_is_not_held_against_the_clinic(live):
    study = TimedStudy(live, "skip")
    assert study.pass_hours(3, "abc", "chain", phase="stuck", obstacle="failed") == "abc"
