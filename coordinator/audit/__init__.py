"""Verifies checkpoints without trusting the coordinator. Start with `ledger_verifier.py`."""
