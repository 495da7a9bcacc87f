"""Runs the `sponge` command as `python -m sponge`."""

from deploy.cli.main import main

main()
