"""MLflow as a mirror of the ledger. Nothing is ever read back from it, and it can be rebuilt."""
