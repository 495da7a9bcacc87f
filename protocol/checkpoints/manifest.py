"""A checkpoint's manifest. Its digest is the checkpoint's id."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, JsonValue

from protocol.config.fields import unset
from protocol.records import Digest, Record, canonical_json, sha256
from protocol.study.clinic import ClinicName, clinic_name
from protocol.study.job import Job
from protocol.study.sequences import contributors, members, sequence_name, turn_of

COUNT_STEP = 10


def rounded_count(count: int) -> int:
    """A count as it may leave a clinic: to the nearest ten, and never down to none."""
    return max(COUNT_STEP, (count + COUNT_STEP // 2) // COUNT_STEP * COUNT_STEP)


def _turn(turn: str) -> str:
    return turn_of(map(clinic_name, members(turn)))


class FileRef(Record):
    sha256: Digest
    size: int = Field(ge=0)

    @classmethod
    def of(cls, content: bytes) -> Self:
        return cls(sha256=sha256(content), size=len(content))


class HeadFile(Record):
    name: str
    file: FileRef
    counts: tuple[Annotated[int, Field(ge=0)], ...] | None = Field(None, exclude_if=unset)
    """Its clinic's training notes in each category, rounded. A rare one has 0, like none."""


class Inheritance(Record):
    """The checkpoint of an earlier study that a genesis was grown from."""

    checkpoint: Digest
    clinics: tuple[ClinicName, ...]
    model_labelled: tuple[ClinicName, ...] = Field((), exclude_if=lambda clinics: not clinics)


class BackbonePin(Record):
    name: str
    weights: Digest


class LabelSpacePin(Record):
    name: str
    version: str
    code_map: str
    categories: int = Field(ge=1)


class Manifest(Record):
    """It holds no time of day, so the same study gives the same ids again."""

    format_version: Literal[1] = 1
    parents: tuple[Digest, ...]
    clinic: ClinicName | None
    sequence: tuple[Annotated[str, AfterValidator(_turn)], ...]
    """The clinics that trained it, in order. The genesis has none."""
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
    """The newest last."""
    software: dict[str, str]
    train_notes: int | None
    """Rounded. The genesis has none."""
    inherits: Inheritance | None = Field(None, exclude_if=unset)
    model_labelled: tuple[ClinicName, ...] = Field((), exclude_if=lambda clinics: not clinics)
    """Its contributors that trained on labels from a term model, in order of name."""

    @property
    def id(self) -> str:
        return self.digest

    @property
    def name(self) -> str:
        return sequence_name(self.sequence)

    @property
    def step(self) -> str:
        """A word for its last step."""
        return self.clinic or ("average" if self.parents else "genesis")

    @property
    def contributors(self) -> tuple[str, ...]:
        """Each clinic that shaped it, in this study or in one that it inherits from."""
        return contributors((*(self.inherits.clinics if self.inherits else ()), *self.sequence))

    @property
    def tensor_files(self) -> tuple[FileRef, ...]:
        return (self.whitening, self.inputs, *(head.file for head in self.heads))

    @property
    def files(self) -> tuple[FileRef, ...]:
        return (self.labels, self.titles, *self.tensor_files)

    @property
    def weights(self) -> str:
        """One digest over the tensors alone: their files hold nothing else, and no names count."""
        return sha256(canonical_json([file.sha256 for file in self.tensor_files]))

    def same_model_as(self, other: "Manifest") -> bool:
        """Whoever made each, and wherever each finds its backbone."""

        def model(one: Manifest) -> object:
            heads = [head.name for head in one.heads]
            settings = {key: value for key, value in one.settings.items() if key != "backbone"}
            return one.files, heads, one.backbone.weights, settings

        return model(self) == model(other)

    @property
    def size(self) -> int:
        """Bytes that a node with nothing would pull."""
        return len(self.canonical()) + sum(file.size for file in self.files)
