"""What crosses a clinic's wall: studies, jobs, manifests, results and their digests."""

import os

# Flower reads these once, when it is first imported.
os.environ.update(FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1")
