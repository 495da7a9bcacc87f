"""Forwards to `protocol.checkpoints.manifest` until its importers are changed."""

from protocol.checkpoints.manifest import (
    AVERAGE_HEAD,
    average_fault,
    average_of,
    child_fault,
    with_model_labels,
)

__all__ = ["AVERAGE_HEAD", "average_fault", "average_of", "child_fault", "with_model_labels"]
