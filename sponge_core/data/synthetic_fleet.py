"""Writes a folder of synthetic clinics, with a study file that runs them."""

from os import PathLike
from pathlib import Path

import yaml

from sponge_core.data.partition import MOST_CLINICS
from sponge_core.data.synthetic import synthetic_categories, synthetic_datasets
from sponge_core.errors import require_within
from sponge_core.files import write_folder

_DIRECTIONS = ("north", "south", "east", "west")


def synthesize(
    out: str | PathLike[str],
    *,
    clinics: int = 4,
    notes: int = 150,
    seed: int = 0,
    backbone: str | None = None,
) -> Path:
    """Write synthetic clinics to the new folder `out`, and return the path of their study file.

    The clinics differ in language, in their mix of diagnoses and in size: the largest has `notes`
    notes. The study file names `backbone`, if one is given.
    """
    require_within("clinics", clinics, 1, MOST_CLINICS)
    require_within("notes", notes, 30, 1_000_000)
    require_within("seed", seed, 0, 2**63 - 1)
    files, members = {}, {}
    for index, dataset in enumerate(synthetic_datasets(clinics, notes, seed)):
        lap, direction = divmod(index, len(_DIRECTIONS))
        name = f"{_DIRECTIONS[direction]}{lap + 1 if lap else ''}-{dataset.language}"
        files[f"{name}.jsonl"] = dataset.jsonl
        members[name] = {"data": f"{name}.jsonl"}
    if backbone and Path(backbone).expanduser().is_dir():
        backbone = str(Path(backbone).expanduser().resolve())
    study = {
        "name": "synthetic-fleet",
        "synthetic": True,
        "seed": seed,
        "model": {"pretrain_steps": 150, **({"backbone": backbone} if backbone else {})},
        "labels": synthetic_categories(),
        "clinics": members,
    }
    files["study.yaml"] = yaml.safe_dump(study, sort_keys=False, default_flow_style=None).encode()
    write_folder(Path(out), files)
    return Path(out) / "study.yaml"
