"""Describes checkpoints for users, and draws the tree of which came from which."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Self

from protocol.checkpoints.manifest import Manifest
from protocol.records import short_id


@dataclass(frozen=True)
class Checkpoint:
    """The summary of a checkpoint that the Python API returns."""

    id: str
    parents: tuple[str, ...]
    clinic: str | None
    """The clinic that trained the checkpoint. None for the genesis and for an average."""
    sequence: str
    """The clinics that led to the checkpoint, in order, as in `es/en/it`. Empty for the genesis."""
    method: str
    weights: str
    bytes: int
    status: str = "accepted"
    """One of `accepted`, `unjudged`, `held` and `withdrawn`."""
    study: str | None = None
    """The name of the checkpoint's study, unless that is the first arm of its study file."""

    @classmethod
    def of(cls, manifest: Manifest, status: str = "accepted", study: str | None = None) -> Self:
        """Summarise the checkpoint that `manifest` describes."""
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
    """Draw each checkpoint on a line under its last parent, which must be listed before it."""
    arms = groupby(checkpoints, lambda checkpoint: checkpoint.study)
    return "\n\n".join(_tree(study, list(arm)) for study, arm in arms)


def _tree(study: str | None, checkpoints: Sequence[Checkpoint]) -> str:
    children = defaultdict(list)
    for checkpoint in checkpoints[1:]:
        children[checkpoint.parents[-1]].append(checkpoint)
    lines = [f"{study}:"] if study else []
    stack = [(checkpoints[0], "", "")]
    while stack:
        checkpoint, prefix, indent = stack.pop()
        status = "" if checkpoint.status == "accepted" else f"  {checkpoint.status}"
        digests = f"id {short_id(checkpoint.id)}  weights {short_id(checkpoint.weights)}"
        lines.append(f"{prefix}{checkpoint.sequence or 'genesis'}  {digests}{status}")
        for place, child in enumerate(reversed(children[checkpoint.id])):
            branch, stem = ("├─ ", "│  ") if place else ("└─ ", "   ")
            stack.append((child, indent + branch, indent + stem))
    return "\n".join(lines)
