"""A fixture that imports a source and reads the result back."""

import pytest

import sponge
from sponge_core.data.notes import read_notes


@pytest.fixture
def imported(tmp_path):
    def notes(source, *paths, **options):
        out = tmp_path / "out" / "notes.jsonl.gz"
        summary = sponge.import_data(source, [tmp_path / path for path in paths], out, **options)
        return summary, {note.id: note for note in read_notes(out)}

    return notes
