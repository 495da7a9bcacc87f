"""Reads a study file, and prepares the studies that are submitted to a coordinator."""
