"""A model as bytes, and as a folder on disk. Neither needs torch or the backbone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from sponge_core.backbone.pin import Pin
from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.titles import Titles
from sponge_core.evaluation.probabilities import Logits
from sponge_core.files import write_folder
from sponge_core.model.description import DESCRIPTION, file_digests, read_checked, read_description
from sponge_core.model.settings import ModelSettings
from sponge_core.reading_rules import FIRST_RULES

FORMAT_VERSION = 3
_HEAD_FILE = "head-{}.safetensors"


class Calibration(NamedTuple):
    """A slope and shift of logits (Platt's scaling), and the probability that counts as a yes."""

    slope: float = 1.0
    shift: float = 0.0
    threshold: float = 0.5

    def scaled(self, logits: Logits) -> NDArray[np.float64]:
        """Return the calibrated logits."""
        return self.slope * logits.astype(np.float64) + self.shift


class _Description(BaseModel, frozen=True, extra="forbid"):
    """The content of an exported model's `model.json`."""

    format_version: Literal[1, 2, 3]
    settings: ModelSettings
    backbone_digest: str
    backbone_files: dict[str, str] = Field({}, exclude_if=lambda files: not files)
    backbone_revision: str | None = Field(None, exclude_if=lambda revision: not revision)
    heads: list[str]
    best_heads: dict[str, str | None]
    calibrations: dict[str, Calibration] = {}
    digests: dict[str, str]


@dataclass(frozen=True)
class ModelFiles:
    """Everything of a model but its backbone. Weights are safetensors bytes, newest head last."""

    settings: ModelSettings
    backbone_pin: Pin
    labels: LabelSpace
    titles: Titles
    whitening: bytes
    inputs: bytes
    heads: Mapping[str, bytes]
    best_heads: Mapping[str, str | None] = field(default_factory=dict)
    """For each clinic, the head that did best on its dev notes. None stands for Hydra."""
    calibrations: Mapping[str, Calibration] = field(default_factory=dict)
    """For each clinic, the calibration of its best head."""

    def save(self, folder: Path, extra: Mapping[str, bytes] | None = None) -> None:
        """Write a new folder, with any `extra` files beside the model's own."""
        files = {
            "labels.json": self.labels.model_dump_json().encode(),
            "titles.json": self.titles.model_dump_json().encode(),
            "whitening.safetensors": self.whitening,
            "inputs.safetensors": self.inputs,
            **{_HEAD_FILE.format(n): head for n, head in enumerate(self.heads.values())},
        }
        pin = self.backbone_pin
        description = _Description(
            # A model that needs nothing of format 3 stays open to the releases before it.
            format_version=FORMAT_VERSION if pin.files or self.labels.rules != FIRST_RULES else 2,
            settings=self.settings,
            backbone_digest=pin.weights,
            backbone_files=dict(pin.files),
            backbone_revision=pin.revision,
            heads=list(self.heads),
            best_heads=dict(self.best_heads),
            calibrations=dict(self.calibrations),
            digests=file_digests(files),
        )
        content = description.model_dump_json(indent=2).encode()
        write_folder(folder, {**files, **(extra or {}), DESCRIPTION: content})

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read a folder, and check each file against its digest."""
        description = read_description(folder, "diagnoses", FORMAT_VERSION, _parse_description)

        def read(name: str) -> bytes:
            return read_checked(folder, name, description.digests, "diagnoses")

        return cls(
            settings=description.settings,
            backbone_pin=Pin(
                description.backbone_digest,
                description.backbone_files,
                description.backbone_revision,
            ),
            labels=LabelSpace.model_validate_json(read("labels.json")),
            titles=Titles.model_validate_json(read("titles.json")),
            whitening=read("whitening.safetensors"),
            inputs=read("inputs.safetensors"),
            heads={name: read(_HEAD_FILE.format(n)) for n, name in enumerate(description.heads)},
            best_heads=description.best_heads,
            calibrations=description.calibrations,
        )


def _parse_description(stored: dict[str, Any]) -> _Description:
    return _Description(**stored | {"settings": ModelSettings.from_stored(stored["settings"])})
