"""Converts between a model's files and a checkpoint's manifest."""

import platform
from collections.abc import Callable
from importlib.metadata import version

from protocol.checkpoints.manifest import (
    BackbonePin,
    FileRef,
    HeadFile,
    Inheritance,
    LabelSpacePin,
    Manifest,
)
from protocol.jobs.offer import Files
from sponge_core.backbone.pin import Pin
from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.titles import Titles
from sponge_core.model.files import ModelFiles
from sponge_core.model.settings import ModelSettings
from sponge_core.reading_rules import FIRST_RULES

_PACKAGES = ("sponge-fleet", "torch", "transformers", "adapters", "numpy", "flwr")


def model_files(manifest: Manifest, read: Callable[[str], bytes]) -> ModelFiles:
    """Return the model that `manifest` describes. `read` returns a file, given its digest."""
    return ModelFiles(
        settings=ModelSettings.from_stored(manifest.settings),
        backbone_pin=pin_of(manifest.backbone),
        labels=LabelSpace.model_validate_json(read(manifest.labels.sha256)),
        titles=Titles.model_validate_json(read(manifest.titles.sha256)),
        whitening=read(manifest.whitening.sha256),
        inputs=read(manifest.inputs.sha256),
        heads={head.name: read(head.file.sha256) for head in manifest.heads},
    )


def pin_of(backbone: BackbonePin) -> Pin:
    """Return a manifest's pin of the backbone, in the form with which a copy is compared."""
    return Pin(backbone.weights, backbone.files, backbone.revision)


def genesis_checkpoint(
    model: ModelFiles, inherits: Inheritance | None = None
) -> tuple[Manifest, Files]:
    """Return the manifest and the files of a genesis, the first checkpoint of a study."""
    labels, titles = (part.model_dump_json().encode() for part in (model.labels, model.titles))
    pin, is_first_format = model.backbone_pin, model.labels.rules == FIRST_RULES
    if is_first_format:
        pin = Pin(pin.weights, {})
        inherits = inherits and inherits.model_copy(update={"earlier": ()})
    manifest = Manifest(
        format_version=1 if is_first_format else 2,
        parents=(),
        clinic=None,
        sequence=(),
        job=None,
        method=model.settings.method,
        settings=model.settings.model_dump(mode="json"),
        backbone=BackbonePin(name=model.settings.backbone, **pin._asdict()),
        label_space=LabelSpacePin(
            categories=len(model.labels),
            **model.labels.model_dump(include={"name", "version", "code_map", "rules"}),
        ),
        labels=FileRef.of(labels),
        titles=FileRef.of(titles),
        whitening=FileRef.of(model.whitening),
        inputs=FileRef.of(model.inputs),
        heads=head_files(model),
        software=software_versions(),
        train_notes=None,
        inherits=inherits,
        model_labelled=inherits.model_labelled if inherits else (),
    )
    return manifest, [labels, titles, model.whitening, model.inputs, *model.heads.values()]


def head_files(model: ModelFiles) -> tuple[HeadFile, ...]:
    """Return a manifest's entry for each of the model's heads, the newest last."""
    return tuple(HeadFile(name=name, file=FileRef.of(head)) for name, head in model.heads.items())


def software_versions() -> dict[str, str]:
    """Return the versions of Python and of the libraries that a manifest records."""
    return {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}
