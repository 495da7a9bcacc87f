"""Which checkpoint came from which."""

from collections import defaultdict
from collections.abc import Sequence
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
    status: str = "accepted"
    """Or `unjudged`, `held` or `withdrawn`."""

    @classmethod
    def of(cls, manifest: Manifest, status: str = "accepted") -> Self:
        return cls(
            id=manifest.id,
            parents=manifest.parents,
            clinic=manifest.clinic,
            sequence="/".join(manifest.sequence),
            method=manifest.method,
            weights=manifest.weights,
            bytes=manifest.size,
            status=status,
        )


def tree(checkpoints: Sequence[Checkpoint]) -> str:
    """A line for each checkpoint, indented under its parent. The genesis comes first."""
    children = defaultdict(list)
    for checkpoint in checkpoints[1:]:
        children[checkpoint.parents[0]].append(checkpoint)
    lines, waiting = [], [(checkpoints[0], "", "")]
    while waiting:
        one, lead, indent = waiting.pop()
        status = "" if one.status == "accepted" else f"  {one.status}"
        name = one.sequence or "genesis"
        lines.append(f"{lead}{name}  id {short(one.id)}  weights {short(one.weights)}{status}")
        for place, child in enumerate(reversed(children[one.id])):
            branch, stem = ("├─ ", "│  ") if place else ("└─ ", "   ")
            waiting.append((child, indent + branch, indent + stem))
    return "\n".join(lines)
