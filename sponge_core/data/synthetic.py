"""Synthetic notes and clinics, for trying Sponge out. Their scores are no evidence of quality."""

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
import yaml
from numpy.typing import NDArray
from pydantic import BaseModel

from sponge_core.codes.resolver import Resolver
from sponge_core.data.partition import MOST_CLINICS
from sponge_core.data.splits import SHARES, split_of
from sponge_core.errors import require_within
from sponge_core.files import StrPath, write_folder

# Below 1, so that a few diagnoses are common in each mix and most are rare.
_MIX_CONCENTRATION = 0.6
_RETURN_RATE = 0.2
_NEGATION_RATE = 0.4
_DIRECTIONS = ("north", "south", "east", "west")


class _Phrases(BaseModel):
    """`phrases.yaml`: sentence frames by their part, and each code's name, short form and sign."""

    frames: dict[str, dict[str, list[str]]]
    diagnoses: dict[str, dict[str, tuple[str, str, str]]]


@dataclass(frozen=True)
class SyntheticSet:
    """One invented clinic's notes, as the content of a JSON Lines file."""

    language: str
    jsonl: bytes


@cache
def _phrases() -> _Phrases:
    content = files("sponge_core.data").joinpath("phrases.yaml").read_bytes()
    return _Phrases.model_validate(yaml.safe_load(content))


def synthetic_categories() -> list[str]:
    """Return the categories that synthetic notes can have."""
    matches = (Resolver().resolve(code) for code in _phrases().diagnoses)
    return sorted({match.categories[0] for match in matches if match})


def synthetic_datasets(count: int, largest: int, seed: int) -> list[SyntheticSet]:
    """Invent `count` sets of notes, from `largest` to a third of it, in each language in turn."""
    languages = list(_phrases().frames)
    sizes = np.geomspace(largest, largest / 3, count).round().astype(int).tolist()
    sets = []
    for place, size in enumerate(sizes):
        language, random = languages[place % len(languages)], np.random.default_rng([seed, place])
        mix = random.dirichlet([_MIX_CONCENTRATION] * len(_phrases().diagnoses)) + 0.01
        lines, patients, patient = [], _patient_ids(f"invented-{place}"), ""
        for number in range(1, size + 1):
            if number == 1 or random.random() >= _RETURN_RATE:
                patient = next(patients)
            text, codes = _invent_note(language, mix / mix.sum(), random)
            ids = {"id": f"synthetic-{place}-{number}", "patient_id": patient}
            lines.append(json.dumps({**ids, "text": text, "codes": codes}, ensure_ascii=False))
        sets.append(SyntheticSet(language, "".join(f"{line}\n" for line in lines).encode()))
    return sets


def _patient_ids(prefix: str) -> Iterator[str]:
    """Yield ids whose splits keep to their shares, so that no small clinic has an empty split."""
    ids, dealt = (f"{prefix}-{number}" for number in itertools.count(1)), dict.fromkeys(SHARES, 0)
    while True:
        due = min(dealt, key=lambda split: dealt[split] / SHARES[split])
        dealt[due] += 1
        yield next(patient for patient in ids if split_of(patient) == due)


def _invent_note(
    language: str, mix: NDArray[np.float64], random: np.random.Generator
) -> tuple[str, list[str]]:
    frames, diagnoses = _phrases().frames[language], _phrases().diagnoses

    def pick(choices: list[str]) -> str:
        return choices[random.integers(len(choices))]

    drawn = random.choice(list(diagnoses), size=random.integers(2, 5), replace=False, p=mix)
    denied, *codes = (str(code) for code in drawn)
    sentences = [str(s) for s in random.choice(frames["filler"], size=2, replace=False)]
    for code in codes:
        # Often only an abbreviation or a sign is given, which no ontology's title teaches.
        wording = random.integers(3)
        frame = pick(frames["sign"] if wording == 2 else frames["present"])
        sentences.append(frame.format(diagnoses[code][language][wording]))
    if random.random() < _NEGATION_RATE:
        sentences.append(pick(frames["absent"]).format(diagnoses[denied][language][0]))
    random.shuffle(sentences)
    opening = pick(frames["opening"]).format(age=random.integers(18, 91))
    return " ".join([opening, *sentences]), sorted(codes)


def synthesize(
    out: StrPath,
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
