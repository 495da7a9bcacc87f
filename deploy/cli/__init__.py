"""The `sponge` command. Each subcommand parses its arguments, calls the Python API and prints."""
