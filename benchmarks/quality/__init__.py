"""The quality tables: `python -m benchmarks.quality DATA/benchmark --out runs/quality`."""
