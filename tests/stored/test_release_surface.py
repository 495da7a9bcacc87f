"""Every command, flag, parameter, default, call and field of commit ba9e523 is still there."""

import inspect
from operator import attrgetter

import pytest

import deploy
from tests.stored import surface

STORED = surface.stored()


def test_every_command_keeps_its_arguments_and_flags(cli):
    today = surface.commands(lambda *words: cli(*words, "--help").out)
    assert set(STORED["commands"]) <= set(today)
    for name, old in STORED["commands"].items():
        new, count = today[name], len(old["arguments"])
        assert new["arguments"][:count] == old["arguments"], name
        assert all(added.startswith("[") for added in new["arguments"][count:]), name
        for flag, about in old["flags"].items():
            assert new["flags"].get(flag, {}).get("value") == about["value"], (name, flag)
        for flag, about in new["flags"].items():
            assert about["required"] <= old["flags"].get(flag, {}).get("required", False), flag


def test_every_name_is_public():
    assert set(STORED["names"]) <= set(deploy.__all__)
    assert all(getattr(deploy, name) for name in STORED["names"])


@pytest.mark.parametrize("name", STORED["signatures"])
def test_a_call_keeps_its_parameters_and_defaults(name):
    function, old = attrgetter(name)(deploy), STORED["signatures"][name]
    new = surface.parameters(function)
    named = {key: about for key, about in old.items() if about["kind"] != "VAR_KEYWORD"}
    assert {key: new.get(key) for key in named} == named
    placed = [key for key, about in old.items() if about["kind"] == "POSITIONAL_OR_KEYWORD"]
    assert list(new)[: len(placed)] == placed
    # No parameter that was added is required, and `**reading` still takes what it did.
    inspect.signature(function).bind(
        **dict.fromkeys([*named, *(["columns", "encoding"] if named != old else [])])
    )


def test_every_rpc_and_field_keeps_its_number_and_type(release):
    with deploy.Coordinator("pilot").serve():
        today = surface.wire()
    assert {key: today.get(key) for key in STORED["wire"]} == STORED["wire"]
