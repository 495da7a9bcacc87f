"""Time `data import mimic` against plain `csv`, on invented files of MIMIC-IV's size.

python -m benchmarks.intake
"""

import argparse
import csv
import gzip
import random
import sys
import tempfile
from pathlib import Path

from benchmarks.processes import SPONGE, time_alternately, time_command
from deploy.cli.printing import print_table
from sponge_core.codes.ccsr import default_map

# The words in each section, of about 1,800 in all.
_SECTIONS = {
    "Allergies": 8,
    "Attending": 2,
    "Chief Complaint": 5,
    "Major Surgical or Invasive Procedure": 10,
    "History of Present Illness": 290,
    "Past Medical History": 70,
    "Social History": 2,
    "Family History": 18,
    "Physical Exam": 100,
    "DISCHARGE EXAM": 70,
    "Pertinent Results": 330,
    "Brief Hospital Course": 450,
    "Medications on Admission": 80,
    "Discharge Medications": 120,
    "Discharge Diagnosis": 20,
    "Discharge Condition": 25,
    "Discharge Instructions": 180,
    "Followup Instructions": 2,
}
_ICD9 = ("4019", "2724", "53081", "25000", "42731", "4280", "5849", "0389", "V5861", "E8889")
_ADMISSIONS_A_NOTE, _CODES_AN_ADMISSION = 1.65, 12
_ONLY_PARSE = """
import csv, gzip, sys
for path in sys.argv[1:]:
    for row in csv.reader(gzip.open(path, "rt", encoding="utf-8", newline="")):
        pass
"""


def write_mimic(folder: Path, notes: int) -> None:
    """Write invented summaries and diagnoses to `folder`, in MIMIC-IV's layout."""
    rng, pool = random.Random(0), _lines(random.Random(1))

    def summary() -> str:
        starts = ((name, words, rng.randrange(len(pool) - 50)) for name, words in _SECTIONS.items())
        return "".join(
            f"{name}:\n{''.join(pool[at : at + n // 11 + 1])} \n" for name, n, at in starts
        )

    folder.mkdir()
    with gzip.open(folder / "discharge.csv.gz", "wt", 1, newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["note_id", "subject_id", "hadm_id", "note_type", "note_seq", "text"])
        table.writerows(
            (f"{n}-DS-1", n // 2, 20_000_000 + n, "DS", 1, summary()) for n in range(notes)
        )
    icd10 = [(code, 10) for code in rng.sample(sorted(default_map().categories), 19_000)]
    versions = ([(code, 9) for code in _ICD9], icd10)
    with gzip.open(folder / "diagnoses_icd.csv.gz", "wt", 1, newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["subject_id", "hadm_id", "seq_num", "icd_code", "icd_version"])
        for n in range(int(notes * _ADMISSIONS_A_NOTE)):
            codes = enumerate(rng.choices(versions[n % 2], k=_CODES_AN_ADMISSION), start=1)
            table.writerows((n // 2, 20_000_000 + n, place, *code) for place, code in codes)


def _lines(rng: random.Random) -> list[str]:
    """Return lines of eleven made-up words. One in eight starts like a heading, as `HEENT:`."""
    words = ["".join(rng.choices("etaoinshrdlcum", k=rng.randint(2, 7))) for _ in range(5000)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    lines = (rng.choices(words, weights, k=11) for _ in range(20_000))
    return [
        f"{first}{':' if rng.random() < 1 / 8 else ''} {' '.join(rest)}\n" for first, *rest in lines
    ]


def main() -> None:
    """Print the times and the peak memory, at a tenth of the size and at the whole size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notes", type=int, default=330_000)
    parser.add_argument("--rounds", type=int, default=1)
    arguments = parser.parse_args()
    rows = []
    for notes in (arguments.notes // 10, arguments.notes):
        with tempfile.TemporaryDirectory() as work:
            folder, out = Path(work, "mimic"), Path(work, "notes.jsonl")
            call = f"from benchmarks.intake import *; write_mimic(Path(sys.argv[1]), {notes})"
            time_command([sys.executable, "-c", call, folder])
            timings = time_alternately(
                {
                    "parse": [sys.executable, "-c", _ONLY_PARSE, *folder.iterdir()],
                    "import": [*SPONGE, "data", "import", "mimic", folder, "--out", out],
                },
                arguments.rounds,
            )
        plain, ours = timings["parse"].seconds, timings["import"].seconds
        figures = (f"{value:.1f}" for value in (plain, ours, ours / plain))
        rows.append((notes, *figures, f"{timings['import'].peak_bytes / 1e6:.0f}"))
    print_table([("notes", "csv alone, s", "import, s", "ratio", "peak MB"), *rows])


if __name__ == "__main__":
    main()
