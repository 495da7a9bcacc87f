"""Measurements of quality, speed and memory. `docs/benchmarks.md` has their figures."""
