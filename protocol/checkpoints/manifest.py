"""A checkpoint's manifest, and the rules for how a manifest may differ from its parents'."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, JsonValue

from protocol.config.validation import is_empty, is_unset
from protocol.records import Digest, Record, canonical_json, sha256
from protocol.study.clinic import ClinicName, clinic_name
from protocol.study.job import Job
from protocol.study.model_settings import ModelSummary
from protocol.study.schedule import POOL
from protocol.study.sequences import clinics_of_turn, contributors, sequence_name, turn_of

COUNT_STEP = 10
AVERAGE_HEAD = "(average)"

_INHERITED = (
    *("format_version", "method", "backbone", "label_space"),
    *("labels", "titles", "whitening", "inherits"),
)

_Turn = Annotated[
    str, AfterValidator(lambda turn: turn_of(map(clinic_name, clinics_of_turn(turn))))
]


def rounded_count(count: int) -> int:
    """Round a count so that it may leave a clinic: to the nearest ten, and never to zero."""
    return max(COUNT_STEP, (count + COUNT_STEP // 2) // COUNT_STEP * COUNT_STEP)


class FileRef(Record):
    """The digest and size of one of a checkpoint's files."""

    sha256: Digest
    size: int = Field(ge=0)

    @classmethod
    def of(cls, content: bytes) -> Self:
        """Return the reference to a file with this content."""
        return cls(sha256=sha256(content), size=len(content))


class HeadFile(Record):
    """The file of one head, named after the clinic that trained it."""

    name: str
    file: FileRef
    counts: tuple[Annotated[int, Field(ge=0)], ...] | None = Field(None, exclude_if=is_unset)
    """The clinic's rounded number of training notes in each category, or 0 for a rare one."""


class Inheritance(Record):
    """The checkpoint of an earlier study that a genesis starts from, and who trained it."""

    checkpoint: Digest
    clinics: tuple[ClinicName, ...]
    model_labelled: tuple[ClinicName, ...] = Field((), exclude_if=is_empty)
    earlier: tuple[Digest, ...] = Field((), exclude_if=is_empty)
    """The checkpoints that the earlier studies started from, nearest first. Format 1 has none."""

    @classmethod
    def of(cls, model: "Manifest") -> Self:
        """Return what a genesis inherits if it is grown from the checkpoint `model`."""
        return cls(
            checkpoint=model.id,
            clinics=model.contributors,
            model_labelled=model.model_labelled,
            earlier=model.inherits.checkpoints if model.inherits else (),
        )

    @property
    def checkpoints(self) -> tuple[str, ...]:
        """The id of each checkpoint by which one study led to the next, nearest first."""
        return (self.checkpoint, *self.earlier)

    def describes(self, model: "Manifest") -> bool:
        """Return whether this names all the clinics that shaped the checkpoint `model`."""
        return (self.clinics, self.model_labelled) == (model.contributors, model.model_labelled)


class BackbonePin(Record):
    """Identifies the frozen encoder, which never travels: each node must have the same one."""

    name: str
    weights: Digest
    files: dict[str, Digest] = Field(default_factory=dict, exclude_if=is_empty)
    """The digest of each other file that decides an encoding, by name. Format 1 has none."""
    revision: str | None = Field(None, pattern=r"^[0-9a-f]{40}$", exclude_if=is_unset)
    """The commit at the model hub, unless the backbone came from a folder."""


class LabelSpacePin(Record):
    """Identifies the categories, and the map from diagnosis codes to them."""

    name: str
    version: str
    code_map: str
    categories: int = Field(ge=1)
    rules: Literal[1, 2] = Field(1, exclude_if=lambda rules: rules == 1)
    """The version of the rules by which every clinic reads, labels and splits its notes."""


class Manifest(Record):
    """Describes a checkpoint: its parents, settings and files.

    A manifest holds no time of day, so running the same study again gives the same ids.
    """

    format_version: Literal[1, 2] = 1
    """Format 2 pins the backbone's files and the reading rules. A study keeps its genesis's."""
    parents: tuple[Digest, ...]
    clinic: ClinicName | None
    sequence: tuple[_Turn, ...]
    """The clinics that trained the checkpoint, in order. The genesis has none."""
    job: Job | None
    method: str
    settings: dict[str, JsonValue]
    backbone: BackbonePin
    label_space: LabelSpacePin
    labels: FileRef
    titles: FileRef
    whitening: FileRef
    inputs: FileRef
    heads: tuple[HeadFile, ...] = Field(min_length=1)
    """The heads from the oldest to the newest."""
    software: dict[str, str]
    train_notes: int | None
    """The rounded number of notes of the last training, or None for the genesis."""
    inherits: Inheritance | None = Field(None, exclude_if=is_unset)
    model_labelled: tuple[ClinicName, ...] = Field((), exclude_if=is_empty)
    """The contributors that trained on labels from a term model, sorted by name."""
    pool: tuple[ClinicName, ...] = Field((), exclude_if=is_empty)
    """The clinics whose notes a simulation pooled to train the checkpoint. Format 1 has none."""

    @property
    def id(self) -> str:
        """The checkpoint's id, which is the digest of its manifest."""
        return self.digest

    @property
    def name(self) -> str:
        """The checkpoint's name, such as `es/en` or `genesis`."""
        return sequence_name(self.sequence)

    @property
    def step(self) -> str:
        """The name of the clinic that trained last, or else `average` or `genesis`."""
        return self.clinic or ("average" if self.parents else "genesis")

    @property
    def contributors(self) -> tuple[str, ...]:
        """The clinics that trained the checkpoint, in this study or one that it inherits from."""
        inherited = self.inherits.clinics if self.inherits else ()
        return contributors((*inherited, *(self.pool or self.sequence)))

    @property
    def tensor_files(self) -> tuple[FileRef, ...]:
        """The checkpoint's safetensors files."""
        return (self.whitening, self.inputs, *(head.file for head in self.heads))

    @property
    def files(self) -> tuple[FileRef, ...]:
        """All of the checkpoint's files, apart from the manifest."""
        return (self.labels, self.titles, *self.tensor_files)

    @property
    def weights(self) -> str:
        """A digest of the tensors alone, which no clinic's name or software version changes."""
        return sha256(canonical_json([file.sha256 for file in self.tensor_files]))

    @property
    def size(self) -> int:
        """The number of bytes that a node with no files would pull."""
        return len(self.canonical()) + sum(file.size for file in self.files)

    def same_model_as(self, other: "Manifest") -> bool:
        """Return whether both are one model, whoever made each and wherever its backbone lies."""
        return self._model_content() == other._model_content()

    def _model_content(self) -> object:
        settings = {**self.settings, "backbone": self.backbone.weights}
        return self.files, [head.name for head in self.heads], settings, self.backbone.files


def child_fault(job: Job, parent: Manifest, child: Manifest) -> str | None:
    """Return why `child` cannot be the result of `job` on `parent`, or None if it can be."""
    if (child.parents, child.sequence) != ((parent.id,), (*parent.sequence, job.clinic)):
        return "it names the wrong parent"
    expected = (job, job.clinic, job.settings, (job.parent,))
    if (child.job, child.clinic, child.settings, child.parents) != expected:
        return "its manifest does not match the job"
    for field in _INHERITED:
        if getattr(child, field) != getattr(parent, field):
            return f"it changes the {field.replace('_', ' ')}"
    if child.pool and set(child.sequence) != {POOL}:
        return "it claims to be trained on pooled notes"
    other_heads = tuple(head for head in parent.heads if head.name != job.clinic)
    if 0 < ModelSummary.of(job.settings).most_heads < len(other_heads):
        # The oldest head after the genesis's makes room for the new head.
        other_heads = (other_heads[0], *other_heads[2:])
    if (child.heads[:-1], child.heads[-1].name) != (other_heads, job.clinic):
        return "it changes a head that is not its own"
    if child.model_labelled not in (parent.model_labelled, with_model_labels(parent, job.clinic)):
        return "it changes whose labels are model-labelled"
    counts = child.heads[-1].counts
    if counts is not None and not (job.analyse and len(counts) == child.label_space.categories):
        return "it gives counts that were not asked for"
    return None


def with_model_labels(parent: Manifest, clinic: str) -> tuple[str, ...]:
    """Return a child's `model_labelled` after `clinic` trains on labels from a term model."""
    return tuple(sorted({*parent.model_labelled, clinic}))


def average_of(
    parents: Sequence[Manifest], inputs: FileRef, head: FileRef, software: dict[str, str]
) -> Manifest:
    """Build an average's manifest, where `head` replaces the parents' and any earlier average's."""
    first, clinics = parents[0], [str(parent.clinic) for parent in parents]
    kept = (earlier for earlier in first.heads if earlier.name not in (*clinics, AVERAGE_HEAD))
    model_labelled = {clinic for parent in parents for clinic in parent.model_labelled}
    changes = {
        "parents": tuple(parent.id for parent in parents),
        "clinic": None,
        "sequence": (*first.sequence[:-1], turn_of(clinics)),
        "job": None,
        "inputs": inputs,
        "heads": (*kept, HeadFile(name=AVERAGE_HEAD, file=head)),
        "software": software,
        "model_labelled": tuple(sorted(model_labelled)),
        "train_notes": sum(parent.train_notes or 0 for parent in parents),
    }
    return first.model_copy(update=changes)


def average_fault(parents: Sequence[Manifest], child: Manifest) -> str | None:
    """Return why `child` cannot be the average of `parents`, or None. No tensor is read."""
    clinics = {parent.clinic for parent in parents} - {None}
    if not 1 < len(clinics) == len(parents) or len({parent.parents for parent in parents}) > 1:
        return "its parents are not of one round"
    if child != average_of(parents, child.inputs, child.heads[-1].file, child.software):
        return "its manifest does not follow from its parents'"
    return None
