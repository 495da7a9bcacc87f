"""Writes small studies whose notes hold marker words and ids, so that a leak can be found."""

import itertools
import json

import yaml

from sponge_core.data.splits import split_of
from sponge_core.data.synthetic import synthetic_categories, synthetic_datasets

MARKERS = ("zanzibarquokka", "NOTEID7731", "PATIENTID4409")

# Model settings that fit the tiny backbone and train in about a second.
TINY = {
    "dimensions": 24,
    "adapter_reduction": 4,
    "titles_per_language": 3,
    "pretrain_steps": 6,
    "epochs": 2,
    "window": 24,
    "warmup_steps": 2,
}


def write_notes(path, records):
    """Write `records` to `path` as JSON Lines, and return the path."""
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records), "utf-8")
    return path


def id_in(split, prefix):
    """Return a patient id that begins with `prefix` and falls in `split`."""
    return next(id_ for n in itertools.count() if split_of(id_ := f"{prefix}-{n}") == split)


def marked_records(synthetic):
    """Return a synthetic clinic's records, with a marker in each text and in each id."""
    word, note, patient = MARKERS
    return [
        {
            "id": f"{note}-{record['id']}",
            "patient_id": id_in(
                split_of(record["patient_id"]), f"{patient}-{record['patient_id']}"
            ),
            "text": f"{record['text']} {word}",
            "codes": record["codes"],
        }
        for record in map(json.loads, synthetic.jsonl.splitlines())
    ]


def write_study(folder, backbone, model=None, notes=54, **keys):
    """Write the notes of `north`, `south` and `east` and a study of them. Return its file.

    `model` changes the `TINY` settings, and `keys` replace the study file's top-level keys.
    `north` has this many `notes`, and the others have fewer.
    """
    folder.mkdir(parents=True, exist_ok=True)
    for name, synthetic in zip(
        ("north", "south", "east"), synthetic_datasets(3, notes, 0), strict=True
    ):
        write_notes(folder / f"{name}.jsonl", marked_records(synthetic))
    study = {
        "name": "small study",
        "model": {"backbone": str(backbone), **TINY, **(model or {})},
        "labels": synthetic_categories(),
        "clinics": {
            "south": {"data": "south.jsonl"},
            "north": {"data": "north.jsonl"},
            "east": {"data": "east.jsonl", "role": "evaluate"},
        },
        **keys,
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False), "utf-8")
    return folder / "study.yaml"


def markers_in(content):
    """Return the markers that the bytes `content` hold, in UTF-8 or UTF-16 and in any case."""
    lowered = content.lower()
    return {
        marker
        for marker in MARKERS
        for encoding in ("utf-8", "utf-16-le")
        if marker.lower().encode(encoding) in lowered
    }
