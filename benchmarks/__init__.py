"""Measurements of quality, speed and memory. `docs/reference/benchmarks.md` has their figures."""
