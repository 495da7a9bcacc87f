"""Tests that `sponge` and `deploy` give the same public names, and import them only when used."""

import ast
import pkgutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import deploy
import sponge
from deploy import api


def imports_for_type_checkers():
    nodes = ast.walk(ast.parse(Path(api.__file__).read_text("utf-8")))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    return {alias.asname: node.module for node in imports for alias in node.names if alias.asname}


def test_both_packages_and_type_checkers_see_the_same_objects():
    modules = imports_for_type_checkers()
    assert {"simulate", "Operator", "BAD_INPUT"} <= modules.keys()
    assert dir(sponge) == dir(deploy) == sponge.__all__ == deploy.__all__ == sorted(modules)
    for name, module in modules.items():
        assert (
            getattr(sponge, name) is getattr(deploy, name) is getattr(import_module(module), name)
        )


@pytest.mark.parametrize("package", [sponge, deploy, api])
def test_no_submodule_can_hide_a_public_name(package):
    """Importing a submodule sets an attribute of its name on the package."""
    submodules = {module.name for module in pkgutil.iter_modules(package.__path__)}
    assert submodules
    assert submodules.isdisjoint(sponge.__all__)


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'simulat'"):
        sponge.simulat  # noqa: B018


def test_a_module_is_imported_only_when_one_of_its_names_is_used():
    program = """
import sys, deploy, sponge
dir(sponge)
assert not {"sponge_core", "protocol", "clinic_node", "coordinator"} & sys.modules.keys()
sponge.BAD_INPUT
assert "protocol.errors" in sys.modules and "coordinator" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
