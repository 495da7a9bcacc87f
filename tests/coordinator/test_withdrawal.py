"""A withdrawal travels between run folders, wherever they can be found."""

import shutil

import pytest

import sponge
from coordinator import withdrawal
from coordinator.links import LINKS_FILE, link_both_ways
from coordinator.registry.steering import steer
from coordinator.run_folder import RunFolder
from protocol.checkpoints.manifest import Inheritance
from protocol.rpc.sponge_v1_pb2 import Steering
from tests.support.forgery import public_copy
from tests.support.pushes import BlankRun

FIRST, SECOND, THIRD = "x/first", "y/second", "z/third"


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """Three runs in three places, each grown from the one before."""
    root = tmp_path_factory.mktemp("three-runs")
    runs = [BlankRun(root / FIRST, "ab", name="first").finish()]
    for seed, place in enumerate((SECOND, THIRD), 1):
        keys = {
            "name": place[2:],
            "seed": seed,
            "inherits": Inheritance.of(runs[-1].history.latest),
        }
        run = BlankRun(root / place, "c", **keys).finish()
        link_both_ways(run.path, [earlier.path for earlier in reversed(runs)])
        runs.append(run)
    return root


@pytest.fixture
def root(template, tmp_path, monkeypatch):
    """A copy of the three runs. Their reports take seconds to draw, and are tested elsewhere."""
    monkeypatch.setattr(withdrawal, "write_report", lambda *_: None)
    return shutil.copytree(template, tmp_path / "copy")


def withdraw_unheard(path):
    """Withdraw `b` as if no later run could be reached just then."""
    steer(RunFolder(path).registry, "operator", Steering(action="withdraw", clinic="b"))


def state(path):
    return sponge.Operator(path).status()[0].state


def unlink_all(root):
    for links in root.rglob(LINKS_FILE):
        links.unlink()


def test_withdraw_lists_and_stops_the_later_runs_of_its_own_copy(template, root):
    losses = sponge.Operator(root / FIRST).preview_withdrawal(None, "b").losses
    assert [(loss.folder, loss.checkpoints, loss.stops) for loss in losses] == [
        (None, ("a/b",), False),
        (root / SECOND, ("genesis", "c"), True),
        (root / THIRD, ("genesis", "c"), True),
    ]
    withdraw_unheard(root / FIRST)
    withdrawal.stop_later_runs(RunFolder(root / FIRST))
    shutil.rmtree(root / FIRST)
    assert [state(root / place) for place in (SECOND, THIRD)] == ["stopped", "stopped"]
    assert [state(template / place) for place in (SECOND, THIRD)] == ["finished", "finished"]
    assert "are withdrawn" in sponge.audit_bundle(root / THIRD, root / "third.zip").warnings[0]


def test_a_later_run_finds_a_withdrawal_by_itself_past_a_run_that_is_gone(cli, root):
    withdraw_unheard(root / FIRST)
    assert {c.status for c in sponge.lineage(root / THIRD, "c")[2:]} == {"withdrawn"}
    shutil.rmtree(root / "y")
    shared = public_copy(root / THIRD, root / "z/without-keys")
    cli("export", shared, "latest", "--out", root / "model").refused("'first'", "clinic 'b'")


def test_a_copy_that_cannot_record_the_stop_still_refuses(cli, root):
    withdraw_unheard(root / FIRST)
    shutil.rmtree(root / SECOND / "keys")
    assert "clinic 'b'" in sponge.audit_verify(root / SECOND).warnings[0]
    cli("export", root / SECOND, "c", "--out", root / "model").refused("clinic 'b'")


def test_runs_with_no_links_are_found_if_they_lie_side_by_side(root):
    unlink_all(root)
    moved = shutil.move(root / FIRST, root / "y/renamed")
    assert sponge.Operator(moved).preview_withdrawal(None, "b").losses[1].study == "second"
    withdraw_unheard(moved)
    assert state(root / SECOND) == "stopped"


def test_a_run_that_cannot_be_found_is_reported_until_it_is_named(cli, root):
    unlink_all(root)
    withdraw_unheard(root / FIRST)
    for command in (("lineage",), ("study", "status"), ("audit", "verify")):
        answer = cli(*command, root / SECOND)
        assert (answer.status, "could not be checked" in answer.err) == (0, True)

    sponge.audit_bundle(root / FIRST, bundle := root / "first.zip")
    assert "clinic 'b'" in cli("audit", "verify", root / SECOND, "--earlier", bundle).err
    (root / SECOND / LINKS_FILE).write_text(f"\ufeff {root / FIRST} \r\n\r\n", "utf-8")
    assert state(root / SECOND) == "stopped"


@pytest.mark.parametrize(
    ("name", "content"), [("registry/registry.db", "junk" * 99), ("coordinator.yaml", "port: [")]
)
def test_an_earlier_run_that_cannot_be_read_counts_as_not_checked(cli, root, name, content):
    (root / FIRST / name).write_text(content)
    (root / SECOND / LINKS_FILE).write_text(f"../../{FIRST}")
    for command in (("lineage",), ("audit", "verify")):
        answer = cli(*command, root / SECOND)
        assert (answer.status, "could not be checked" in answer.err) == (0, True)


def test_a_withdrawal_in_a_copy_names_the_later_runs_of_the_original_and_leaves_them(root):
    copy = shutil.copytree(root / FIRST, root / "x/a-copy")
    planned = sponge.Operator(copy).preview_withdrawal(None, "b")
    assert [loss.study for loss in planned.losses] == ["first"]
    assert f"{root / SECOND} is not stopped" in planned.warnings[0]
    assert f"in {root / FIRST}. Withdraw the clinic there too" in planned.warnings[0]
    withdraw_unheard(copy)
    withdrawal.stop_later_runs(RunFolder(copy))
    assert [state(root / place) for place in (FIRST, SECOND, THIRD)] == ["finished"] * 3


def test_a_run_that_is_linked_to_two_copies_follows_both(root):
    unlink_all(root)
    link_both_ways(root / SECOND, [shutil.copytree(root / FIRST, root / "x/backup"), root / FIRST])
    withdraw_unheard(root / FIRST)
    assert state(root / SECOND) == "stopped"


def test_a_linked_run_whose_database_is_not_opened_is_named(root):
    (root / SECOND / "coordinator.yaml").write_text("database: postgresql://127.0.0.1/sponge")
    warnings = sponge.Operator(root / FIRST).preview_withdrawal(None, "b").warnings
    assert any(f"`sponge study status {root / SECOND}`" in warning for warning in warnings)
