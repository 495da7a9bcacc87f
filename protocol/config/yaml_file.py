"""Reads and writes YAML files of settings, with line numbers in the error messages."""

import os
from pathlib import Path

import yaml
from pydantic import BaseModel, ValidationError

from protocol.config.validation import Location, Model, describe_validation_error
from protocol.errors import RefusedError
from protocol.files import write_atomically

_MOST_VALUES = 100_000
_NULL = "tag:yaml.org,2002:null"


class YamlFile:
    """A parsed YAML file that remembers the line of each key.

    Every value is read as text and typed by a pydantic model, so a clinic called `no` stays `no`.
    A key with no value is left out, and so takes its default.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Location, int] = {}
        self._value_count = 0
        try:
            root = yaml.compose(path.read_bytes(), Loader=yaml.SafeLoader)
            if not isinstance(root, yaml.MappingNode):
                raise RefusedError(f"{path}: expected keys with values, such as `name: my-study`.")
            self.content = self._mapping(root, ())
        except FileNotFoundError:
            raise RefusedError(f"{path}: there is no such file. Check the path.") from None
        except OSError as error:
            raise RefusedError(f"{path}: {error.strerror}. Name a file that can be read.") from None
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            raise RefusedError(
                f"{path}, line {mark.line + 1 if mark else 1}: not valid YAML ({error.problem}). "
                "Indent with spaces, close each bracket, and quote a value that holds a colon."
            ) from None
        except yaml.YAMLError:
            raise RefusedError(f"{path}: the text is not UTF-8. Save the file as UTF-8.") from None
        except RecursionError:
            raise RefusedError(f"{path}: the keys are nested too deep. Flatten them.") from None

    def place(self, location: Location) -> str:
        """Name the file, and the line of `location` or of the nearest key above it."""
        while location and location not in self._lines:
            location = location[:-1]
        return f"{self.path}, line {self._lines[location]}" if location else str(self.path)

    def read(self, model: type[Model], key: str | None = None) -> Model:
        """Validate the whole file, or the part under `key`, as a `model`."""
        try:
            return model.model_validate(self.content.get(key, {}) if key else self.content)
        except ValidationError as error:
            under = (key,) if key else ()
            raise RefusedError(describe_validation_error(error, model, self.place, under)) from None

    def _value(self, node: yaml.Node, location: Location) -> object:
        self._value_count += 1
        if self._value_count > _MOST_VALUES:
            raise RefusedError(f"{self.path}: over {_MOST_VALUES:,} values. Use fewer aliases.")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, location)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*location, index)) for index, item in enumerate(node.value)]
        return node.value

    def _mapping(self, node: yaml.MappingNode, location: Location) -> dict[str, object]:
        values = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise RefusedError(f"{self.path}, line {line}: a key must be a plain name.")
            here = (*location, key.value)
            if here in self._lines:
                raise RefusedError(
                    f"{self.path}, line {line}: '{key.value}' is already given on line "
                    f"{self._lines[here]}. Keep one of them."
                )
            self._lines[here] = line
            if value.tag != _NULL:
                values[key.value] = self._value(value, here)
            elif location == ("clinics",):
                values[key.value] = {}  # A clinic with no settings is still a clinic.
        return values


def resolve_path(settings: Path, name: str) -> Path:
    """Resolve a path, even a Windows one, against the settings file that gives it."""
    path = settings.parent / Path(os.path.expanduser(name))  # noqa: PTH111 (`~x` must not raise)
    with_slashes = settings.parent / name.replace("\\", "/")
    return with_slashes if not path.exists() and with_slashes.exists() else path


def write_settings(path: Path, settings: BaseModel) -> None:
    """Write all settings, defaults included, to a private file: one of them may be a password."""
    content = yaml.safe_dump(settings.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
    write_atomically(path, content.encode(), private=True)
