"""Which checkpoint came from which."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from protocol.manifest import Manifest
from protocol.records import short


@dataclass(frozen=True)
class Checkpoint:
    id: str
    parents: tuple[str, ...]
    clinic: str | None
    """Who trained it. None for the genesis."""
    sequence: str
    """The clinics that trained it, in order, as in `es/en/it`. Empty for the genesis."""
    method: str
    weights: str
    bytes: int

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        return cls(
            id=manifest.id,
            parents=manifest.parents,
            clinic=manifest.clinic,
            sequence="/".join(manifest.sequence),
            method=manifest.method,
            weights=manifest.weights,
            bytes=manifest.size,
        )


def tree(checkpoints: Sequence[Checkpoint]) -> str:
    """A line for each checkpoint, indented under its parent. The genesis comes first."""

    def lines(checkpoint: Checkpoint, lead: str, indent: str) -> Iterator[str]:
        name = checkpoint.sequence or "genesis"
        yield f"{lead}{name}  id {short(checkpoint.id)}  weights {short(checkpoint.weights)}"
        children = [one for one in checkpoints if checkpoint.id in one.parents]
        for child in children:
            last = child is children[-1]
            yield from lines(
                child, indent + ("└─ " if last else "├─ "), indent + ("   " if last else "│  ")
            )

    return "\n".join(lines(checkpoints[0], "", ""))
