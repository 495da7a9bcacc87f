"""Files of notes: `data check`, `data import`, `data synth`, and the `demo` on synthetic ones."""

import tempfile
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from sponge_core.codes.labels import LabelSpace
from sponge_core.data.check import DataCheck, check_notes
from sponge_core.data.reading import Reading
from sponge_core.data.synth import invent_sets, synthetic_categories
from sponge_core.errors import InputError
from sponge_core.files import write_folder
from sponge_core.progress import Progress, silent

if TYPE_CHECKING:
    from deploy.runs import Outcome
    from sponge_core.sources.importing import ImportSummary

_PLACES = ("north", "south", "east", "west")
MOST_CLINICS = 200
_NOTE_LIMITS = (30, 1_000_000)


def check_data(
    notes: str | PathLike[str], *, labels: str | PathLike[str] | None = None, **reading: Any
) -> DataCheck:
    """What a file of notes holds, and what would be left out. `labels` is a study's own table."""
    return check_notes(Path(notes), Reading.of(**reading), label_space(labels))


def import_data(
    source: str,
    paths: str | PathLike[str] | Sequence[str | PathLike[str]],
    out: str | PathLike[str],
    *,
    recipe: str = "default",
    language: str | None = None,
    full_text: bool = False,
    **reading: Any,
) -> "ImportSummary":
    """Write the notes of a named source, which lies in `paths`, to `out` as JSON Lines."""
    from sponge_core.sources.importing import import_notes

    if reading.get("term_model"):
        raise InputError("`data import` reads codes, and takes no `term_model`. Leave it out.")
    places = [Path(one) for one in ([paths] if isinstance(paths, str | PathLike) else paths)]
    return import_notes(
        source, places, Path(out), Reading.of(**reading), recipe, language, full_text
    )


def label_space(table: str | PathLike[str] | None) -> LabelSpace | None:
    return None if table is None else LabelSpace.of_table(Path(table))


def require_within(option: str, given: int, least: int, most: int) -> None:
    if not least <= given <= most:
        raise InputError(f"--{option} is {given}. Give a number from {least} to {most:,}.")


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
