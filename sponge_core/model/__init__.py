"""The SPONGE model, its settings and its files. Start with `Sponge.forward` in `sponge.py`."""
