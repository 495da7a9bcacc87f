"""What identifies a backbone: the digests of all the files that decide an encoding."""

import hashlib
from collections.abc import Iterable, Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from sponge_core.errors import InputError

FAST_TOKENIZER = "tokenizer.json"
VOCABULARIES = ("vocab.*", "merges.txt", "*.model")
"""The files from which a tokenizer is built if there is no `FAST_TOKENIZER`."""


class Pin(NamedTuple):
    """A backbone's digests, and its commit at the model hub if it came from there."""

    weights: str
    files: Mapping[str, str]
    """The digest of each configuration and tokenizer file. Models of early formats have none."""
    revision: str | None = None

    def require_match(self, actual: "Pin", name: str, owner: str) -> None:
        """Refuse the backbone `name`, whose pin is `actual`, if it is not the one `owner` needs."""
        if fault := self._fault(actual):
            commit = f" (revision {self.revision} at the model hub)" if self.revision else ""
            raise InputError(
                f"The backbone {name} is not the one that {owner} needs: {fault}. Use a whole, "
                f"unchanged copy of that one{commit}."
            )

    def _fault(self, actual: "Pin") -> str | None:
        if actual.weights != self.weights:
            return f"it has the weights {actual.weights[:12]}, not {self.weights[:12]}"
        for name in sorted({*self.files, *actual.files}) if self.files else ():
            if name in self.files and name in actual.files:
                if self.files[name] != actual.files[name]:
                    return f"its {name} differs"
            elif FAST_TOKENIZER not in self.files or not _is_vocabulary(name):
                return f"it lacks {name}" if name in self.files else f"it has an extra {name}"
        return None


def text_digests(paths: Iterable[Path]) -> dict[str, str]:
    """Return each file's SHA-256 by name. Line ends do not count, as Git may convert them."""
    contents = {path.name: path.read_bytes().replace(b"\r\n", b"\n") for path in paths}
    return {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}


def _is_vocabulary(name: str) -> bool:
    return any(fnmatch(name, pattern) for pattern in VOCABULARIES)
