"""Between a model's files and a checkpoint's manifest."""

import platform
from collections.abc import Callable
from importlib.metadata import version

from protocol.checkpoints.derivation import with_model_labels
from protocol.checkpoints.manifest import (
    BackbonePin,
    FileRef,
    HeadFile,
    Inheritance,
    LabelSpacePin,
    Manifest,
    rounded_count,
)
from protocol.jobs.offer import Files, JobOffer
from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.titles import Titles
from sponge_core.model.files import ModelFiles
from sponge_core.model.settings import ModelSettings

_PACKAGES = ("sponge-fleet", "torch", "transformers", "adapters", "numpy", "flwr")


def model_files(manifest: Manifest, read: Callable[[str], bytes]) -> ModelFiles:
    """The model that `manifest` describes. `read` gives a file by its digest."""
    return ModelFiles(
        settings=ModelSettings.stored(manifest.settings),
        backbone_digest=manifest.backbone.weights,
        labels=LabelSpace.model_validate_json(read(manifest.labels.sha256)),
        titles=Titles.model_validate_json(read(manifest.titles.sha256)),
        whitening=read(manifest.whitening.sha256),
        inputs=read(manifest.inputs.sha256),
        heads={head.name: read(head.file.sha256) for head in manifest.heads},
    )


def genesis_checkpoint(
    model: ModelFiles, inherits: Inheritance | None = None
) -> tuple[Manifest, Files]:
    """The manifest of a genesis, and all its files."""
    labels, titles = (part.model_dump_json().encode() for part in (model.labels, model.titles))
    manifest = Manifest(
        parents=(),
        clinic=None,
        sequence=(),
        job=None,
        method=model.settings.method,
        settings=model.settings.model_dump(mode="json"),
        backbone=BackbonePin(name=model.settings.backbone, weights=model.backbone_digest),
        label_space=LabelSpacePin(
            categories=len(model.labels),
            **model.labels.model_dump(include={"name", "version", "code_map"}),
        ),
        labels=FileRef.of(labels),
        titles=FileRef.of(titles),
        whitening=FileRef.of(model.whitening),
        inputs=FileRef.of(model.inputs),
        heads=_heads(model),
        software=_software(),
        train_notes=None,
        inherits=inherits,
        model_labelled=inherits.model_labelled if inherits else (),
    )
    return manifest, [labels, titles, model.whitening, model.inputs, *model.heads.values()]


def child_checkpoint(
    model: ModelFiles,
    offer: JobOffer,
    notes: int,
    counts: tuple[int, ...] | None = None,
    model_labelled: bool = False,
) -> tuple[Manifest, Files]:
    """The manifest of `model`, trained for `offer`, and the files that training changed."""
    job, parent = offer.job, offer.parent
    *others, own = _heads(model)
    earlier = {head.name: head for head in parent.heads}
    changes = {
        "parents": (job.parent,),
        "clinic": job.clinic,
        "sequence": (*parent.sequence, job.clinic),
        "job": job,
        "settings": job.settings,
        "inputs": FileRef.of(model.inputs),
        "heads": (
            *(earlier[head.name] for head in others),
            own.model_copy(update={"counts": counts}),
        ),
        "software": _software(),
        "train_notes": rounded_count(notes),
    }
    if model_labelled:
        changes["model_labelled"] = with_model_labels(parent, job.clinic)
    return parent.model_copy(update=changes), [model.inputs, model.heads[job.clinic]]


def _heads(model: ModelFiles) -> tuple[HeadFile, ...]:
    return tuple(HeadFile(name=name, file=FileRef.of(head)) for name, head in model.heads.items())


def _software() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}
