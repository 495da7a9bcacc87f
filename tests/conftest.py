import logging
import os
import signal
import sys
from typing import NamedTuple

os.environ["HF_HUB_OFFLINE"] = "1"
# Many processes share few cores, and a thread that spins takes one from those that it waits for.
os.environ.update(OMP_WAIT_POLICY="PASSIVE", OPENBLAS_NUM_THREADS="1")

import pytest
from hypothesis import HealthCheck, settings

from deploy.cli.main import main
from sponge_core.backbone.hardware import using_threads
from tests.support.backbone import write_backbone
from tests.support.direct import DirectRun
from tests.support.postgres import postgres_server
from tests.support.studies import write_study

pytest_plugins = [
    f"tests.support.fixtures.{name}" for name in ("methods", "models", "notes", "pilot")
]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _own_cache_and_one_thread(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, using_threads(1):
        patch.setenv("SPONGE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return write_backbone(tmp_path_factory.mktemp("backbone") / "tiny")


@pytest.fixture(scope="session")
def study(tmp_path_factory, backbone):
    """The clinics `north` and `south` train, and `east` only evaluates. Do not change it."""
    return write_study(tmp_path_factory.mktemp("study"), backbone)


@pytest.fixture(scope="session")
def finished(tmp_path_factory, study):
    """`study`, run to its end with no transport. Do not change it."""
    return DirectRun(study, tmp_path_factory.mktemp("finished") / "run").finish()


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as new_database:
        yield new_database


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    """The URL of an empty database, or None for SQLite."""
    return request.getfixturevalue("postgres")() if request.param == "postgresql" else None


class Answer(NamedTuple):
    status: int
    out: str
    err: str

    def refused(self, *words, status=2):
        """Assert that there was one message, and that it holds `words`."""
        errors = [line for line in self.err.splitlines() if line.startswith("error: ")]
        assert (self.status, len(errors)) == (status, 1), self.err
        assert "Traceback" not in self.err
        assert all(str(word) in errors[0] for word in words), errors[0]


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the `sponge` command in this process."""
    log = logging.getLogger("sponge")
    monkeypatch.setattr(log, "handlers", [])
    monkeypatch.setattr(log, "propagate", True)
    monkeypatch.setattr(log, "level", log.level)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["sponge", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Answer(ended.value.code or 0, *capsys.readouterr())

    yield run
    for number, handler in handlers.items():
        signal.signal(number, handler)
