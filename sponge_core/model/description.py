"""A model's folder: files, and a `model.json` that names each by its digest."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from sponge_core.errors import InputError

DESCRIPTION = "model.json"

Kind = Literal["diagnoses", "terms"]
Described = TypeVar("Described")


class _About(NamedTuple):
    name: str
    made_by: str
    again: str


_KINDS: dict[Kind, _About] = {
    "diagnoses": _About("model", "sponge export RUN latest --out MODEL", "Export the model again"),
    "terms": _About("term model", "sponge terms train --out MODEL", "Copy or train it again"),
}


def file_digests(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def read_checked(folder: Path, name: str, digests: Mapping[str, str], kind: Kind) -> bytes:
    content = (folder / name).read_bytes() if (folder / name).is_file() else b""
    if hashlib.sha256(content).hexdigest() != digests.get(name):
        raise InputError(f"{folder / name} is missing or damaged. {_KINDS[kind].again}.")
    return content


def read_description(
    folder: Path, kind: Kind, newest: int, parse: Callable[[dict[str, Any]], Described]
) -> Described:
    """`newest` is the last version of the format that this Sponge reads."""
    path, about = folder / DESCRIPTION, _KINDS[kind]
    fix = f"Make one with `{about.made_by}`."
    if not path.is_file():
        raise InputError(f"{folder} is not a {about.name}: it has no {DESCRIPTION}. {fix}")
    try:
        stored = json.loads(path.read_bytes())
        if (found := stored.get("kind", "diagnoses")) != kind and found in _KINDS:
            raise InputError(f"{folder} is a model of {found}, and this needs one of {kind}. {fix}")
        if stored["format_version"] <= newest:
            return parse(stored)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged. {about.again}.") from None
    raise InputError(f"{path} was written by a newer Sponge. Upgrade Sponge to read it.")
