import pytest

from sponge_core.data.notes import NoteFile
from sponge_core.data.reading import Reading


@pytest.fixture
def write(tmp_path):
    def file(name, content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return file


@pytest.fixture
def read(write):
    """The notes of a file with this content."""

    def notes(content, name="notes.csv", labels=None, **settings):
        return NoteFile(write(name, content), Reading.of(**settings), labels).notes

    return notes
