"""What one of the node's checkpoints gives away of its notes. The answer stays at the node."""

from contextlib import suppress
from typing import Literal

from clinic_node.checkpoints import model_files
from clinic_node.jobs.node import Node
from clinic_node.state import NodeState
from protocol.checkpoints.manifest import Manifest
from protocol.errors import RefusedError
from protocol.files import write_atomically
from protocol.records import Digest, Record
from sponge_core.privacy.attack import Attack
from sponge_core.progress import Progress, silent


class Leakage(Record):
    format_version: Literal[1] = 1
    checkpoint: Digest
    sequence: str
    attacks: tuple[Attack, ...]
    """One that has too few notes, words or categories to be measured is left out."""


def audit_leakage(
    node: Node, study: str, child: Manifest, parent: Manifest | None, progress: Progress = silent
) -> Leakage:
    """Attack `child` with the node's own notes, and keep the result for `node review`."""
    from sponge_core.backbone.cache import EncodingCache
    from sponge_core.backbone.hardware import using_threads
    from sponge_core.model.sponge import Sponge
    from sponge_core.privacy.membership import attack_notes
    from sponge_core.privacy.rare_categories import attack_categories
    from sponge_core.privacy.rare_words import attack_words

    def model(manifest: Manifest) -> Sponge:
        files = model_files(manifest, node.state.files.get)
        return Sponge.from_files(files, node.settings.backbone)

    splits, smallest = (
        node.notes(study, node.labels_of(child)).splits,
        node.settings.privacy.smallest_count,
    )
    trained, held_out = splits["train"], [*splits["dev"], *splits["test"]]
    with using_threads(node.settings.threads):
        after, before = model(child), model(parent) if parent else None
        most = node.settings.max_cache_gb * 1e9
        encode = EncodingCache(node.state.encodings, after.encoder, most).note
        attacks = attack_notes(after, before, trained, held_out, encode, progress)
        if before:
            attacks += attack_words(after, before, trained, held_out, progress)
            attacks += attack_categories(after, before, trained, smallest)
    leakage = Leakage(checkpoint=child.id, sequence=child.name, attacks=tuple(attacks))
    write_atomically(node.state.audits / f"{child.id}.json", leakage.canonical())
    return leakage


def stored_leakage(state: NodeState, checkpoint: Manifest) -> Leakage | None:
    path = state.audits / f"{checkpoint.id}.json"
    with suppress(FileNotFoundError, RefusedError):
        return Leakage.parse(path.read_bytes(), path)
    return None
