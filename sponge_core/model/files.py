"""A model as bytes, and as a folder on disk. Neither needs torch or the backbone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.titles import Titles
from sponge_core.evaluation.probabilities import Logits
from sponge_core.files import write_folder
from sponge_core.model.description import DESCRIPTION, file_digests, read_checked, read_description
from sponge_core.model.settings import ModelSettings


class Calibration(NamedTuple):
    """Platt's scaling, and the probability from which a category is then said to apply."""

    slope: float = 1.0
    shift: float = 0.0
    threshold: float = 0.5

    def scaled(self, logits: Logits) -> NDArray[np.float64]:
        return self.slope * logits.astype(np.float64) + self.shift


FORMAT_VERSION = 2


class _Index(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1, 2] = 2
    settings: ModelSettings
    backbone_digest: str
    heads: list[str]
    best_heads: dict[str, str | None]
    calibrations: dict[str, Calibration] = {}
    digests: dict[str, str]


@dataclass(frozen=True)
class ModelFiles:
    settings: ModelSettings
    backbone_digest: str
    labels: LabelSpace
    titles: Titles
    whitening: bytes
    inputs: bytes
    heads: Mapping[str, bytes]
    """By name, the newest last."""
    best_heads: Mapping[str, str | None] = field(default_factory=dict)
    """For a named set of dev notes, the head that did best on it. None stands for Hydra."""
    calibrations: Mapping[str, Calibration] = field(default_factory=dict)
    """Of that reading, on those dev notes."""

    def save(self, folder: Path, extra: Mapping[str, bytes] | None = None) -> None:
        """Write a new folder, with any `extra` files beside the model's own."""
        files = {
            "labels.json": self.labels.model_dump_json().encode(),
            "titles.json": self.titles.model_dump_json().encode(),
            "whitening.safetensors": self.whitening,
            "inputs.safetensors": self.inputs,
            **{_head_file(place): head for place, head in enumerate(self.heads.values())},
        }
        index = _Index(
            settings=self.settings,
            backbone_digest=self.backbone_digest,
            heads=list(self.heads),
            best_heads=dict(self.best_heads),
            calibrations=dict(self.calibrations),
            digests=file_digests(files),
        )
        described = index.model_dump_json(indent=2).encode()
        write_folder(folder, {**files, **(extra or {}), DESCRIPTION: described})

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read a folder, and check each file against its digest."""
        index = read_description(folder, "diagnoses", FORMAT_VERSION, _parsed)

        def read(name: str) -> bytes:
            return read_checked(folder, name, index.digests, "diagnoses")

        return cls(
            settings=index.settings,
            backbone_digest=index.backbone_digest,
            labels=LabelSpace.model_validate_json(read("labels.json")),
            titles=Titles.model_validate_json(read("titles.json")),
            whitening=read("whitening.safetensors"),
            inputs=read("inputs.safetensors"),
            heads={name: read(_head_file(place)) for place, name in enumerate(index.heads)},
            best_heads=index.best_heads,
            calibrations=index.calibrations,
        )


def _head_file(place: int) -> str:
    return f"head-{place}.safetensors"


def _parsed(stored: dict[str, Any]) -> _Index:
    return _Index(**stored | {"settings": ModelSettings.stored(stored["settings"])})
