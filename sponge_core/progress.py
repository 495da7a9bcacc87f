"""The callback through which long tasks report their progress."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")

Progress = Callable[[str, int, int], None]
"""A callback that takes a task's name, the steps done and the total number of steps."""


def silent(task: str, done: int, total: int) -> None:
    """Ignore progress. This is the default `Progress` callback."""


def track(items: Sequence[Item], task: str, progress: Progress) -> Iterator[Item]:
    """Yield `items`, and report progress after the caller has handled each item."""
    progress(task, 0, len(items))
    for done, item in enumerate(items, start=1):
        yield item
        progress(task, done, len(items))
