"""Turns one arm of a study file into what a coordinator is given: a submission and its genesis."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from clinic_node.checkpoints import genesis_checkpoint
from deploy.study.study_file import StudyFile
from protocol.checkpoints.manifest import Inheritance, Manifest
from protocol.errors import RefusedError
from protocol.jobs.offer import Files
from protocol.records import sha256
from protocol.study.study import Submission
from sponge_core.process import core_count
from sponge_core.progress import Progress

if TYPE_CHECKING:
    from sponge_core.training.genesis import GenesisBuilder

_MOST_THREADS = 4  # Small matrices gain little from more.


def thread_count(threads: int | None) -> int:
    """Return the threads for each job: `threads`, or by default the number of cores, up to 4."""
    if threads is not None and threads < 1:
        raise RefusedError(f"--threads is {threads}. Give 1 or more.")
    return threads or min(core_count(), _MOST_THREADS)


@dataclass(frozen=True)
class PreparedStudy:
    """An arm of a study that has passed every quick check. Its genesis is not built yet."""

    submission: Submission
    builder: "GenesisBuilder"
    inherits: Inheritance | None = None

    @classmethod
    def of(cls, file: StudyFile, threads: int, revision: str | None = None) -> Self:
        """Choose the arm's titles and load its backbone, and pin both in its submission.

        `revision` is the backbone's commit at the model hub, if the study has begun.
        """
        titles = file.titles()
        # Torch takes seconds to load, so the commonest mistakes are looked for before this.
        from sponge_core.backbone.loading import load_backbone
        from sponge_core.training.genesis import ExpandedGenesisBuilder, GenesisBuilder

        earlier_pin = file.earlier.files.backbone_pin if file.earlier else None
        revision = revision or (earlier_pin.revision if earlier_pin else None)
        backbone = load_backbone(file.settings.backbone, revision)
        if earlier_pin:
            earlier_pin.require_match(backbone.files.pin, file.settings.backbone, "genesis.model")
        backbone.require_fit(file.settings)
        submission = Submission(
            study=file.for_coordinator(),
            clinics=tuple(file.study.clinics),
            titles=sha256(titles.model_dump_json().encode()),
            backbone=backbone.files.pin.weights,
            threads=threads,
            arm=file.arm,
        )
        parts = (file.settings, backbone, file.labels, titles, file.study.seed)
        if file.earlier:
            builder = ExpandedGenesisBuilder(*parts, file.earlier.files)
            return cls(submission, builder, file.earlier.inheritance)
        return cls(submission, GenesisBuilder(*parts))

    @property
    def name(self) -> str:
        """The name of the arm, under which a coordinator keeps it."""
        return self.submission.study.name

    def genesis(self, progress: Progress) -> tuple[Manifest, Files]:
        """Build the genesis, or take it from the user's cache, and return it as a checkpoint."""
        from sponge_core.backbone.hardware import using_threads

        with using_threads(self.submission.threads):
            return genesis_checkpoint(self.builder.load_or_build(progress), self.inherits)
