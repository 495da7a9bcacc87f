"""Files of notes: `data check`, `data synth`, and the `demo` that runs on synthetic ones."""

import tempfile
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from sponge_core.data.check import DataCheck, check_notes
from sponge_core.data.synth import invent_sets, synthetic_categories
from sponge_core.errors import InputError
from sponge_core.files import write_folder
from sponge_core.progress import Progress, silent

if TYPE_CHECKING:
    from deploy.runs import Outcome

_PLACES = ("north", "south", "east", "west")
_MOST_CLINICS = 200
_NOTE_LIMITS = (30, 1_000_000)


def check_data(notes: str | PathLike[str]) -> DataCheck:
    """What a file of notes holds, and what would be left out."""
    return check_notes(Path(notes))


def synthesize(
    out: str | PathLike[str],
    *,
    clinics: int = 4,
    notes: int = 150,
    seed: int = 0,
    backbone: str | None = None,
) -> Path:
    """Write synthetic clinics, the largest with `notes` notes. Returns their study file."""
    limits = {"clinics": (1, _MOST_CLINICS), "notes": _NOTE_LIMITS, "seed": (0, 2**63 - 1)}
    for (name, (least, most)), given in zip(limits.items(), (clinics, notes, seed), strict=True):
        if not least <= given <= most:
            raise InputError(f"--{name} is {given}. Give a number from {least} to {most:,}.")
    files, members = {}, {}
    for place, one in enumerate(invent_sets(clinics, notes, seed)):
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
