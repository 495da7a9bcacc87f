"""Fixtures for the tests of simulations."""

import os

import pytest


@pytest.fixture
def one_worker(monkeypatch):
    """Makes a simulation in this process see one core, so that only one Ray worker loads torch."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _pid: {0}, raising=False)
