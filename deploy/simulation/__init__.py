"""Simulates a fleet: runs a study's coordinator and all its clinics on a machine or a cluster."""
