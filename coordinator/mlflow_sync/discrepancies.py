"""Where MLflow did not say what the ledger does."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Discrepancy:
    where: str
    """A run, a version, the model or the experiment."""
    what: str
    found: str | None
    """None if it had been deleted."""
    expected: str | None
    """None if it had been added."""

    def __str__(self) -> str:
        if self.found is None:
            return f"{self.where}: {self.what} was deleted."
        if self.expected is None:
            return f"{self.where}: {self.what} was added, as {_shown(self.found)}."
        if max(len(self.found), len(self.expected)) > _LONGEST_SHOWN:
            return f"{self.where}: {self.what} was changed."
        return f"{self.where}: {self.what} was {self.found!r}, and should be {self.expected!r}."


_LONGEST_SHOWN = 140


def _shown(value: str) -> str:
    return repr(value if len(value) <= _LONGEST_SHOWN else f"{value[:_LONGEST_SHOWN]}…")


def differences(
    found: Mapping[str, str], expected: Mapping[str, str]
) -> Iterator[tuple[str, str | None, str | None]]:
    """Each key whose values differ, with both. None stands for no value."""
    for key in {**expected, **found}:
        if found.get(key) != expected.get(key):
            yield key, found.get(key), expected.get(key)
