"""Opens `release-ba9e523.zip`, which holds what commit ba9e523 wrote. Never change the archive.

It was made by calling that commit's `deploy` package on synthetic notes, with the backbone of
`tests/support/backbone.py`. Its keys guard nothing.

- `run` is `simulate` of `study/study.yaml`, and `model` is its latest checkpoint.
- `terms` is `train_terms` of `tables`.
- `pilot` is a coordinator that was stopped in the middle of `study/pilot.yaml`. Its node `south`
  has trained, and two checkpoints of its node `north` await approval. Its `certificate_life` is
  10000d, so the nodes' certificates are good until 2054.
- `expected.json` is what that commit answered when it opened all these.

Before packing, absolute paths in settings were made relative, and caches, logs and locks were
left out. MLflow's stores hold the absolute path at which they were made, and follow a move.
"""

import json
import zipfile
from pathlib import Path

from tests.stored.user import edit, free_port

HERE = Path(__file__).parent
BACKBONE, PILOT = "tiny-ba9e523", "stopped pilot"


def unpack(folder):
    """Extract the archive, move its pilot to a free port, and return the release's answers."""
    with zipfile.ZipFile(HERE / "release-ba9e523.zip") as archive:
        archive.extractall(folder)
    address = f"127.0.0.1:{free_port()}"
    edit(folder / "pilot/coordinator.yaml", address=address)
    for identity in (folder / node / "identity.json" for node in ("north", "south")):
        identity.write_text(json.dumps(json.loads(identity.read_text()) | {"address": address}))
    return json.loads((folder / "expected.json").read_text("utf-8"))
