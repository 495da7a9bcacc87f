"""The file store notices damage, and never turns a peer's text into a path."""

import hashlib

import pytest

from protocol.checkpoints.store import FileStore
from protocol.errors import RefusedError


def test_the_store_finds_damage_and_mends_it(tmp_path):
    store = FileStore(tmp_path)
    digest = store.put(b"weights")
    assert digest == hashlib.sha256(b"weights").hexdigest()
    store.path(digest).write_bytes(b"Weights")
    with pytest.raises(RefusedError, match="damaged"):
        store.get(digest)
    assert store.get(store.put(b"weights")) == b"weights"


def test_no_name_from_a_peer_becomes_a_path(tmp_path):
    with pytest.raises(RefusedError, match="not a SHA-256"):
        FileStore(tmp_path).get("../secret")


def test_adopting_a_file_twice_leaves_only_the_file(tmp_path):
    upload = FileStore(tmp_path / "upload")
    store, path = FileStore(tmp_path / "store"), upload.path(upload.put(b"weights"))
    for _ in range(2):
        store.adopt(path)
    assert [file.name for file in store.folder.iterdir()] == [path.name]
    assert store.get(path.name) == b"weights"
