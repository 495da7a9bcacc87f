"""The exported model that a study starts from (`genesis.model`), and whether it may."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from clinic_node.checkpoints import genesis_checkpoint
from coordinator.origins import Origins, trace
from coordinator.planning.history import START_AGAIN, History
from deploy.exported_model import signed_id
from protocol.checkpoints.manifest import Inheritance, Manifest
from protocol.errors import RefusedError
from sponge_core.codes.labels import LabelSpace
from sponge_core.model.files import ModelFiles
from sponge_core.model.settings import FINE_TUNING_ONLY, ModelSettings
from sponge_core.reading_rules import FIRST_RULES

_MAY_CHANGE = FINE_TUNING_ONLY | {
    *("backbone", "batch_size", "warmup_steps", "token_dropout", "shortlist", "exploration"),
    *("synonyms", "titles_per_language", "start"),
}


@dataclass(frozen=True)
class EarlierModel:
    """An exported model that replaces a new genesis, with the clinics that shaped it."""

    folder: Path
    files: ModelFiles
    inheritance: Inheritance

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Load the model in `folder`, and check that its manifest describes it."""
        files, path = ModelFiles.load(folder), folder / "manifest.json"
        manifest = Manifest.parse(path.read_bytes(), path) if path.is_file() else None
        if not (manifest and manifest.same_model_as(genesis_checkpoint(files)[0])):
            raise RefusedError(f"{path} is missing, or is another model's. Export the model again.")
        # A withdrawal names a checkpoint by its id, which any edit of the manifest would change.
        if signed_id(folder) not in (None, manifest.id):
            raise RefusedError(f"{path} was changed since it was signed. Export the model again.")
        return cls(folder, files, Inheritance.of(manifest))

    def inherited_settings(self) -> dict[str, object]:
        """Return the settings that a new study takes over. The schedule sets `proximal`."""
        return {"recipe": 1, **self.files.settings.model_dump(exclude={"proximal"})}

    def fault(self, settings: ModelSettings, labels: LabelSpace) -> str | None:
        """Return why a study with these settings and labels cannot start from the model, if so."""
        old = self.files.labels
        if (old.name, old.code_map) != (labels.name, labels.code_map):
            return f"its labels come from {old.code_map}, and the study's from {labels.code_map}"
        if lost := [category for category in old.titles if category not in labels.titles]:
            return f"it has {len(lost)} categories that labels lacks, such as {lost[0]}. Add them"
        for key, value in self.files.settings:
            if key not in _MAY_CHANGE and getattr(settings, key) != value:
                return f"it has {key}: {value}, which cannot change. Remove model.{key}"
        return None

    def origins(self, run: Path, own: Collection[History] = ()) -> Origins:
        """Trace the model for a new study in `run`, beside its `own`. Refuse a withdrawn model."""
        origins = trace(self.inheritance, [run, self.folder], own)
        if cause := origins.withdrawal:
            raise RefusedError(
                f"The study cannot use the model {self.folder}: {cause}. {START_AGAIN}"
            )
        return origins

    def warnings(self, study: str, labels: LabelSpace, origins: Origins) -> list[str]:
        """Return the warnings for a study with these `labels` that starts from the model."""
        warnings = origins.warnings(study, self.folder)
        rules = {self.files.labels.rules}
        for history, checkpoint in origins.sources:
            rules.add(checkpoint.label_space.rules)
            if history.status_of(checkpoint) == "held":
                warnings.append(
                    f"genesis.model descends from the checkpoint {checkpoint.name} of the study "
                    f"'{history.name}', which is held: its judges found it worse than its parent."
                )
        if FIRST_RULES in rules and labels.rules != FIRST_RULES and self.inheritance.clinics:
            warnings.append(
                "genesis.model was trained under an earlier Sponge, which split a file that has no "
                "split column in another way. So this study's test notes may have been trained on "
                f"at {', '.join(self.inheritance.clinics)}, and its scores would be too high. Give "
                "such a file a split column that keeps the earlier split: with the earlier study's "
                "model and file, `sponge predict MODEL NOTES --split test` lists the test notes, "
                "and `--split dev` the dev notes."
            )
        return warnings
