"""The learning behind Sponge. It knows of notes and heads, but of no clinic, job or network."""

import os

# The hub client reads this once, when it is first imported.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
