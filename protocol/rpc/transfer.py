"""Forwards to `protocol.rpc.client` until its importers are changed."""

from protocol.checkpoints.store import read_chunks
from protocol.rpc.client import pull, pull_chain, push

__all__ = ["pull", "pull_chain", "push", "read_chunks"]
