"""`sponge data partition`: writing one corpus as a folder of clinics, with a study that runs."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast, get_args
from warnings import catch_warnings, filterwarnings

import yaml

from sponge_core.codes.ccsr import ccsr_map
from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.parsing import Code, codes_as_fields
from sponge_core.data.notes import Note, NoteFile
from sponge_core.data.partition import MOST_CLINICS, Skew, by_group, by_patient, deal, splits_of
from sponge_core.data.read_options import ReadOptions
from sponge_core.errors import InputError, require_within
from sponge_core.files import StrPath, atomic_write_folder
from sponge_core.split_names import SPLITS
from sponge_core.tables.writing import json_line

RESERVED_NAMES = ("genesis", "latest")
"""Names that a study refuses for a clinic. `protocol` has the same list."""
_MARK = "# Written by `sponge data partition`.\n"
_FILES_MARK = "# A new partition into this folder replaces: "
_CLINIC_FILE = re.compile(r"[\w-]+\.jsonl")
_CATEGORIES_DRAWN = 20
_STYLE = {"font.size": 9, "text.parse_math": False, "figure.constrained_layout.use": True}


@dataclass(frozen=True)
class ClinicShare:
    """One clinic's share of the corpus: its size, its splits and its commonest categories."""

    name: str
    role: str
    notes: int
    patients: int
    splits: dict[str, int]
    commonest: list[str]


@dataclass(frozen=True)
class Partition:
    """What `partition` wrote: a study file, a picture, and the notes of each clinic."""

    study: Path
    picture: Path
    clinics: list[ClinicShare]
    warnings: list[str]


def partition(
    notes: StrPath,
    out: StrPath,
    *,
    clinics: int | None = None,
    skew: str = "none",
    alpha: float = 0.5,
    by: str | None = None,
    seed: int = 0,
    labels: StrPath | None = None,
    **reading: Any,
) -> Partition:
    """Divide a corpus by patient into `clinics` clinics, or one for each value of column `by`."""
    _check_options(clinics, skew, alpha, by, seed)
    folder, options = Path(out), ReadOptions.of(**reading)
    _require_replaceable(folder, Path(notes))
    ccsr = ccsr_map(options.ccsr_file)
    space = None if labels is None else LabelSpace.of_table(Path(labels), ccsr)
    if by:
        options = replace(options, columns={**options.columns, "group": (by,)})
    file = NoteFile(Path(notes), options, space, keep_texts=False)
    usable = file.notes_in(None)
    patients, warnings = by_patient(usable), file.warnings()
    if by:
        clinic_of = _clinics_by_column(file, patients, by, warnings)
    else:
        count = clinics or 4
        dealt = deal(patients, count, cast(Skew, skew), alpha, seed)
        clinic_of = {patient: f"clinic-{n + 1:0{len(str(count))}}" for patient, n in dealt.items()}
    members: dict[str, list[Note]] = {name: [] for name in sorted(set(clinic_of.values()))}
    for note in usable:
        members[clinic_of[note.patient_id]].append(note)
    shares = [_split_clinic(name, members[name], file, warnings) for name in members]
    if not any(share.role == "train" for share in shares):
        raise InputError(f"{file.source.name}: no clinic has three patients. Give another --by.")
    titles = space.titles if space else ccsr.titles
    with atomic_write_folder(folder) as temporary:
        _write_notes(file, clinic_of, temporary)
        _draw_mix(temporary / "mix.png", members, titles)
        study = _study_yaml(folder, shares, seed, labels, file)
        (temporary / "study.yaml").write_text(study, "utf-8")
    return Partition(folder / "study.yaml", folder / "mix.png", shares, warnings)


def _check_options(clinics: int | None, skew: str, alpha: float, by: str | None, seed: int) -> None:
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
    """Refuse a folder that holds anything but an earlier partition."""
    if not folder.exists():
        return
    study = folder / "study.yaml"
    text = study.read_text("utf-8", "replace") if study.is_file() else ""
    names = []
    if text.startswith(_MARK):
        # A clinic that the user has added to the study since is not among the listed files.
        listed = re.search(f"{_FILES_MARK}.*", text)
        names = ["study.yaml", "mix.png", *_CLINIC_FILE.findall(listed[0] if listed else text)]
    if not folder.is_dir() or any(path.name not in names for path in folder.iterdir()):
        raise InputError(f"{folder} holds more than an earlier partition. Name a new folder.")
    if notes.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{folder} holds the notes themselves. Name a new folder.")


def _clinics_by_column(
    file: NoteFile, patients: Mapping[str, Sequence[Note]], by: str, warnings: list[str]
) -> dict[str, str]:
    """Return each patient's clinic, named so that a study and every file system accept it."""
    groups = by_group(patients)
    if lacking := next((patients[patient] for patient in patients if patient not in groups), None):
        raise InputError(
            f"{file.source.where(lacking[0].line)}: '{by}' is blank in every note of this patient. "
            "Fill it in, or give another --by."
        )
    if len(values := sorted(set(groups.values()))) > MOST_CLINICS:
        raise InputError(
            f"{file.source.name}: '{by}' has {len(values)} values, and the limit is {MOST_CLINICS} "
            "clinics. Give another --by."
        )
    if moved := sum(len({n.group for n in notes if n.group}) > 1 for notes in patients.values()):
        warnings.append(f"Patients with notes at several sites, each kept whole at one: {moved}.")
    names, taken = {}, Counter(RESERVED_NAMES)
    for value in values:
        name = re.sub(r"[\W_]+", "-", value)[:40].strip("-") or "site"
        while taken[name.casefold()]:
            taken[name.casefold()] += 1
            name = f"{name}-{taken[name.casefold()]}"
        names[value], taken[name.casefold()] = name, 1
    return {patient: names[group] for patient, group in groups.items()}


def _split_clinic(name: str, notes: list[Note], file: NoteFile, warnings: list[str]) -> ClinicShare:
    """Set the split of each of a clinic's notes, and return the clinic's share."""
    splits = splits_of(notes, file.reading.split_seed)
    trains = len(set(splits.values())) == len(SPLITS)
    if not trains:
        warnings.append(f"Clinic '{name}' has under three patients, so it only evaluates.")
    elif any(splits[note.patient_id] != note.split for note in notes):
        warnings.append(
            f"Clinic '{name}' had no patient in one of the splits, so it was split anew."
        )
    for note in notes:
        note.split = splits[note.patient_id]
    categories = Counter(category for note in notes for category in sorted(note.categories))
    return ClinicShare(
        name=name,
        role="train" if trains else "evaluate",
        notes=len(notes),
        patients=len(splits),
        splits={split: sum(note.split == split for note in notes) for split in SPLITS},
        commonest=[category for category, _ in categories.most_common(3)],
    )


def _write_notes(file: NoteFile, clinic_of: Mapping[str, str], folder: Path) -> None:
    with ExitStack() as stack:
        streams = {
            name: stack.enter_context((folder / f"{name}.jsonl").open("w", encoding="utf-8"))
            for name in set(clinic_of.values())
        }
        for note in (note for note in file.with_texts() if note.usable):
            about = {"patient_id": note.given_patient_id, "language": note.language}
            about = {key: value for key, value in about.items() if value}
            row = {"id": note.id, **about, "split": note.split, "text": note.text}
            codes = codes_as_fields(_settled_codes(note))
            streams[clinic_of[note.patient_id]].write(json_line({**row, **codes}))


def _settled_codes(note: Note) -> list[Code]:
    """Return a note's codes so that they read the same with no settings and no other notes."""
    codes: list[Code] = []
    for code, label in zip(note.codes, note.labelled, strict=True):
        if label.way == "own":
            codes += map(Code, label.categories)
        else:
            codes.append(code._replace(version=label.version or code.version))
    return codes


def _study_yaml(
    folder: Path, shares: Sequence[ClinicShare], seed: int, labels: object, file: NoteFile
) -> str:
    def absolute(**paths: Any) -> dict[str, str]:
        return {key: str(Path(path).absolute()) for key, path in paths.items() if path}

    options = file.reading
    # Diagnoses in words stay words, so every clinic needs the corpus's term model and corrections.
    reading = absolute(
        term_model=options.term_model,
        term_backbone=options.term_backbone,
        corrections=options.term_model and options.corrections_for(file.source.path),
    )
    if file.edition:  # One clinic's codes may be too few to tell it.
        reading["icd10_edition"] = file.edition
    study = {
        "name": folder.resolve().name or "partition",
        "seed": seed,
        **absolute(labels=labels, ccsr_file=options.ccsr_file),
        "clinics": {s.name: {"data": f"{s.name}.jsonl", "role": s.role, **reading} for s in shares},
    }
    text = yaml.safe_dump(study, sort_keys=False, allow_unicode=True, default_flow_style=None)
    files = " ".join(f"{share.name}.jsonl" for share in shares)
    return f"{_MARK}{_FILES_MARK}{files}\n{text}"


def _draw_mix(path: Path, clinics: Mapping[str, Sequence[Note]], titles: Mapping[str, str]) -> None:
    """Draw each clinic's number of notes, and its share of each common category, as a PNG."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    counts = {name: Counter(c for n in clinics[name] for c in n.categories) for name in clinics}
    overall = sum(counts.values(), Counter[str]())
    common = sorted(overall, key=lambda c: (-overall[c], c))[:_CATEGORIES_DRAWN] or [""]
    shares = [[counts[name][c] / len(clinics[name]) for name in clinics] for c in common]
    places = range(len(clinics))
    with matplotlib.rc_context(_STYLE), catch_warnings():  # type: ignore[arg-type, unused-ignore]
        filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure((6 + 0.35 * max(8, len(clinics)), 3 + 0.25 * len(common)))
        sizes, grid = figure.subplots(2, sharex=True, height_ratios=(6, 2 + len(common)))
        bars = sizes.bar(places, list(map(len, clinics.values())), color="#0b7285")
        sizes.bar_label(bars, size=7)
        sizes.set_ylabel("notes")
        sizes.spines[["top", "right"]].set_visible(False)
        cells = grid.imshow(shares, aspect="auto", cmap="GnBu", vmin=0, interpolation="nearest")
        grid.set_xticks(places, list(clinics), rotation=90)
        grid.set_yticks(range(len(common)), [f"{titles.get(c, '')[:45]}  {c}" for c in common])
        label = "share of the clinic's notes"
        figure.colorbar(cells, ax=grid, label=label, format=PercentFormatter(1))
        figure.savefig(path, dpi=110)
