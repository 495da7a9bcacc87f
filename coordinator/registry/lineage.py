"""Describes checkpoints for users, and draws the tree of which came from which."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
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
    """The name of the checkpoint's study, unless that is the first arm of the study in question."""
    contributors: tuple[str, ...] = ()
    """Every clinic that shaped the checkpoint, in its study or in an earlier one."""
    inherits: str | None = None
    """The id of the earlier study's checkpoint that this study's genesis was grown from."""
    inherited: tuple[str, ...] = ()
    """The clinics that shaped that earlier checkpoint."""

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
            contributors=manifest.contributors,
            inherits=manifest.inherits.checkpoint if manifest.inherits else None,
            inherited=manifest.inherits.clinics if manifest.inherits else (),
        )

    @property
    def origin(self) -> str:
        """A sentence that names the clinics that shaped the checkpoint, inherited ones too."""
        shaped = f"Shaped by {', '.join(self.contributors) or 'no clinic'}."
        return f"{shaped} Its genesis was {_grown_from(self)}." if self.inherits else shaped


def lineage_tree(checkpoints: Sequence[Checkpoint]) -> str:
    """Draw each checkpoint on a line under its last parent, which must be listed before it."""
    studies: list[list[Checkpoint]] = []
    for checkpoint in checkpoints:
        if not checkpoint.parents:
            studies.append([])
        studies[-1].append(checkpoint)
    return "\n\n".join(map(_tree, studies))


def _grown_from(checkpoint: Checkpoint) -> str:
    earlier, clinics = short_id(checkpoint.inherits or ""), ", ".join(checkpoint.inherited)
    return f"grown from {earlier} of an earlier study, shaped by {clinics or 'no clinic'}"


def _tree(checkpoints: Sequence[Checkpoint]) -> str:
    children = defaultdict(list)
    for checkpoint in checkpoints[1:]:
        children[checkpoint.parents[-1]].append(checkpoint)
    lines = [f"{checkpoints[0].study}:"] if checkpoints[0].study else []
    if checkpoints[0].inherits:
        lines.append(f"({_grown_from(checkpoints[0])})")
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
