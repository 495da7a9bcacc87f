"""Fixtures for auditing the shared, finished run."""

import pytest

import sponge
from protocol.signing.certificates import fingerprint
from tests.support.forgery import public_copy


@pytest.fixture(scope="session")
def anchors(finished):
    """The receipts and fingerprints that an auditor has from the clinics themselves."""
    return {
        "receipts": [node.state.folder for node in finished.nodes.values()],
        "ca": fingerprint(finished.registry.authority().certificate),
        "clinics": {
            name: sponge.ClinicNode(node.state.folder).fingerprint
            for name, node in finished.nodes.items()
        },
    }


@pytest.fixture
def copy(finished, tmp_path):
    """A copy of the finished run that a test may change."""
    return public_copy(finished.path, tmp_path / "copy")
