"""Differences between the MLflow copy and the ledger."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

Difference = tuple[str, str | None, str | None]

_LONGEST_SHOWN = 140


@dataclass(frozen=True)
class Discrepancy:
    """A change made in MLflow. `found` is None for a deletion, and `expected` for an addition."""

    where: str
    """The run, version, model or experiment that was changed."""
    what: str
    found: str | None
    expected: str | None

    def __str__(self) -> str:
        if self.found is None:
            return f"{self.where}: {self.what} was deleted."
        if self.expected is None:
            ellipsis = "…" if len(self.found) > _LONGEST_SHOWN else ""
            shown = self.found[:_LONGEST_SHOWN] + ellipsis
            return f"{self.where}: {self.what} was added, as {shown!r}."
        if max(len(self.found), len(self.expected)) > _LONGEST_SHOWN:
            return f"{self.where}: {self.what} was changed."
        return f"{self.where}: {self.what} was {self.found!r}, and should be {self.expected!r}."


def differences(actual: Mapping[str, str], expected: Mapping[str, str]) -> Iterator[Difference]:
    """Yield each key whose values differ, with its actual and expected values, or None for none."""
    for key in {**expected, **actual}:
        if actual.get(key) != expected.get(key):
            yield key, actual.get(key), expected.get(key)
