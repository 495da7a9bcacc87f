"""`python -m deploy` is the `sponge` command."""

from deploy.cli.main import main

main()
