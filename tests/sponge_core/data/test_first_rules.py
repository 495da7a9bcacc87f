"""The first reading rules give the notes, labels and splits that commit ba9e523 gave."""

import inspect
import json
import random
import subprocess
import sys
import zipfile
from pathlib import Path

from sponge_core.codes.labels import LabelSpace
from sponge_core.data.notes import NoteFile
from tests.stored.release import HERE
from tests.support import tables

CODES = ["I10", "J45.9 A", "G35.A", "K21.9 Reflux J45", "J45 (2011)", "389", "4019.0", "M85003"]
CODES += ["U07.2", "I64", "K 21.9", "І10", "SNOMED:195967001", "E859", ".", "NULL", ""]
CODE_COLUMNS = ["codes", "icd9code", "dx2", "principal_diagnosis", "diagnosis", "Hauptdiagnose"]
OTHER_COLUMNS = {
    "text": ["a", "a", "b", "c", "", "NULL", "<p>d</p>", r"{\rtf1 e}"],
    "id": [*"123456789", "."],
    "patient_id": ["p", "q", "r", ".", "NULL"],
    "hadm_id": ["1", "2"],
    "code_system": ["ICPC", "ICD-10"],
    "Diagnosesicherheit": ["A", "G"],
}


def readings(folder, labels):
    """Return the notes of each file, or the name of its error. The release runs this too."""

    def notes(path):
        try:
            file = NoteFile(path, None, labels)
        except Exception as error:
            return type(error).__name__
        return [[n.id, n.patient_id, n.text, n.split, sorted(n.categories)] for n in file.notes]

    return [notes(path) for path in sorted(Path(folder).iterdir())]


def test_awkward_files_are_read_as_the_release_read_them(write, tmp_path):
    rng = random.Random(0)
    for number in range(150):
        columns = {k: v for k, v in OTHER_COLUMNS.items() if k == "text" or rng.random() < 0.4}
        columns |= dict.fromkeys(rng.sample(CODE_COLUMNS, rng.randint(1, 3)), CODES)
        rows = [[rng.choice(cells) for cells in columns.values()] for _ in range(rng.randint(1, 6))]
        writer = rng.choice([tables.as_csv, tables.as_json_lines])
        write(f"files/{number}", writer([list(columns), *rows]))
    with zipfile.ZipFile(HERE / "source-ba9e523.zip") as archive:
        archive.extractall(tmp_path / "source")
    program = (
        "import json; from pathlib import Path; from sponge_core.data.notes import NoteFile\n"
        f"{inspect.getsource(readings)}\nprint(json.dumps(readings('../files', None)))"
    )
    answer = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path / "source")
    released, labels = json.loads(answer), LabelSpace.of_ccsr()
    assert readings(tmp_path / "files", labels.with_rules(1)) == released
    assert sum(isinstance(notes, list) for notes in released) > 75
    assert readings(tmp_path / "files", labels) != released
