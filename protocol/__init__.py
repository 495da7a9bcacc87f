"""What clinics and the coordinator exchange: studies, jobs, checkpoints, results, signatures."""

import os

# Flower reads these once, when it is first imported.
os.environ.update(FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1")
