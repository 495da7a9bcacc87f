"""The `sponge` command. Each command parses, calls the Python API and prints."""
