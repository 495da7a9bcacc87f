"""Settings and fixtures for all tests. More fixtures are in `tests/support/fixtures`."""

import gc
import logging
import os
import signal
import sys
from contextlib import ExitStack
from typing import NamedTuple

os.environ["HF_HUB_OFFLINE"] = "1"
# Many processes share few cores, and a thread that spins takes one from those that it waits for.
os.environ.update(OMP_WAIT_POLICY="PASSIVE", OPENBLAS_NUM_THREADS="1")

import pytest
from hypothesis import HealthCheck, settings

from coordinator.server.upkeep import Upkeep
from deploy.cli.main import main
from sponge_core.backbone.hardware import using_threads
from tests.support.backbone import write_backbone
from tests.support.direct import InProcessRun
from tests.support.fork_server import forked_processes, running_fork_server, shared_folder
from tests.support.mlflow_schema import reuse_mlflow_schema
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
# With torch loaded, the default threshold scans a million objects again and again.
gc.set_threshold(50_000)
# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    """Start one fork server, which all of xdist's workers share."""
    if not hasattr(config, "workerinput"):
        stack = ExitStack()
        stack.enter_context(running_fork_server())
        config.add_cleanup(stack.close)


def pytest_collection_modifyitems(items):
    """Run the slowest kinds of files first, so that no worker ends alone with a long test."""
    fleets = {item.path for item in items if item.get_closest_marker("fleet")}
    models = {item.path for item in items if {"backbone", "release"} & set(item.fixturenames)}
    items.sort(key=lambda item: (item.path not in fleets, item.path not in models, item.path))


@pytest.fixture(scope="module", autouse=True)
def _avoid_repeated_work():
    """Keep what earlier files left out of later garbage collections, and migrate MLflow once."""
    gc.collect()
    gc.freeze()
    # A run of a few tests that never use MLflow should not have to import it.
    if "mlflow" in sys.modules:
        reuse_mlflow_schema(shared_folder())


@pytest.fixture(scope="session", autouse=True)
def _temporary_cache_and_one_thread(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, using_threads(1):
        patch.setenv("SPONGE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """The folder of a tiny encoder with random weights."""
    return write_backbone(tmp_path_factory.mktemp("backbone") / "tiny")


@pytest.fixture(scope="session")
def study(tmp_path_factory, backbone):
    """A study file in which `north` and `south` train and `east` evaluates. Do not change it."""
    return write_study(tmp_path_factory.mktemp("study"), backbone, notes=90)


@pytest.fixture(scope="session")
def finished(tmp_path_factory, study):
    """An `InProcessRun` of `study` that has run to its end. Do not change it."""
    return InProcessRun(study, tmp_path_factory.mktemp("finished") / "run").finish()


@pytest.fixture
def forked():
    """Makes the processes that a test starts come from the fork server, which is much quicker."""
    with forked_processes():
        yield


@pytest.fixture
def one_worker(monkeypatch):
    """Makes a simulation in this process see one core, so that only one Ray worker loads torch."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _pid: {0}, raising=False)


@pytest.fixture(scope="module")
def without_publishing():
    """Stops coordinators in this process from updating reports and MLflow in the background."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Upkeep, "write_reports", lambda _self: None)
        patch.setattr(Upkeep, "sync_mlflow", lambda _self: None)
        yield


@pytest.fixture(scope="session")
def postgres():
    """A function that makes an empty PostgreSQL database and returns its URL."""
    with postgres_server() as new_database:
        yield new_database


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    """The URL of an empty database, or None for SQLite."""
    return request.getfixturevalue("postgres")() if request.param == "postgresql" else None


class Answer(NamedTuple):
    """The exit status, standard output and standard error of one `sponge` command."""

    status: int
    out: str
    err: str

    def refused(self, *words, status=2):
        """Assert that the command failed with `status` and one message that holds all `words`."""
        errors = [line for line in self.err.splitlines() if line.startswith("error: ")]
        assert (self.status, len(errors)) == (status, 1), self.err
        assert "Traceback" not in self.err
        assert all(str(word) in errors[0] for word in words), errors[0]


@pytest.fixture
def cli(capsys, monkeypatch):
    """A function that runs the `sponge` command in this process and returns its `Answer`."""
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
