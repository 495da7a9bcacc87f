"""Reading the folder of a diagnosis or term model, whose `model.json` has each file's digest."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from sponge_core.errors import InputError

DESCRIPTION = "model.json"

Kind = Literal["diagnoses", "terms"]
Described = TypeVar("Described")

_NAMES = {"diagnoses": "model", "terms": "term model"}
_COMMANDS = {
    "diagnoses": "sponge export RUN latest --out MODEL",
    "terms": "sponge terms train --out MODEL",
}
_REPAIRS = {"diagnoses": "Export the model again", "terms": "Copy or train it again"}


def file_digests(files: Mapping[str, bytes]) -> dict[str, str]:
    """Return the SHA-256 of each file's content, by name."""
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def read_checked(folder: Path, name: str, digests: Mapping[str, str], kind: Kind) -> bytes:
    """Return the content of a file in a model's folder, which must match its digest."""
    content = (folder / name).read_bytes() if (folder / name).is_file() else b""
    if hashlib.sha256(content).hexdigest() != digests.get(name):
        raise InputError(f"{folder / name} is missing or damaged. {_REPAIRS[kind]}.")
    return content


def read_description(
    folder: Path, kind: Kind, newest: int, parse: Callable[[dict[str, Any]], Described]
) -> Described:
    """Read a folder's `model.json` with `parse`, if its format version is at most `newest`."""
    path = folder / DESCRIPTION
    fix = f"Make one with `{_COMMANDS[kind]}`."
    if not path.is_file():
        raise InputError(f"{folder} is not a {_NAMES[kind]}: it has no {DESCRIPTION}. {fix}")
    try:
        stored = json.loads(path.read_bytes())
        other = stored.get("kind", "diagnoses")
        if other != kind and other in _NAMES:
            raise InputError(f"{folder} is a model of {other}, and this needs one of {kind}. {fix}")
        if stored["format_version"] <= newest:
            return parse(stored)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged. {_REPAIRS[kind]}.") from None
    raise InputError(f"{path} was written by a newer Sponge. Upgrade Sponge to read it.")
