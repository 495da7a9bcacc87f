"""How long work reports on itself."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")

Progress = Callable[[str, int, int], None]
"""Called with a task's name, the steps done and the steps in all."""


def silent(task: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


def track(items: Sequence[Item], task: str, progress: Progress) -> Iterator[Item]:
    """Yield `items`, and report each once the caller has dealt with it."""
    progress(task, 0, len(items))
    for done, item in enumerate(items, start=1):
        yield item
        progress(task, done, len(items))
