"""The background loop that runs a chore on request or at intervals."""

import threading
from queue import SimpleQueue

import pytest

from coordinator import background
from coordinator.background import repeating
from protocol.errors import RunError

PATIENCE = 120
"""Seconds after which a test gives up. This only keeps a broken loop from hanging the tests."""


def test_a_chore_runs_on_request_and_once_more_at_the_end():
    runs = SimpleQueue()
    with repeating("chore", lambda: runs.put("ran")) as request:
        request()
        runs.get(timeout=PATIENCE)
        assert runs.empty()
    assert runs.qsize() == 1


def test_a_periodic_chore_repeats_unasked_and_has_no_last_run():
    runs = SimpleQueue()
    with repeating("never due", lambda: runs.put("ran"), 3600):
        pass
    assert runs.empty()
    with repeating("often due", lambda: runs.put("ran"), 0.001):
        assert [runs.get(timeout=PATIENCE) for _ in range(3)] == ["ran"] * 3


def test_consecutive_failures_are_logged_once_and_a_crash_only_by_its_type(monkeypatch):
    events, done = [], threading.Event()
    monkeypatch.setattr(background, "_SECONDS_AFTER_A_FAILURE", 0.001)
    monkeypatch.setattr(
        background, "log_event", lambda name, _, **keys: events.append((name, keys))
    )
    outcomes = [RunError("MLflow is down"), RunError("still down"), None, KeyError("a secret")]

    def chore():
        if not outcomes:
            done.set()
        elif error := outcomes.pop(0):
            raise error

    with repeating("report", chore, 0.001):
        assert done.wait(PATIENCE)
    assert events == [
        ("upkeep_failed", {"chore": "report", "cause": "MLflow is down"}),
        ("upkeep_failed", {"chore": "report", "cause": "KeyError"}),
    ]


def test_a_slow_run_is_followed_by_a_rest_that_the_end_cuts_short(monkeypatch):
    monkeypatch.setattr(background, "_QUICK_SECONDS", -3600)  # Every run now counts as slow.
    runs = SimpleQueue()
    with repeating("chore", lambda: runs.put("ran")) as request:
        for _ in range(2):  # No rest follows the first run.
            request()
            runs.get(timeout=PATIENCE)
        request()
        threading.Event().wait(0.1)
        assert runs.empty()
    assert runs.qsize() == 1


def test_ctrl_c_does_not_wait_for_the_chore():
    may_end, ended = threading.Event(), threading.Event()

    def chore():
        may_end.wait(PATIENCE)
        ended.set()

    with pytest.raises(KeyboardInterrupt), repeating("chore", chore):
        raise KeyboardInterrupt
    assert not ended.is_set()
    may_end.set()
