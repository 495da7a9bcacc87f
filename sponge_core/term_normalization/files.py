"""A term model as bytes, and as a folder on disk. Neither needs torch or the backbone."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from sponge_core.files import write_folder
from sponge_core.model.description import DESCRIPTION, file_digests, read_checked, read_description
from sponge_core.term_normalization.concepts import Concepts
from sponge_core.term_normalization.ontology import Ontology, Term
from sponge_core.term_normalization.settings import TermSettings

FORMAT_VERSION = 1
_LABELS, _TITLES, _WEIGHTS = "labels.json", "titles.json", "weights.safetensors"


class TermModelInfo(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1] = 1
    kind: Literal["terms"] = "terms"
    settings: TermSettings
    backbone_digest: str
    threshold: float = Field(ge=0, allow_inf_nan=False)
    seen: list[str]
    """The concepts of the examples that it was given, whether its mode learns from them or not."""
    digests: dict[str, str] = {}


@dataclass(frozen=True, repr=False)
class TermFiles:
    about: TermModelInfo
    concepts: Concepts
    titles: bytes
    """The ontology's terms, as JSON. Only training again needs them."""
    weights: bytes

    @property
    def ontology(self) -> Ontology:
        return Ontology(self.concepts, [Term(*one) for one in json.loads(self.titles)])

    def save(self, folder: Path) -> None:
        """Examples can be read back from a model, so only its owner may read one that had any."""
        labels = self.concepts.model_dump_json().encode()
        files = {_LABELS: labels, _TITLES: self.titles, _WEIGHTS: self.weights}
        about = self.about.model_copy(update={"digests": file_digests(files)})
        files[DESCRIPTION] = about.model_dump_json(indent=2).encode()
        write_folder(folder, files, private=bool(self.about.seen))

    @classmethod
    def load(cls, folder: Path) -> Self:
        about = read_term_model_info(folder)
        labels, titles, weights = (
            read_checked(folder, name, about.digests, "terms")
            for name in (_LABELS, _TITLES, _WEIGHTS)
        )
        return cls(about, Concepts.model_validate_json(labels), titles, weights)


def read_term_model_info(folder: Path) -> TermModelInfo:
    return read_description(folder, "terms", FORMAT_VERSION, TermModelInfo.model_validate)
