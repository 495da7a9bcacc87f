"""A study of the one clinic `south`, a way to edit its node's settings, and a node with results."""

import pytest
import yaml

import sponge
from tests.support.copied_node import CopiedNode
from tests.support.studies import write_study


@pytest.fixture
def solo(tmp_path, backbone):
    return write_study(tmp_path / "study", backbone, notes=90, clinics={"south": {}}, compare=[])


@pytest.fixture
def change(live):
    """Return a function that edits the `node.yaml` of `south`, and opens the node again."""

    def edit(**settings):
        file = live.folder / "south/node.yaml"
        file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | settings))
        return sponge.ClinicNode(file.parent)

    return edit


@pytest.fixture
def south(tmp_path, finished):
    """A copy of the node `south` of the finished study, as a hospital's node with its own notes."""
    return CopiedNode(finished, "south", tmp_path)
