"""What the registry accepts and refuses, on SQLite and on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from coordinator.registry.database import SCHEMA
from coordinator.run_folder import RunFolder
from protocol.errors import RefusedError
from protocol.study.study import Amendment
from tests.support.pilot.blanks import blank_result
from tests.support.pushes import BlankRun, bad_pushes


@pytest.fixture
def run(tmp_path, database):
    return BlankRun(tmp_path / "run", ["south", "north"], database)


def test_a_bad_push_is_refused_and_changes_nothing(run):
    before, offer = run.history, run.history.ready()[0]
    stored = set(run.registry.files.folder.iterdir())
    for cause, push in bad_pushes(*blank_result(offer)):
        with pytest.raises(RefusedError, match=f"'south' was refused: .*({cause})"):
            run.accept(offer, *push)
    assert (run.history, set(run.registry.files.folder.iterdir())) == (before, stored)


def test_a_push_made_many_times_at_once_counts_once(run):
    offer = run.history.ready()[0]
    result, files = blank_result(offer)

    def push(_):
        run.accept(offer, result, files, RunFolder(run.path).registry)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(push, range(8)))
    assert len(run.history.jobs) == 1


def test_a_push_that_a_skip_overtook_is_refused(run):
    offer = run.history.ready()[0]
    push = blank_result(offer)
    skip = Amendment(action="skip", clinic="south", cause="a test")
    RunFolder(run.path).registry.amend(run.history.id, lambda _: [skip])
    with pytest.raises(RefusedError, match="gone on without it"):
        run.accept(offer, *push)
    assert (run.history.jobs, run.history.changes) == ((), (skip,))


def test_a_whole_study_reads_back_the_same(run, tmp_path):
    assert RunFolder(run.finish().path).history() == run.history
    on_sqlite = BlankRun(tmp_path / "other", ["south", "north"]).finish()
    assert run.history.checkpoints == on_sqlite.history.checkpoints
    assert (len(run.history.jobs), run.history.complete) == (8, True)


def test_the_migrations_give_the_declared_schema(run):
    with run.registry.database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), SCHEMA) == []


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE alembic_version SET version_num = '999'", "newer Sponge"),
        ("UPDATE jobs SET record = replace(record, 'south', 'north')", "ledger vouches"),
        ("DELETE FROM jobs", "ledger vouches"),
    ],
)
def test_a_changed_database_is_refused(run, statement, message):
    offer = run.history.ready()[0]
    run.accept(offer, *blank_result(offer))
    with run.registry.database.transaction(write=True) as connection:
        connection.exec_driver_sql(statement)
    with pytest.raises(RefusedError, match=message):
        RunFolder(run.path).history()


def test_a_database_that_is_not_one_is_named(tmp_path):
    run = BlankRun(tmp_path / "run", ["south"])
    (run.path / "registry/registry.db").write_bytes(b"junk" * 100)
    with pytest.raises(RefusedError, match=r"registry\.db is damaged"):
        RunFolder(run.path).history()


def test_checkpoints_are_found_by_every_kind_of_ref(finished):
    history = finished.history
    last = history.checkpoints["south", "north"]
    assert {history.find(ref).id for ref in ("latest", "south/north", last.id[:8])} == {last.id}
    assert [step.name for step in history.ancestry(last)] == ["genesis", "south", "south/north"]
    with pytest.raises(RefusedError, match="Did you mean 'south/north'"):
        history.find("south/nort")


def test_two_runs_cannot_share_a_folder(tmp_path):
    run = BlankRun(tmp_path / "run", ["south"])
    with run.folder.locked(), pytest.raises(RefusedError, match="at work"):
        RunFolder(run.path).locked().__enter__()
