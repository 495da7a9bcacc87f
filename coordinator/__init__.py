"""The coordinator, which plans jobs and records their results. It never sees a note."""

import os

# MLflow reads this once, when it is first imported.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
