"""Studies and results made of random numbers, which a coordinator accepts like real ones."""

from collections.abc import Sequence

import numpy as np
import safetensors.numpy

from protocol.checkpoints.manifest import (
    BackbonePin,
    FileRef,
    HeadFile,
    Inheritance,
    LabelSpacePin,
    Manifest,
)
from protocol.jobs.offer import Files, JobOffer
from protocol.jobs.results import Evaluation, Result, Score, Training
from protocol.study.study import Study, Submission

_NO_DIGEST = "0" * 64


def blank_tensors(size: int, seed: Sequence[int]) -> bytes:
    """Return a safetensors file with `size` bytes of random values."""
    return safetensors.numpy.save({"t": np.random.default_rng(seed).random(size // 4, np.float32)})


def blank_study(
    clinics: Sequence[str],
    head_bytes: int = 400,
    inherits: Inheritance | None = None,
    **keys: object,
) -> tuple[Submission, Manifest, Files]:
    """Return the submission, genesis and files of a chain through `clinics`."""
    base = {"name": "blank", "model": {"epochs": 1}, "schedule": {"order": clinics}, "compare": []}
    base["genesis"] = {"model": inherits.checkpoint} if inherits else {}
    study = Study.model_validate({**base, "clinics": {name: {} for name in clinics}, **keys})
    sizes = enumerate((40, 80, head_bytes))
    files = [b"{}", b"[]", *(blank_tensors(size, (study.seed, place)) for place, size in sizes)]
    labels, titles, whitening, inputs, head = map(FileRef.of, files)
    genesis = Manifest(
        parents=(),
        clinic=None,
        sequence=(),
        job=None,
        method="sponge",
        settings=study.model,
        backbone=BackbonePin(name="none", weights=_NO_DIGEST),
        label_space=LabelSpacePin(name="none", version="0", code_map="none", categories=1),
        labels=labels,
        titles=titles,
        whitening=whitening,
        inputs=inputs,
        heads=(HeadFile(name="genesis", file=head),),
        software={},
        train_notes=None,
        inherits=inherits,
    )
    submission = Submission(
        study=study, clinics=tuple(clinics), titles=titles.sha256, backbone=_NO_DIGEST, threads=1
    )
    return submission, genesis, files


def blank_result(offer: JobOffer, head_bytes: int = 400) -> tuple[Result, Files]:
    """Return a valid result for `offer`, with its new files."""
    job, parent = offer.job, offer.parent
    if job.kind == "evaluate":
        figures = {"macro_ap": 0.5, "macro_auroc": 0.5, "micro_auroc": 0.5, "macro_prauc": 0.5}
        shares = {"notes": 10, "categories": 1, "wins": [1], "prototype_wins": [1]}
        score = Score.model_validate({"split": "test", "reading": "hydra", **figures, **shares})
        return Result(job=job.id, seconds=0, outcome=Evaluation(best="hydra", scores=(score,))), []
    inputs, head = blank_tensors(80, (job.seed, 0)), blank_tensors(head_bytes, (job.seed, 1))
    others = (earlier for earlier in parent.heads if earlier.name != job.clinic)
    changes = {
        "parents": (job.parent,),
        "clinic": job.clinic,
        "sequence": (*parent.sequence, job.clinic),
        "job": job,
        "inputs": FileRef.of(inputs),
        "heads": (*others, HeadFile(name=job.clinic, file=FileRef.of(head))),
    }
    training = Training(manifest=parent.model_copy(update=changes), losses=(1,), wins=(1,))
    return Result(job=job.id, seconds=0, outcome=training), [inputs, head]
