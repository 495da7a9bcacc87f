"""Reads a study file: resolves its paths, checks its model settings and splits it into arms."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, TypeVar

from coordinator.origins import Origins
from coordinator.planning.history import History
from coordinator.planning.planner import Plan
from deploy.study.arms import split_into_arms
from deploy.study.earlier_model import EarlierModel
from protocol.config.yaml_file import YamlFile, resolve_path
from protocol.errors import RefusedError
from protocol.study.clinic import Clinic, DataSettings
from protocol.study.schedule import MOST_JOBS, Schedule
from protocol.study.study import MANY_CLINICS, Arm, Evaluations, GenesisSources, Judging, Study
from sponge_core.backbone.hub import find_backbone
from sponge_core.codes.ccsr import ccsr_map
from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.ontology import BUILT_IN_ONTOLOGY, read_ontology, read_synonyms
from sponge_core.codes.resolver import Resolver
from sponge_core.codes.titles import Titles
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError
from sponge_core.model.settings import ModelSettings
from sponge_core.tables.reader import TABLE_SUFFIXES
from sponge_core.term_normalization.files import read_term_model_info

AnySchedule = TypeVar("AnySchedule", bound=Schedule)


@dataclass(frozen=True)
class StudyFile:
    """One arm of a study file. `read` returns the first arm, which holds the others."""

    source: YamlFile
    study: Study
    """The study as it was written, but with this arm's schedules and seed alone."""
    settings: ModelSettings
    labels: LabelSpace
    earlier: EarlierModel | None = None
    arm: Arm | None = None
    others: tuple["StudyFile", ...] = ()
    _titles: dict[tuple[bool, int], Titles] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, seed: int | None = None, begun: History | None = None) -> Self:
        """Read and check the study file at `path`. `seed` replaces the file's seeds.

        `begun` is the stored study of a run that is being resumed. It keeps the recipe (the version
        of the default settings) and the reading rules that it began with.
        """
        source = YamlFile(path)
        study = source.read(Study)
        if seed is not None:
            if not 0 <= seed < 2**63:
                raise RefusedError(f"The seed is {seed}. Give a whole number from 0 to 2^63 - 1.")
            study = study.model_copy(update={"seed": seed, "seeds": None})
        try:
            labels = _label_space(study, path)
        except InputError as error:
            key = "labels" if study.labels else "ccsr_file"
            raise RefusedError(f"{source.place((key,))}: {error}") from None
        start = study.genesis.model
        earlier = EarlierModel.read(resolve_path(path, start)) if start else None
        inherited = earlier.inherited_settings() if earlier else {}
        if begun:
            inherited["recipe"] = begun.submission.study.model.get("recipe", 1)
            labels = labels.with_rules(begun.genesis.label_space.rules)
        arms, titles = [], dict[tuple[bool, int], Titles]()
        for arm_study, settings, arm in split_into_arms(study, inherited, source.place):
            if fault := earlier and earlier.fault(settings, labels):
                raise RefusedError(
                    f"{source.place(('genesis', 'model'))}: the study cannot start from that "
                    f"model: {fault}."
                )
            located = _locate_backbone(settings, path)
            arms.append(cls(source, arm_study, located, labels, earlier, arm, (), titles))
        return replace(arms[0], others=tuple(arms[1:]))

    @property
    def arms(self) -> tuple["StudyFile", ...]:
        """Every arm of the file, beginning with this one."""
        return (self, *self.others)

    def require_few_enough_jobs(self) -> None:
        """Raise `RefusedError` if the arms have more jobs in all than a coordinator plans."""
        arms = [arm.for_coordinator() for arm in self.arms]
        # Listing the jobs of a huge study would take too long, so a lower bound is checked first.
        count = sum(max(s.count_trainings(len(a.order_of(s))) for s in a.schedules) for a in arms)
        if count > MOST_JOBS:
            jobs, fixes = f"over {count:,}", ["fewer clinics in an order", "kind: chain"]
        else:
            count = sum(1 for arm in arms for _ in Plan.of_study(arm, (*arm.clinics,)).tasks())
            jobs = f"{count:,}"
            fixes = ["`evaluations: [genesis, final]`", "fewer clinics in an order"]
        if len(arms) > 1:
            fixes.append(f"fewer than its {len(arms)} methods and seeds")
        if count > MOST_JOBS:
            raise RefusedError(
                f"{self.source.path}: the study has {jobs} jobs, and the limit is {MOST_JOBS:,}. "
                f"Try {', or '.join(fixes)}."
            )

    def require_fit_for_a_pilot(self) -> None:
        """Raise `RefusedError` if an arm would expose notes, and so may only be simulated."""
        for arm in self.arms:
            if arm.study.schedule.kind == "pooled":
                raise RefusedError(
                    f"{self.source.path}: pooling takes notes from their clinics, so it is for "
                    "simulation only. Remove it, or use fedavg."
                )
            if arm.settings.trains_backbone:
                raise RefusedError(
                    f"{self.source.path}: {arm.settings.method} trains the backbone, whose "
                    "changes show notes' words, so it is for simulation only. Use the method "
                    "sponge or adapter."
                )

    def data_of(self, clinic: str) -> Path:
        """Return the path of a simulated clinic's notes."""
        if not (data := self.study.clinics[clinic].data):
            raise RefusedError(
                f"{self.source.place(('clinics', clinic))}: clinic '{clinic}' has no data. "
                f"Name its notes, as in `{clinic}: {{data: notes.csv}}`."
            )
        return resolve_path(self.source.path, data)

    def read_options_of(self, clinic: str) -> DataSettings:
        """Return the checked options for reading a clinic's notes, with their paths resolved."""
        written = self.study.clinics[clinic]
        ccsr_file = written.ccsr_file or self.study.ccsr_file
        with_map = written.model_copy(update={"ccsr_file": ccsr_file})
        reading = with_map.with_absolute_paths(lambda name: resolve_path(self.source.path, name))
        try:
            ReadOptions.of(**reading.model_dump())
            if reading.term_model and not reading.term_backbone:
                # A simulated node cannot ask the model hub, so it is given the folder.
                info = read_term_model_info(Path(reading.term_model))
                folder = find_backbone(info.settings.backbone, info.backbone_revision).folder
                reading = reading.model_copy(update={"term_backbone": str(folder)})
        except InputError as error:
            raise RefusedError(f"{self.source.place(('clinics', clinic))}: {error}") from None
        return reading

    def titles(self) -> Titles:
        """Return the public titles to pre-train on. Arms that would choose alike share them."""
        if (key := (self.settings.synonyms, self.settings.titles_per_language)) in self._titles:
            return self._titles[key]
        sources = [
            name if name == BUILT_IN_ONTOLOGY else str(resolve_path(self.source.path, name))
            for name in self.study.genesis.ontologies
        ]
        resolver = Resolver(self.labels.scheme(_ccsr_file(self.study, self.source.path)))
        ontologies = [read_ontology(source, resolver) for source in sources]
        if self.settings.synonyms and BUILT_IN_ONTOLOGY in sources:
            ontologies.append(read_synonyms(resolver))
        titles = Titles.choose(self.labels, ontologies, self.settings.titles_per_language)
        return self._titles.setdefault(key, titles)

    def for_coordinator(self) -> Study:
        """Return the study with every default filled in, and with no path to a local file."""
        study = self.study

        def with_order(schedule: AnySchedule) -> AnySchedule:
            return schedule.model_copy(update={"order": study.order_of(schedule)})

        ontologies = tuple(Path(name).name for name in study.genesis.ontologies)
        start = self.earlier.inheritance.checkpoint if self.earlier else None
        changes = {
            "model": self.settings.model_dump(mode="json"),
            "labels": study.labels and tuple(self.labels.titles),
            "ccsr_file": study.ccsr_file and self.labels.code_map,
            "genesis": GenesisSources(ontologies=ontologies, model=start),
            "schedule": with_order(study.schedule),
            "compare": tuple(with_order(schedule) for schedule in study.compare),
            "judging": study.judging or Judging(),
            "evaluations": study.evaluations
            or (Evaluations() if len(study.clinics) > MANY_CLINICS else None),
            "clinics": {
                name: Clinic(role=clinic.role, language=clinic.language)
                for name, clinic in study.clinics.items()
            },
        }
        return study.model_copy(update=changes)

    def warnings(self, origins: Origins) -> list[str]:
        """Warn of the earlier model, with its `origins`, and of clinics that never get a turn."""
        study = self.study
        warnings = self.earlier.warnings(study.name, self.labels, origins) if self.earlier else []
        if study.schedule.kind == "pooled":
            return warnings
        return warnings + [
            f"Clinic '{name}' is not in schedule.order, so the fleet does not learn from it. "
            "Add it there, or give it role: evaluate."
            for name in study.trainers
            if name not in study.order_of(study.schedule)
        ]


def _locate_backbone(settings: ModelSettings, path: Path) -> ModelSettings:
    """Make a backbone's folder absolute, relative to the study file. A hub name is kept."""
    folder = resolve_path(path, settings.backbone)
    if folder.is_dir() or settings.backbone.startswith((".", "~")):
        return settings.model_copy(update={"backbone": str(folder.resolve())})
    return settings


def _label_space(study: Study, path: Path) -> LabelSpace:
    """Return the categories in `labels`: CCSR's, or those of the one table that it names."""
    name, *others = study.labels or ("",)
    ccsr = ccsr_map(_ccsr_file(study, path))
    if others or not name.lower().removesuffix(".gz").endswith((*TABLE_SUFFIXES, ".txt")):
        return LabelSpace.of_ccsr(study.labels, ccsr)
    labels = LabelSpace.of_table(resolve_path(path, name), ccsr)
    if study.ccsr_file and labels.code_map != ccsr.name:
        raise InputError("none of the study's own labels is a CCSR category. Remove ccsr_file.")
    return labels


def _ccsr_file(study: Study, path: Path) -> Path | None:
    return resolve_path(path, study.ccsr_file) if study.ccsr_file else None
