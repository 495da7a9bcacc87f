"""Fixtures for the tests of what the release wrote."""

import pytest

from tests.stored.release import unpack


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Works in a fresh copy of `release-ba9e523.zip`, and gives its `expected.json`."""
    monkeypatch.chdir(tmp_path)
    return unpack(tmp_path)
