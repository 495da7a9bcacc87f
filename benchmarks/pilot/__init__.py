"""Benchmarks of a pilot, with real processes and mutual TLS on loopback."""
