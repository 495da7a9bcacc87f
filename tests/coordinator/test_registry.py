import sqlite3
from contextlib import closing

import numpy as np
import pytest
import safetensors.numpy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from coordinator.registry import tables
from coordinator.run_folder import RunFolder
from protocol.errors import RefusedError
from protocol.manifest import File, HeadFile
from tests.support.direct import DirectRun


@pytest.fixture
def run(study, tmp_path):
    return DirectRun(study, tmp_path / "run")


def with_manifest(result, **changes):
    manifest = result.outcome.manifest.model_copy(update=changes)
    outcome = result.outcome.model_copy(update={"manifest": manifest})
    return result.model_copy(update={"outcome": outcome})


def bad_pushes(result, files):
    inputs, head = files
    tensors, heads = safetensors.numpy.load(inputs), result.outcome.manifest.heads

    def with_inputs(content):
        return with_manifest(result, inputs=File.of(content)), [content, head]

    def with_projection(matrix):
        return with_inputs(safetensors.numpy.save(tensors | {"projection.0": matrix}))

    other = HeadFile(name="genesis", file=heads[-1].file)
    return [
        ("digests", (result, [inputs[:-1], head])),
        ("digests", (result, [inputs])),
        ("another job", (result.model_copy(update={"job": "0" * 64}), files)),
        ("wrong parent", (with_manifest(result, parents=("0" * 64,)), files)),
        ("not its own", (with_manifest(result, heads=(other, heads[-1])), files)),
        ("changes the titles", (with_manifest(result, titles=File.of(head)), files)),
        ("not safetensors", with_inputs(b"\x80\x04pickle")),
        ("shapes", with_projection(tensors["projection.0"][1:])),
        ("shapes", with_inputs(safetensors.numpy.save(tensors, metadata={"note": "a long text"}))),
        ("not finite", with_projection(tensors["projection.0"] * np.float32("nan"))),
    ]


def test_a_bad_push_is_refused_and_changes_nothing(run):
    before, offer = run.history, run.history.ready()[0]
    stored = set(run.registry.files.folder.iterdir())
    for cause, push in bad_pushes(*run.do(offer)):
        with pytest.raises(RefusedError, match=f"'south' was refused: .*{cause}"):
            run.registry.accept(offer, *push, pulled=0)
    assert (run.history, set(run.registry.files.folder.iterdir())) == (before, stored)


def test_a_push_made_twice_counts_once(run):
    offer = run.history.ready()[0]
    for _ in range(2):
        run.registry.accept(offer, *run.do(offer), pulled=0)
    assert len(run.history.jobs) == 1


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
    with closing(sqlite3.connect(run.path / "registry/registry.db")) as database, database:
        database.execute(statement)
    with pytest.raises(RefusedError, match=message):
        RunFolder(run.path).history()


def test_a_database_that_is_not_one_is_named(run):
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
