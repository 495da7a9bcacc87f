"""The fixed list of causes that a pilot's node may report. No error message or path leaves it."""

from typing import Literal

Cause = Literal[
    "disk full",
    "permissions",
    "disk",
    "damaged file",
    "memory",
    "notes",
    "notes changed",
    "backbone",
    "diverged",
    "chain",
    "refused",
    "unknown",
]
CAUSES: dict[Cause, str] = {
    "disk full": "the node's disk is full",
    "permissions": "the node has no permission to read or write one of its files",
    "disk": "the node cannot read or write its files",
    "damaged file": "a file in the node's folder is damaged or missing",
    "memory": "the node ran out of memory",
    "notes": "the node cannot use its notes, and the node's log has the cause",
    "notes changed": "the node's notes or privacy rules have changed since the study used them",
    "backbone": "the node's backbone is missing, damaged or not the study's",
    "diverged": "training diverged at the node",
    "chain": "the checkpoint's signed chain does not verify at the node",
    "refused": "the result was refused, and the node's log has the cause",
    "unknown": "the node failed, and the node's log has the cause",
}
"""The wording of each cause. A node sends only the key."""


def known_cause(key: str) -> Cause:
    """Return the cause that a node sent, or `unknown` for any that this release does not have."""
    return next((cause for cause in CAUSES if cause == key), "unknown")
