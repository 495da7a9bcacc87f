"""Tests `--help`, from which the manual's command reference is generated."""

import subprocess
import sys

import pytest
from typer import Context
from typer.main import get_command

from deploy.cli.main import app


def commands(command, *words):
    yield words, command
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from commands(subcommand, *words, name)


COMMANDS = dict(commands(get_command(app)))


def test_every_command_argument_and_option_is_described():
    assert {(), ("simulate",), ("node", "release")} <= COMMANDS.keys()
    for words, command in COMMANDS.items():
        for described in (command, *command.params):
            if not described.hidden:
                assert (described.help or "").strip(), (words, described.name)


def test_arguments_are_listed_once_with_their_help(cli):
    page = cli("predict", "--help").out
    assert page.count("A folder that `sponge export` wrote.") == 1


def test_help_has_no_stray_backslash():
    pages = {words: command.get_help(Context(command)) for words, command in COMMANDS.items()}
    assert " [required]" in pages["simulate",]
    assert " [default: 0]" in " ".join(pages["data", "synth"].split())
    assert [words for words, page in pages.items() if "\\" in page] == []


def test_no_summary_is_cut_off():
    pages = [command.get_help(Context(command)) for command in COMMANDS.values()]
    assert [page for page in pages if "..." in page.partition("Commands:")[2]] == []


@pytest.mark.parametrize("package", ["sponge", "deploy"])
def test_help_loads_no_heavy_library(package):
    command = [sys.executable, "-X", "importtime", "-m", package, "simulate", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "Usage: sponge simulate" in process.stdout
    assert "typer" in loaded
    heavy = {"torch", "numpy", "flwr", "mlflow", "pydantic", "sqlalchemy", "grpc", "rich"}
    assert not loaded & heavy
