"""Saving and loading a term model's folder, without torch or the backbone."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field

from sponge_core.backbone.pin import Pin
from sponge_core.files import write_folder
from sponge_core.model.description import DESCRIPTION, file_digests, read_checked, read_description
from sponge_core.term_normalization.ontology import Concepts, Ontology, Term
from sponge_core.term_normalization.settings import TermSettings

_LABELS, _TITLES, _WEIGHTS = "labels.json", "titles.json", "weights.safetensors"


class TermModelInfo(BaseModel, frozen=True, extra="forbid"):
    """A term model's description file: its settings, its threshold and its files' digests."""

    format_version: Literal[1, 2] = 2
    kind: Literal["terms"] = "terms"
    settings: TermSettings
    backbone_digest: str
    backbone_files: dict[str, str] = {}
    backbone_revision: str | None = None
    threshold: float = Field(ge=0, allow_inf_nan=False)
    seen: list[str]
    """The codes that had examples, whether or not the mode learns from examples."""
    digests: dict[str, str] = {}

    @property
    def backbone_pin(self) -> Pin:
        """The backbone that the model was trained on. Format 1 names only its weights."""
        return Pin(self.backbone_digest, self.backbone_files, self.backbone_revision)


@dataclass(frozen=True, repr=False)
class TermFiles:
    """The contents of a term model's folder, in memory."""

    info: TermModelInfo
    concepts: Concepts
    titles: bytes
    """The ontology's terms as JSON, which are needed only to train again."""
    weights: bytes

    @property
    def ontology(self) -> Ontology:
        """Parse the ontology that the model was trained on."""
        return Ontology(self.concepts, [Term(*fields) for fields in json.loads(self.titles)])

    def save(self, folder: Path) -> None:
        """Write the folder. It is private if the model had examples, which can be read back."""
        labels = self.concepts.model_dump_json().encode()
        files = {_LABELS: labels, _TITLES: self.titles, _WEIGHTS: self.weights}
        info = self.info.model_copy(update={"digests": file_digests(files)})
        files[DESCRIPTION] = info.model_dump_json(indent=2).encode()
        write_folder(folder, files, private=bool(self.info.seen))

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read a model's folder, and check each file against its digest."""
        info = read_term_model_info(folder)
        labels, titles, weights = (
            read_checked(folder, name, info.digests, "terms")
            for name in (_LABELS, _TITLES, _WEIGHTS)
        )
        return cls(info, Concepts.model_validate_json(labels), titles, weights)


def read_term_model_info(folder: Path) -> TermModelInfo:
    """Read only the description of the term model in `folder`."""
    return read_description(folder, "terms", newest=2, parse=TermModelInfo.model_validate)
