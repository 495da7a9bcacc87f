"""Backing up a serving coordinator, and restoring it on SQLite and PostgreSQL."""

import stat
import threading
import zipfile

import pytest

import sponge
from coordinator.run_folder import RunFolder
from tests.support.live import do_all_jobs, do_next_job
from tests.support.postgres import PASSWORD


@pytest.mark.parametrize(("source", "target"), [(False, False), (True, False), (False, True)])
def test_a_backup_made_while_serving_restores_and_members_carry_on(
    request, start, tmp_path, source, target
):
    def database(wanted):
        return request.getfixturevalue("postgres")() if wanted else None

    live = start(database=database(source))
    live.submit(["a", "b"], schedule={"kind": "ring", "order": ["a", "b"], "laps": 4})
    a, b = map(live.caller, "ab")
    do_next_job(a)
    working = threading.Thread(target=do_all_jobs, args=(a, b))
    working.start()
    live.coordinator.backup(tmp_path / "backup.zip")
    working.join()
    whole = live.run.history()
    assert stat.S_IMODE((tmp_path / "backup.zip").stat().st_mode) == 0o600

    sponge.Coordinator.restore(tmp_path / "backup.zip", tmp_path / "new", database=database(target))
    restored = RunFolder(tmp_path / "new")
    assert (restored.path / "registry/registry.db").exists() != target
    assert stat.S_IMODE((restored.keys / "authority.pem").stat().st_mode) == 0o600
    assert restored.history().jobs == whole.jobs[: len(restored.history().jobs)] != ()
    live.serve(restored.path)
    for caller in (a, b):
        caller.client.close()
    do_all_jobs(a, b)
    assert restored.history().checkpoints == whole.checkpoints


def test_a_restore_that_cannot_be_whole_makes_nothing(cli, live, tmp_path):
    live.submit(["a"])
    good, bad, new = tmp_path / "good.zip", tmp_path / "bad.zip", tmp_path / "new"
    assert cli("coordinator", "backup", live.path, "--out", good).status == 0
    cli("coordinator", "backup", live.path, "--out", live.path / "run.json").refused(
        "not an earlier backup"
    )
    cli("coordinator", "restore", good, "--out", live.path).refused("holds other files")
    bad.write_bytes(good.read_bytes()[:-40])
    cli("coordinator", "restore", bad, "--out", new).refused("damaged")
    for rename, cause in (
        ("../outside", "not a backup"),
        (f"registry/files/{'0' * 64}", "missing"),
    ):
        with zipfile.ZipFile(good) as source, zipfile.ZipFile(bad, "w") as copy:
            for name in source.namelist():
                copy.writestr(rename if name == source.namelist()[-1] else name, source.read(name))
        cli("coordinator", "restore", bad, "--out", new).refused(cause)
    assert {path.name for path in tmp_path.iterdir()} == {"run", "good.zip", "bad.zip"}


def test_a_backup_or_a_token_replaces_only_an_earlier_one(cli, live, tmp_path):
    backup, token, book = (tmp_path / name for name in ("backup.zip", "token", "book.xlsx"))
    sponge.Coordinator.init(tmp_path / "other").backup(tmp_path / "other.zip")
    with zipfile.ZipFile(book, "w") as packed:
        packed.writestr("xl/workbook.xml", "")
    token.touch()
    for name in "ab":
        assert cli("coordinator", "backup", live.path, "--out", backup).status == 0
        assert cli("coordinator", "invite", live.path, name, "--out", token).status == 0
    kept = {path: path.read_bytes() for path in (backup, token, book, tmp_path / "other.zip")}
    for path in (token, book, tmp_path / "other.zip", tmp_path):
        cli("coordinator", "backup", live.path, "--out", path).refused("not an earlier backup")
    for path in (backup, book, live.run.keys / "authority.pem", tmp_path):
        cli("coordinator", "invite", live.path, "c", "--out", path).refused("not an earlier token")
    assert {path: path.read_bytes() for path in kept} == kept
    assert [member.name for member in live.coordinator.members()] == ["a", "b"]


def test_a_database_in_use_or_unreachable_is_refused_without_its_password(
    cli, start, postgres, tmp_path
):
    url = postgres()
    start(database=url).submit(["a"])
    init = ("coordinator", "init", tmp_path / "second", "--database")
    answers = [cli(*init, address) for address in (url, f"{url}x", f"mysql{url[10:]}")]
    answers[0].refused("in use")
    answers[1].refused("does not exist", status=1)
    answers[2].refused("postgresql://")
    assert PASSWORD not in str(answers)
    assert not (tmp_path / "second").exists()


@pytest.mark.parametrize("command", [("backup",), ("invite", "north")])
def test_out_follows_a_link_and_refuses_one_that_leads_nowhere(cli, live, tmp_path, command):
    def write_to(out):
        return cli("coordinator", command[0], live.path, *command[1:], "--out", out)

    (link := tmp_path / "link").symlink_to(target := tmp_path / "target")
    write_to(link).refused(target, "does not exist")
    target.touch()
    write_to(target / "inside").refused(target, "not a folder")
    assert write_to(link).status == 0
    assert link.is_symlink()
    assert target.stat().st_size


def test_a_dash_for_out_prints_the_token(cli, live, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("coordinator", "invite", live.path, "north", "--out", "-").out.startswith("sponge1.")
    assert not (tmp_path / "-").exists()
