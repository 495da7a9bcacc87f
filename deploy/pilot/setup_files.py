"""Settings and tokens, as they are given on a command line."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from protocol.errors import RefusedError
from protocol.store import write_whole
from protocol.validation import explain

Settings = TypeVar("Settings", bound=BaseModel)


def checked(kind: type[Settings], given: Mapping[str, object]) -> Settings:
    """Settings that are None take their defaults."""
    try:
        return kind.model_validate(
            {key: value for key, value in given.items() if value is not None}
        )
    except ValidationError as error:
        raise RefusedError(explain(error, kind, lambda _: "A setting is wrong")) from None


def write_settings(path: Path, settings: BaseModel) -> None:
    """With every default, so that the file shows what can be set. It may hold a password."""
    content = yaml.safe_dump(settings.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
    write_whole(path, content.encode(), private=True)


def token_from(given: str) -> str:
    """`given` is the token, the name of a file that holds it, or `-` for standard input."""
    if given == "-":
        return sys.stdin.read()
    with suppress(OSError, ValueError):
        content = Path(given).read_bytes()
        return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8")
    return given
