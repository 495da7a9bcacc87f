"""Checkpoints in a content-addressed store, with their tables and ledger in SQL."""
