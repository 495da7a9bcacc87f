"""Runs the `sponge` command as `python -m deploy`."""

from deploy.cli.main import main

main()
