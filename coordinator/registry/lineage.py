"""Which checkpoint came from which."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Self

from protocol.checkpoints.manifest import Manifest
from protocol.records import short_id


@dataclass(frozen=True)
class Checkpoint:
    id: str
    parents: tuple[str, ...]
    clinic: str | None
    """Who trained it. None for the genesis and for an average."""
    sequence: str
    """The clinics that trained it, in order, as in `es/en/it`. Empty for the genesis."""
    method: str
    weights: str
    bytes: int
    status: str = "accepted"
    """Or `unjudged`, `held` or `withdrawn`."""
    study: str | None = None
    """The name of its arm, if that is not the first."""

    @classmethod
    def of(cls, manifest: Manifest, status: str = "accepted", study: str | None = None) -> Self:
        return cls(
            id=manifest.id,
            parents=manifest.parents,
            clinic=manifest.clinic,
            sequence="/".join(manifest.sequence),
            method=manifest.method,
            weights=manifest.weights,
            bytes=manifest.size,
            status=status,
            study=study,
        )


def lineage_tree(checkpoints: Sequence[Checkpoint]) -> str:
    """A line for each checkpoint, indented under its last parent. Parents come first."""
    arms = [list(own) for _, own in groupby(checkpoints, lambda one: one.study)]
    return "\n\n".join(f"{arm[0].study}:\n" * bool(arm[0].study) + _tree(arm) for arm in arms)


def _tree(checkpoints: Sequence[Checkpoint]) -> str:
    children = defaultdict(list)
    for checkpoint in checkpoints[1:]:
        children[checkpoint.parents[-1]].append(checkpoint)
    lines, waiting = [], [(checkpoints[0], "", "")]
    while waiting:
        one, lead, indent = waiting.pop()
        status = "" if one.status == "accepted" else f"  {one.status}"
        name = one.sequence or "genesis"
        lines.append(
            f"{lead}{name}  id {short_id(one.id)}  weights {short_id(one.weights)}{status}"
        )
        for place, child in enumerate(reversed(children[one.id])):
            branch, stem = ("├─ ", "│  ") if place else ("└─ ", "   ")
            waiting.append((child, indent + branch, indent + stem))
    return "\n".join(lines)
