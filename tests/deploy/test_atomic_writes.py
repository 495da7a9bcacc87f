"""`protocol` and `sponge_core` may not import each other, so their twins are tested together."""

import errno
import os
import resource
import stat

import pytest

import protocol.errors
import protocol.jobs.status
import sponge_core.errors
import sponge_core.progress
from protocol.files import write_atomically
from sponge_core.files import atomic_write, atomic_write_folder, write_folder


def write_through_stream(path, content, private=False):
    with atomic_write(path, private) as stream:
        stream.write(content)


@pytest.fixture(params=[write_atomically, write_through_stream], ids=["protocol", "sponge_core"])
def write(request):
    return request.param


@pytest.fixture
def synced(monkeypatch):
    """The inode of each file and folder that is synced, in order."""
    inodes, fsync = [], os.fsync

    def record(descriptor):
        inodes.append(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", record)
    return inodes


def test_a_file_is_created_with_its_folder_and_then_replaced(write, tmp_path):
    path = tmp_path / "new" / "file"
    for content in (b"the first", b"next"):
        write(path, content)
        assert {file: file.read_bytes() for file in path.parent.iterdir()} == {path: content}


@pytest.mark.parametrize(("private", "mode"), [(True, 0o600), (False, 0o644)])
def test_only_its_owner_can_read_a_private_file(write, tmp_path, request, private, mode):
    umask = os.umask(0o022)
    request.addfinalizer(lambda: os.umask(umask))
    write(tmp_path / "file", b"key", private)
    assert stat.S_IMODE((tmp_path / "file").stat().st_mode) == mode


def test_the_file_is_synced_and_then_its_folder(write, tmp_path, synced):
    write(tmp_path / "file", b"content")
    assert synced == [(tmp_path / "file").stat().st_ino, tmp_path.stat().st_ino]


def test_a_cache_can_skip_the_sync_of_its_folder(tmp_path, synced):
    with atomic_write(tmp_path / "file", sync_folder=False) as stream:
        stream.write(b"content")
    assert synced == [(tmp_path / "file").stat().st_ino]


def test_a_failed_write_names_the_path_and_leaves_only_the_earlier_file(write, tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"earlier")
    too_long = bytes(2**24 + 1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**24, limits[1]))
    try:
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)) as failure:
            write(path, too_long)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert failure.value.filename == str(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]


def test_a_failed_rename_names_the_path_and_not_the_temporary_file(write, tmp_path):
    (path := tmp_path / "folder").mkdir()
    with pytest.raises(IsADirectoryError) as failure:
        write(path, b"content")
    assert (failure.value.filename, list(tmp_path.iterdir())) == (str(path), [path])


def test_a_folder_is_synced_and_then_replaced_in_place(tmp_path, synced):
    folder = tmp_path / "folder"
    write_folder(folder, {"kept": b"1", "stale": b"2"})
    assert set(synced) == {path.stat().st_ino for path in (tmp_path, folder, *folder.iterdir())}
    inode = folder.stat().st_ino
    with atomic_write_folder(folder) as temporary:
        (temporary / "kept").write_bytes(b"3")
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {"kept": b"3"}
    assert (folder.stat().st_ino, list(tmp_path.iterdir())) == (inode, [folder])


@pytest.mark.parametrize("errors", [protocol.errors, sponge_core.errors], ids=lambda m: m.__name__)
def test_only_a_near_choice_is_suggested(errors):
    assert errors.suggestion("nort", ["south", "north"]).strip() == "Did you mean 'north'?"
    assert "Did you mean" not in errors.suggestion("xyz", ["south", "north"])


def test_one_progress_callback_serves_both_packages():
    assert protocol.jobs.status.Progress == sponge_core.progress.Progress
