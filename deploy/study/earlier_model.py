"""Reads the exported model that a study names in `genesis.model`, to start from it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from clinic_node.checkpoints import genesis_checkpoint
from protocol.checkpoints.manifest import Inheritance, Manifest
from protocol.errors import RefusedError
from sponge_core.codes.labels import LabelSpace
from sponge_core.model.files import ModelFiles
from sponge_core.model.settings import FINE_TUNING_ONLY, ModelSettings

_MAY_CHANGE = FINE_TUNING_ONLY | {
    *("backbone", "batch_size", "warmup_steps", "token_dropout", "shortlist", "exploration"),
    *("synonyms", "titles_per_language", "start"),
}


@dataclass(frozen=True)
class EarlierModel:
    """An exported model that replaces a new genesis, with the clinics that shaped it."""

    files: ModelFiles
    inheritance: Inheritance

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Load the model in `folder`, and check that its manifest describes it."""
        files, path = ModelFiles.load(folder), folder / "manifest.json"
        manifest = Manifest.parse(path.read_bytes(), path) if path.is_file() else None
        if not (manifest and manifest.same_model_as(genesis_checkpoint(files)[0])):
            raise RefusedError(f"{path} is missing, or is another model's. Export the model again.")
        inheritance = Inheritance(
            checkpoint=manifest.id,
            clinics=manifest.contributors,
            model_labelled=manifest.model_labelled,
        )
        return cls(files, inheritance)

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
