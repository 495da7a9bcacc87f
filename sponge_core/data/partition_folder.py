"""`data partition`: one corpus as a folder of clinics, with a study file that runs."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, cast, get_args

import yaml

from sponge_core.codes.ccsr import ccsr_map
from sponge_core.codes.parsing import Code, codes_as_fields
from sponge_core.data.free_text import corrections_of
from sponge_core.data.notes import Note, NoteFile, notes_in_split
from sponge_core.data.partition import (
    MOST_CLINICS,
    Skew,
    by_group,
    by_patient,
    deal,
    label_space,
    require_within,
    splits_of,
)
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError
from sponge_core.files import atomic_write_folder
from sponge_core.split_names import SPLITS, Split
from sponge_core.tables.writing import json_line

RESERVED_NAMES = ("genesis", "latest")
_MARK = "# Written by `sponge data partition`.\n"


@dataclass(frozen=True)
class ClinicShare:
    name: str
    role: str
    notes: int
    patients: int
    splits: dict[str, int]
    commonest: list[str]


@dataclass(frozen=True)
class Partition:
    study: Path
    picture: Path
    clinics: list[ClinicShare]
    warnings: list[str]


def partition(
    notes: str | PathLike[str],
    out: str | PathLike[str],
    *,
    clinics: int | None = None,
    skew: str = "none",
    alpha: float = 0.5,
    by: str | None = None,
    seed: int = 0,
    labels: str | PathLike[str] | None = None,
    **reading: Any,
) -> Partition:
    """Into `clinics` clinics, or into one for each value of the column `by`."""
    from sponge_core.data.partition_plot import mix_png

    _require_sound(clinics, skew, alpha, by, seed)
    folder, settings = Path(out), ReadOptions.of(**reading)
    _require_replaceable(folder, Path(notes))
    space = label_space(labels)
    asked = replace(settings, columns={**settings.columns, "group": (by,)}) if by else settings
    file = NoteFile(Path(notes), asked, space, keep_texts=False)
    usable = notes_in_split([note for note in file.notes if note.usable], None, file.source.name)
    patients, warnings = by_patient(usable), file.warnings()
    if by:
        homes = _sites(file, patients, by, warnings)
    else:
        count = clinics or 4
        dealt = deal(patients, count, cast(Skew, skew), alpha, seed)
        homes = {patient: f"clinic-{n + 1:0{len(str(count))}}" for patient, n in dealt.items()}
    members: dict[str, list[Note]] = {name: [] for name in sorted(set(homes.values()))}
    for note in usable:
        members[homes[note.patient_id]].append(note)
    shares = [_split_up(name, own, file, warnings) for name, own in members.items()]
    if not any(share.role == "train" for share in shares):
        raise InputError(f"{file.source.name}: no clinic has three patients. Give another --by.")
    titles = space.titles if space else ccsr_map(settings.ccsr_file).titles
    with atomic_write_folder(folder) as draft:
        _write_notes(file, homes, draft)
        (draft / "mix.png").write_bytes(mix_png(members, titles))
        shared = {"labels": labels, "ccsr_file": settings.ccsr_file}
        (draft / "study.yaml").write_text(
            _study(folder, shares, seed, shared, _in_words(file)), "utf-8"
        )
    return Partition(folder / "study.yaml", folder / "mix.png", shares, warnings)


def _require_sound(clinics: int | None, skew: str, alpha: float, by: str | None, seed: int) -> None:
    if skew not in get_args(Skew):
        raise InputError(f"There is no skew '{skew}'. Choose none, diagnoses or sizes.")
    if by is not None and (clinics is not None or skew != "none" or not by):
        raise InputError(
            "--by names a column whose values are the clinics. Give no --clinics or --skew."
        )
    if not 0.01 <= alpha <= 1e6:
        raise InputError(f"--alpha is {alpha}. Give a number from 0.01, for the most skew, upward.")
    require_within("clinics", 1 if clinics is None else clinics, 1, MOST_CLINICS)
    require_within("seed", seed, 0, 2**63 - 1)


def _require_replaceable(folder: Path, notes: Path) -> None:
    if not folder.exists():
        return
    study, names = folder / "study.yaml", set()
    if (
        folder.is_dir()
        and study.is_file()
        and (text := study.read_text("utf-8", "replace")).startswith(_MARK)
    ):
        names = {"study.yaml", "mix.png", *re.findall(r"[\w-]+\.jsonl", text)}
    if not folder.is_dir() or any(path.name not in names for path in folder.iterdir()):
        raise InputError(f"{folder} holds more than an earlier partition. Name a new folder.")
    if notes.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{folder} holds the notes themselves. Name a new folder.")


def _sites(
    file: NoteFile, patients: Mapping[str, Sequence[Note]], by: str, warnings: list[str]
) -> dict[str, str]:
    """Each patient's clinic, with a name that a study file and every file system accept."""
    groups = by_group(patients)
    if lacking := next((own for patient, own in patients.items() if patient not in groups), None):
        raise InputError(
            f"{file.source.where(lacking[0].line)}: '{by}' is blank in every note of this patient. "
            "Fill it in, or give another --by."
        )
    if len(values := sorted(set(groups.values()))) > MOST_CLINICS:
        raise InputError(
            f"{file.source.name}: '{by}' has {len(values)} values, and the limit is {MOST_CLINICS} "
            "clinics. Give another --by."
        )
    if moved := sum(len({n.group for n in own if n.group}) > 1 for own in patients.values()):
        warnings.append(f"Patients with notes at several sites, each kept whole at one: {moved}.")
    names, taken = {}, Counter(RESERVED_NAMES)
    for value in values:
        name = re.sub(r"[\W_]+", "-", value)[:40].strip("-") or "site"
        while taken[name.casefold()]:
            taken[name.casefold()] += 1
            name = f"{name}-{taken[name.casefold()]}"
        names[value], taken[name.casefold()] = name, 1
    return {patient: names[group] for patient, group in groups.items()}


def _split_up(name: str, notes: list[Note], file: NoteFile, warnings: list[str]) -> ClinicShare:
    splits = splits_of(notes, file.split_is_given, file.reading.split_seed)
    trains = len(set(splits.values())) == len(SPLITS)
    if not trains:
        warnings.append(f"Clinic '{name}' has under three patients, so it only evaluates.")
    elif file.split_is_given and any(splits[note.patient_id] != note.split for note in notes):
        warnings.append(f"Clinic '{name}' lacked one of the given splits, so it was split anew.")
    counts: defaultdict[Split, int] = defaultdict(int)
    for note in notes:
        note.split = splits[note.patient_id]
        counts[note.split] += 1
    categories = Counter(category for note in notes for category in sorted(note.categories))
    return ClinicShare(
        name=name,
        role="train" if trains else "evaluate",
        notes=len(notes),
        patients=len(splits),
        splits={split: counts[split] for split in SPLITS},
        commonest=[category for category, _ in categories.most_common(3)],
    )


def _write_notes(file: NoteFile, homes: Mapping[str, str], folder: Path) -> None:
    with ExitStack() as stack:
        streams = {
            name: stack.enter_context((folder / f"{name}.jsonl").open("w", encoding="utf-8"))
            for name in set(homes.values())
        }
        for note in (note for note in file.with_texts() if note.usable):
            # A clinic's file must read the same by itself, with no settings and no other codes.
            codes = [
                settled
                for code, one in zip(note.codes, note.labelled, strict=True)
                for settled in (
                    map(Code, one.categories)
                    if one.way == "own"
                    else [code._replace(version=one.version or code.version)]
                )
            ]
            about = {"patient_id": note.given_patient_id, "language": note.language}
            row = {"id": note.id, **{k: v for k, v in about.items() if v}, "split": note.split}
            row |= {"text": note.text, **codes_as_fields(codes)}  # type: ignore[dict-item]
            streams[homes[note.patient_id]].write(json_line(row))


def _in_words(file: NoteFile) -> dict[str, str]:
    """Diagnoses in words stay so, and every clinic reads them as the corpus was read."""
    own = file.reading
    corrections = own.term_model and corrections_of(file.source.path, own)
    paths = {
        "term_model": own.term_model,
        "term_backbone": own.term_backbone,
        "corrections": corrections,
    }
    return {key: str(path.absolute()) for key, path in paths.items() if path}


def _study(
    folder: Path,
    shares: Sequence[ClinicShare],
    seed: int,
    files: Mapping[str, Any],
    reading: Mapping[str, str],
) -> str:
    study = {
        "name": folder.resolve().name or "partition",
        "seed": seed,
        **{key: str(Path(path).absolute()) for key, path in files.items() if path},
        "clinics": {
            one.name: {"data": f"{one.name}.jsonl", "role": one.role, **reading} for one in shares
        },
    }
    return _MARK + yaml.safe_dump(
        study, sort_keys=False, allow_unicode=True, default_flow_style=None
    )
