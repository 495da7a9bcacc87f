"""A study file, with its paths resolved and its model settings checked."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from protocol.errors import RefusedError
from protocol.study import Clinic, GenesisSources, Judging, Schedule, Study
from protocol.yaml_file import YamlFile
from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.ontology import BUILT_IN, read_ontology
from sponge_core.codes.titles import Titles
from sponge_core.errors import InputError
from sponge_core.settings import ModelSettings


@dataclass(frozen=True)
class StudyFile:
    source: YamlFile
    study: Study
    """As it was written."""
    settings: ModelSettings
    labels: LabelSpace

    @classmethod
    def read(cls, path: Path, seed: int | None = None) -> Self:
        source = YamlFile(path)
        study, settings = source.read(Study), source.read(ModelSettings, "model")
        if seed is not None:
            if not 0 <= seed < 2**63:
                raise RefusedError(f"The seed is {seed}. Give a whole number from 0 to 2^63 - 1.")
            study = study.model_copy(update={"seed": seed})
        folder = _beside(path, settings.backbone)
        if folder.is_dir() or settings.backbone.startswith((".", "~")):
            settings = settings.model_copy(update={"backbone": str(folder.resolve())})
        try:
            labels = LabelSpace.of_ccsr(study.labels)
        except InputError as error:
            raise RefusedError(f"{source.place(('labels',))}: {error}") from None
        return cls(source, study, settings, labels)

    def data_of(self, clinic: str) -> Path:
        if not (data := self.study.clinics[clinic].data):
            raise RefusedError(
                f"{self.source.place(('clinics', clinic))}: clinic '{clinic}' has no data. "
                f"Name its notes, as in `{clinic}: {{data: notes.csv}}`."
            )
        return _beside(self.source.path, data)

    def titles(self) -> Titles:
        sources = [
            name if name == BUILT_IN else str(_beside(self.source.path, name))
            for name in self.study.genesis.ontologies
        ]
        ontologies = (read_ontology(source) for source in sources)
        return Titles.choose(self.labels, ontologies, self.settings.titles_per_language)

    def for_coordinator(self) -> Study:
        """With every default filled in, and with no path to notes or ontologies."""
        study = self.study

        def explicit(schedule: Schedule) -> Schedule:
            return schedule.model_copy(update={"order": study.order_of(schedule)})

        ontologies = tuple(Path(name).name for name in study.genesis.ontologies)
        changes = {
            "model": self.settings.model_dump(mode="json"),
            "labels": study.labels and tuple(self.labels.titles),
            "genesis": GenesisSources(ontologies=ontologies),
            "schedule": explicit(study.schedule),
            "compare": tuple(explicit(schedule) for schedule in study.compare),
            "judging": study.judging or Judging(),
            "clinics": {name: Clinic(role=one.role) for name, one in study.clinics.items()},
        }
        return study.model_copy(update=changes)

    @property
    def warnings(self) -> list[str]:
        study = self.study
        return [
            f"Clinic '{name}' is not in schedule.order, so the fleet does not learn from it. "
            "Add it there, or give it role: evaluate."
            for name in study.trainers
            if name not in study.order_of(study.schedule)
        ]


def _beside(study: Path, name: str) -> Path:
    """A path in a study file is relative to that file. One written on Windows works too."""
    path = study.parent / Path(os.path.expanduser(name))  # noqa: PTH111 (`~x` must not raise)
    with_slashes = study.parent / name.replace("\\", "/")
    return with_slashes if not path.exists() and with_slashes.exists() else path
