"""The audit of what a checkpoint gives away about the notes. Its result stays at the node."""

from typing import Literal

from clinic_node.checkpoints import model_files
from clinic_node.notes import ClinicNotes
from clinic_node.settings import NodeSettings
from clinic_node.state import NodeState, read_record
from protocol.checkpoints.manifest import Manifest
from protocol.files import write_atomically
from protocol.records import Digest, Record
from sponge_core.privacy.scoring import Attack
from sponge_core.progress import Progress


class Leakage(Record):
    """How well attacks on a checkpoint succeed. An attack with too little data is left out."""

    format_version: Literal[1] = 1
    checkpoint: Digest
    sequence: str
    attacks: tuple[Attack, ...]


def audit_leakage(
    settings: NodeSettings, study: str, child: Manifest, parent: Manifest | None, progress: Progress
) -> Leakage:
    """Attack `child` with the node's notes, and store the result for `sponge node review`."""
    from sponge_core.backbone.cache import EncodingCache
    from sponge_core.backbone.hardware import using_threads
    from sponge_core.model.sponge import Sponge
    from sponge_core.privacy.attacks import attack_categories, attack_notes, attack_words

    def load(manifest: Manifest) -> Sponge:
        return Sponge.from_files(model_files(manifest, state.files.get), settings.backbone)

    state = NodeState(settings.folder)
    splits = ClinicNotes.read(settings, state.labels_of(child), study).splits
    trained, held_out = splits["train"], [*splits["dev"], *splits["test"]]
    with using_threads(settings.threads):
        after = load(child)
        before = load(parent) if parent else None
        encode = EncodingCache(state.encodings, after.encoder, settings.max_cache_gb * 1e9).note
        attacks = attack_notes(after, before, trained, held_out, encode, progress)
        if before:
            attacks += attack_words(after, before, trained, held_out, progress)
            attacks += attack_categories(after, before, trained, settings.privacy.smallest_count)
    leakage = Leakage(checkpoint=child.id, sequence=child.name, attacks=tuple(attacks))
    write_atomically(state.audits / f"{child.id}.json", leakage.canonical())
    return leakage


def stored_leakage(state: NodeState, checkpoint: Manifest) -> Leakage | None:
    """Return the result of an earlier audit of the checkpoint, if there was one."""
    return read_record(Leakage, state.audits / f"{checkpoint.id}.json")
