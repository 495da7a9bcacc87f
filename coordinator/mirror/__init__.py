"""MLflow as a mirror of the ledger. Nothing in it is trusted, and it can be rebuilt."""
