"""Synthetic clinics with their study file, and the demo that runs them."""

import tempfile
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from sponge_core.data.partition import MOST_CLINICS, require_within
from sponge_core.data.synthetic import synthetic_categories, synthetic_datasets
from sponge_core.files import write_folder
from sponge_core.progress import Progress, silent

if TYPE_CHECKING:
    pass
    from deploy.simulation.simulate import Outcome


_PLACES = ("north", "south", "east", "west")
_NOTE_LIMITS = (30, 1_000_000)


def synthesize(
    out: str | PathLike[str],
    *,
    clinics: int = 4,
    notes: int = 150,
    seed: int = 0,
    backbone: str | None = None,
) -> Path:
    """Write synthetic clinics, the largest with `notes` notes. Returns their study file."""
    require_within("clinics", clinics, 1, MOST_CLINICS)
    require_within("notes", notes, *_NOTE_LIMITS)
    require_within("seed", seed, 0, 2**63 - 1)
    files, members = {}, {}
    for place, one in enumerate(synthetic_datasets(clinics, notes, seed)):
        lap, corner = divmod(place, len(_PLACES))
        name = f"{_PLACES[corner]}{lap + 1 if lap else ''}-{one.language}"
        files[f"{name}.jsonl"] = one.jsonl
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


def demo(
    out: str | PathLike[str] = "runs/demo",
    *,
    backbone: str | None = None,
    progress: Progress = silent,
) -> "Outcome":
    """Simulate four synthetic clinics in the folder `out`."""
    from deploy.simulation.simulate import simulate

    with tempfile.TemporaryDirectory(prefix="sponge-demo-") as folder:
        return simulate(synthesize(folder, backbone=backbone), out, progress=progress)
