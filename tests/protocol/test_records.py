import hashlib
import json

import pytest

from protocol.checkpoints.manifest import Manifest, rounded_count
from protocol.checkpoints.store import FileStore
from protocol.errors import RefusedError
from protocol.records import canonical_json
from protocol.study.job import job_seed


def test_canonical_json_is_fixed_for_ever():
    assert canonical_json({"b": [1, 0.5], "a": "ñ"}) == '{"a":"ñ","b":[1,0.5]}'.encode()


def test_a_seed_follows_the_study_the_weights_and_the_clinic():
    seeds = [
        job_seed(0, "w", "a"),
        job_seed(1, "w", "a"),
        job_seed(0, "v", "a"),
        job_seed(0, "w", "b"),
    ]
    assert len(set(seeds)) == 4
    assert seeds[0] == int(hashlib.sha256(b'[0,"w","a"]').hexdigest()[:12], 16)


def test_weights_follow_the_tensors_alone(finished):
    manifest = finished.history.latest
    renamed = manifest.model_copy(update={"software": {}, "clinic": "other"})
    assert (renamed.weights, renamed.id != manifest.id) == (manifest.weights, True)
    assert manifest.model_copy(update={"heads": manifest.heads[1:]}).weights != manifest.weights


def test_a_newer_manifest_asks_for_an_upgrade(finished):
    stored = json.loads(finished.history.latest.canonical()) | {"format_version": 99}
    with pytest.raises(RefusedError, match="newer Sponge"):
        Manifest.parse(json.dumps(stored), "manifest.json")


def test_counts_leave_rounded():
    assert [rounded_count(count) for count in (1, 14, 15, 656)] == [10, 10, 20, 660]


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
