"""Reads the public surface as a user sees it. `surface-ba9e523.json` is that of the release."""

import inspect
import json
import re

from google.protobuf import descriptor_pool

from tests.stored.release import HERE

SERVICE = "sponge.v1.Coordinator"


def stored():
    """Return the public surface of the release."""
    return json.loads((HERE / "surface-ba9e523.json").read_text("utf-8"))


def commands(help_of, *words):
    """Return the arguments and flags of each command under `words`, from `--help`."""
    page = help_of(*words)
    usage = " ".join(page.split("\n\n")[0].split()).partition("[OPTIONS]")[2].split()
    options, _, listed = page.partition("\nOptions:\n")[2].partition("\nCommands:\n")
    flags = {}
    for entry in re.split(r"\n(?= {2,3}[-/])", options):
        names = re.split(r"\s{2,}", entry.strip())[0]
        for flag in re.findall(r"(?:^|[ /])(--?[a-z][\w-]*)", names):
            flags[flag] = {"value": not names.split()[-1].startswith("-")}
            flags[flag]["required"] = "required]" in entry
    subcommands = re.findall(r"^  (\S+)", listed, flags=re.MULTILINE)
    described = {" ".join(words): {"group": bool(subcommands), "arguments": usage, "flags": flags}}
    for name in subcommands:
        described |= commands(help_of, *words, name)
    return described


def parameters(function):
    """Return the kind and the default of each parameter of `function`."""

    def default(value):
        if value is inspect.Parameter.empty:
            return "required"
        return "a function" if callable(value) else repr(value)

    return {
        parameter.name: {"kind": parameter.kind.name, "default": default(parameter.default)}
        for parameter in inspect.signature(function).parameters.values()
    }


def wire():
    """Return the calls and messages that this process has loaded for the coordinator's service."""
    service = descriptor_pool.Default().FindServiceByName(SERVICE)
    described, messages = {}, []
    for call in service.methods:
        kinds = [call.input_type, call.output_type]
        streams = [call.client_streaming, call.server_streaming]
        described[f"rpc {call.name}"] = [*(kind.full_name for kind in kinds), *streams]
        messages += kinds
    while messages:
        message = messages.pop()
        for field in message.fields:
            inner = field.message_type
            about = [field.number, inner.full_name if inner else field.type, field.is_repeated]
            if inner and f"{message.full_name}.{field.name}" not in described:
                messages.append(inner)
            described[f"{message.full_name}.{field.name}"] = about
    return described
