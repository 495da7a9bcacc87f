"""Stores checkpoints under their digests, and every event in a signed ledger. See `registry.py`."""
