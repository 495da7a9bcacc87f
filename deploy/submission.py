"""From a study file to what a coordinator is given: a submission and its genesis."""

from dataclasses import dataclass
from typing import Self

from clinic_node.checkpoints import genesis_checkpoint
from deploy.study_file import StudyFile
from protocol.exchange import Files
from protocol.manifest import Inheritance, Manifest
from protocol.records import sha256
from protocol.study import Submission
from sponge_core.model.backbone import load_backbone
from sponge_core.model.hardware import using_threads
from sponge_core.progress import Progress
from sponge_core.training.genesis import Genesis
from sponge_core.training.growth import Growth


@dataclass(frozen=True)
class Draft:
    """A study that has passed every quick check. Its genesis is not built yet."""

    submission: Submission
    recipe: Genesis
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
            return cls(submission, Growth(*parts, earlier.files), earlier.inheritance)
        return cls(submission, Genesis(*parts))

    def genesis(self, progress: Progress) -> tuple[Manifest, Files]:
        with using_threads(self.submission.threads):
            return genesis_checkpoint(self.recipe.obtain(progress), self.inherits)
