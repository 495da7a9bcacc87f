"""Small studies whose notes carry marker words and ids."""

import json

import yaml

from sponge_core.data.synthetic import synthetic_categories, synthetic_datasets

MARKERS = ("zanzibarquokka", "NOTEID7731", "PATIENTID4409")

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
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records), "utf-8")
    return path


def marked_records(synthetic):
    word, note, patient = MARKERS
    return [
        {
            "id": f"{note}-{record['id']}",
            "patient_id": f"{patient}-{record['patient_id']}",
            "text": f"{record['text']} {word}",
            "codes": record["codes"],
        }
        for record in map(json.loads, synthetic.jsonl.splitlines())
    ]


def write_study(folder, backbone, model=None, **keys):
    folder.mkdir(parents=True, exist_ok=True)
    for name, synthetic in zip(
        ("north", "south", "east"), synthetic_datasets(3, 90, 0), strict=True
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
    spellings = [(m, m.encode(encoding)) for m in MARKERS for encoding in ("utf-8", "utf-16-le")]
    return {marker for marker, spelt in spellings if spelt.lower() in content.lower()}
