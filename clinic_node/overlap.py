"""Finds the scored notes that, by a node's record, the scored checkpoint has been trained on.

This happens when one text stands in two splits, or when a study starts from an earlier study's
model and the split has changed between them. The scores are then too high.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from clinic_node.notes import ClinicNotes
from clinic_node.records import TrainingRecord, UsedNote
from clinic_node.state import NodeState
from protocol.checkpoints.manifest import Manifest
from protocol.errors import RefusedError
from protocol.study.sequences import ancestors
from sponge_core.split_names import Split

_SCORED_SPLITS: tuple[Split, ...] = ("dev", "test")


@dataclass(repr=False)
class TrainedNotes:
    """The texts, patients and note ids that went into some checkpoints."""

    texts: set[str | None] = field(default_factory=set)
    patients: set[str | None] = field(default_factory=set)
    ids: set[str] = field(default_factory=set)

    def add(self, record: TrainingRecord, same_clinic: bool = True) -> None:
        """Add a checkpoint's notes. Ids count only within one clinic, and texts everywhere."""
        for note in record.notes:
            self.texts.update((note.text_sha256, note.words_digest))
            if same_clinic:
                self.patients.add(note.patient_id)
                self.ids.add(note.id)

    def overlaps(self, notes: ClinicNotes) -> Iterator[str]:
        """Yield a count such as "3 of 20 test notes" for each split that holds trained notes."""
        by_id = not notes.ids_are_row_numbers
        for split in _SCORED_SPLITS:
            scored = notes.splits.get(split, [])
            matches = Counter(filter(None, (self._match(UsedNote.of(n), by_id) for n in scored)))
            if matches:
                how = ", ".join(f"same {key}: {count}" for key, count in matches.most_common())
                yield f"{matches.total()} of {len(scored)} {split} notes ({how})"

    def _match(self, note: UsedNote, by_id: bool) -> str | None:
        if note.text_sha256 in self.texts or note.words_digest in self.texts:
            return "text"
        if by_id and note.id in self.ids:
            return "note id"
        return "patient" if note.patient_id and note.patient_id in self.patients else None


def overlap_warnings(
    state: NodeState, notes: ClinicNotes, checkpoint: Manifest, study: str | None
) -> list[str]:
    """Warn if the dev or test `notes` trained `checkpoint`, which is of the study with that id."""
    try:
        certain, possible = _trained_ancestors(state, checkpoint, study)
        known = _overlaps(state, notes, certain)
        suspected = _overlaps(state, notes, [*certain, *possible]) if possible else known
    except RefusedError as error:
        return [f"Whether the scored notes were trained on is unknown. {error}"]
    warnings = []
    if known:
        warnings.append(
            f"{known} were trained on by the checkpoint {checkpoint.name} or its ancestors, so its "
            "scores on them are too high."
        )
    if suspected != known:
        warnings.append(
            f"{suspected} were trained on in a study that the checkpoint {checkpoint.name} may "
            "descend from, so its scores on them may be too high."
        )
    return warnings


def _overlaps(state: NodeState, notes: ClinicNotes, checkpoints: Iterable[Manifest]) -> str:
    trained = TrainedNotes()
    # A study's notes are pinned, so one of its records stands for all.
    for checkpoint in {_study_of(c): c for c in checkpoints}.values():
        trained.add(state.training(checkpoint.id))
    return " and ".join(trained.overlaps(notes)) if trained.texts else ""


def _trained_ancestors(
    state: NodeState, checkpoint: Manifest, study: str | None
) -> tuple[list[Manifest], list[Manifest]]:
    """Return the node's own checkpoints that `checkpoint` descends from, and those that it may.

    A manifest names the checkpoint that its study started from, but not that one's ancestors. The
    node can tell them only if it has seen that checkpoint.
    """
    trained = state.trained_checkpoints()
    certain = _ancestors_among(trained, checkpoint, study)
    if not (inherits := checkpoint.inherits):
        return certain, []
    seen, sources, possible = state.seen_checkpoints(), list(inherits.checkpoints), []
    for source_id in sources:
        if source := seen.get(source_id):
            certain += _ancestors_among(trained, *source)
            # A manifest of format 1 names only the nearest source, which then names the next.
            further = source.manifest.inherits
            sources += [c for c in further.checkpoints if c not in sources] if further else []
        else:
            possible += [
                own
                for own in trained
                if own.clinic in inherits.clinics
                and not (own.inherits and source_id in own.inherits.checkpoints)
            ]
    return certain, possible


def _ancestors_among(
    trained: Sequence[Manifest], last: Manifest, study: str | None
) -> list[Manifest]:
    """Return those of `trained` that are `last`, or its ancestors within its study."""
    sequences = set(ancestors(last.sequence))
    return [own for own in trained if _study_of(own) == study and own.sequence in sequences]


def _study_of(trained: Manifest) -> str:
    assert trained.job is not None
    return trained.job.study
