"""Records have one canonical form, and one of a newer format asks for an upgrade."""

import json

import pytest

from protocol.checkpoints.manifest import Manifest
from protocol.errors import RefusedError
from protocol.records import canonical_json
from tests.support.pilot.blanks import blank_study


def test_canonical_json_is_fixed_for_ever():
    assert canonical_json({"b": [1, 0.5], "a": "ñ"}) == '{"a":"ñ","b":[1,0.5]}'.encode()


def test_a_newer_manifest_asks_for_an_upgrade():
    stored = json.loads(blank_study(["a"])[1].canonical()) | {"format_version": 99}
    with pytest.raises(RefusedError, match="newer Sponge"):
        Manifest.parse(json.dumps(stored), "manifest.json")
