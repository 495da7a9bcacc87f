"""Forwards to `coordinator.server.job_queue` until its importers are changed."""

from coordinator.server.job_queue import Leases

__all__ = ["Leases"]
