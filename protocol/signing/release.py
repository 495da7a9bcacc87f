"""Forwards to `protocol.signing.signatures` until its importers are changed."""

from protocol.jobs.results import trained_checkpoint
from protocol.signing.signatures import Approval, Approver, Release

__all__ = ["Approval", "Approver", "Release", "trained_checkpoint"]
