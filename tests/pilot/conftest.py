from contextlib import ExitStack

import pytest

from tests.support.live import Live


@pytest.fixture
def start(tmp_path):
    """Starts a real coordinator in this process, with any settings."""
    with ExitStack() as stack:
        yield lambda **settings: Live(tmp_path, stack, **settings)


@pytest.fixture
def live(start):
    return start()
