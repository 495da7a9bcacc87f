"""Fixtures that import a source and read the result back."""

import pytest

import sponge
from sponge_core.data.notes import NoteFile
from sponge_core.data.read_options import ReadOptions
from tests.support.fhir import ndjson


@pytest.fixture
def imported(tmp_path):
    def notes(source, *paths, **options):
        out = tmp_path / "out" / "notes.jsonl.gz"
        summary = sponge.import_data(source, [tmp_path / path for path in paths], out, **options)
        if options.get("recipe") != "published":
            listed = sum(sum(codes.values()) for codes in summary.unlabelled_codes.values())
            assert summary.codes == summary.codes_with_a_category + listed
        reading = ReadOptions.of(own_codes=options.get("own_codes"))
        return summary, {note.id: note for note in NoteFile(out, reading).notes}

    return notes


@pytest.fixture
def fhir(imported, write):
    def notes(*resources, **options):
        write("export/all.ndjson", ndjson(resources))
        return imported("fhir", "export", **options)

    return notes
