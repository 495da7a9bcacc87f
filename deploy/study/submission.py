"""From a study file to what a coordinator is given: a submission and its genesis."""

from dataclasses import dataclass
from typing import Self

from clinic_node.checkpoints import genesis_checkpoint
from deploy.study.study_file import StudyFile
from protocol.checkpoints.manifest import Inheritance, Manifest
from protocol.jobs.offer import Files
from protocol.records import sha256
from protocol.study.study import Submission
from sponge_core.backbone.hardware import using_threads
from sponge_core.backbone.loading import load_backbone
from sponge_core.progress import Progress
from sponge_core.training.genesis import GenesisBuilder
from sponge_core.training.label_expansion import ExpandedGenesisBuilder


@dataclass(frozen=True)
class PreparedStudy:
    """A study that has passed every quick check. Its genesis is not built yet."""

    submission: Submission
    builder: GenesisBuilder
    inherits: Inheritance | None = None

    @classmethod
    def of(cls, file: StudyFile, threads: int) -> Self:
        titles = file.titles()
        backbone = load_backbone(file.settings.backbone)
        backbone.require_fit(file.settings)
        submission = Submission(
            study=file.for_coordinator(),
            clinics=tuple(file.study.clinics),
            titles=sha256(titles.model_dump_json().encode()),
            backbone=backbone.files.digest,
            threads=threads,
            arm=file.arm,
        )
        parts = (file.settings, backbone, file.labels, titles, file.study.seed)
        if earlier := file.earlier:
            return cls(
                submission, ExpandedGenesisBuilder(*parts, earlier.files), earlier.inheritance
            )
        return cls(submission, GenesisBuilder(*parts))

    def genesis(self, progress: Progress) -> tuple[Manifest, Files]:
        with using_threads(self.submission.threads):
            return genesis_checkpoint(self.builder.obtain(progress), self.inherits)
