"""Sponge's model, training and data readers. They know nothing of clinics, jobs or networks."""

import os

# The Hugging Face Hub client reads this once, when it is first imported.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
