from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from coordinator.registry import tables
from coordinator.run_folder import RunFolder
from protocol.errors import RefusedError
from protocol.signing.release import Release
from protocol.study.amendments import Amendment
from tests.support.direct import DirectRun
from tests.support.pushes import bad_pushes


@pytest.fixture
def run(study, tmp_path, database):
    return DirectRun(study, tmp_path / "run", database)


def test_a_bad_push_is_refused_and_changes_nothing(run):
    before, offer = run.history, run.history.ready()[0]
    stored = set(run.registry.files.folder.iterdir())
    for cause, push in bad_pushes(*run.run_job(offer)):
        with pytest.raises(RefusedError, match=f"'south' was refused: .*({cause})"):
            run.accept(offer, *push)
    assert (run.history, set(run.registry.files.folder.iterdir())) == (before, stored)


def test_a_push_made_many_times_at_once_counts_once(run):
    offer = run.history.ready()[0]
    result, files = run.run_job(offer)
    release = Release.of_result(result, run.nodes["south"].state.signer())

    def push(_):
        registry = RunFolder(run.path).registry
        with registry.staging(files) as staged:
            registry.accept(offer, result, staged, release, pulled=0)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(push, range(8)))
    assert len(run.history.jobs) == 1


def test_a_push_that_a_skip_overtook_is_refused(run):
    offer = run.history.ready()[0]
    made = run.run_job(offer)
    skip = Amendment(action="skip", clinic="south", cause="a test")
    RunFolder(run.path).registry.amend(run.history.id, lambda _: [skip])
    with pytest.raises(RefusedError, match="gone on without it"):
        run.accept(offer, *made)
    assert (run.history.jobs, run.history.changes) == ((), (skip,))


def test_a_whole_study_reads_back_the_same(run, finished):
    assert RunFolder(run.finish().path).history() == run.history
    assert run.history.checkpoints == finished.history.checkpoints


def test_the_migrations_give_the_declared_schema(run):
    with run.registry.database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE alembic_version SET version_num = '999'", "newer Sponge"),
        ("UPDATE jobs SET record = replace(record, 'south', 'north')", "ledger vouches"),
        ("DELETE FROM jobs", "ledger vouches"),
    ],
)
def test_a_changed_database_is_refused(run, statement, message):
    run.step()
    with run.registry.database.transaction(write=True) as connection:
        connection.exec_driver_sql(statement)
    with pytest.raises(RefusedError, match=message):
        RunFolder(run.path).history()


def test_a_database_that_is_not_one_is_named(study, tmp_path):
    run = DirectRun(study, tmp_path / "run")
    (run.path / "registry/registry.db").write_bytes(b"junk" * 100)
    with pytest.raises(RefusedError, match=r"registry\.db is damaged"):
        RunFolder(run.path).history()


def test_checkpoints_are_found_by_every_kind_of_ref(finished):
    history = finished.history
    last = history.checkpoints["south", "north"]
    assert {history.find(ref).id for ref in ("latest", "south/north", last.id[:8])} == {last.id}
    assert [one.name for one in history.ancestry(last)] == ["genesis", "south", "south/north"]
    with pytest.raises(RefusedError, match="Did you mean 'south/north'"):
        history.find("south/nort")


def test_two_runs_cannot_share_a_folder(run):
    with run.folder.running(), pytest.raises(RefusedError, match="at work"):
        RunFolder(run.path).running().__enter__()
