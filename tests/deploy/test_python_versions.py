"""Every place that names the supported Python versions names those of `pyproject.toml`."""

import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PLACES = [
    "README.md",
    "Makefile",
    "constraints.txt",
    "docs/tutorial.md",
    "docs/reference/deployment.md",
]


@pytest.mark.parametrize("name", PLACES)
def test_the_range_is_the_packages(name):
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"]
    first, beyond = map(int, re.fullmatch(r">=3\.(\d+),<3\.(\d+)", required).groups())
    text = (ROOT / name).read_text("utf-8")
    assert set(re.findall(r"3\.\d+ (?:to 3\.\d+|or later)", text)) == {
        f"3.{first} to 3.{beyond - 1}"
    }
