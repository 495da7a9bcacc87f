"""Copies the ledger into MLflow. The copy is never trusted, and can be rebuilt."""
