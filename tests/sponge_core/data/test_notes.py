"""A file's notes can be read without holding their texts."""

import pytest

import sponge
from sponge_core.data.notes import NoteFile
from sponge_core.data.read_options import ReadOptions
from tests.support.tables import summary


def test_texts_need_not_be_held_in_memory(write):
    path = write("notes.csv", "id,text,codes\n1,a,I10\n1,a,E11.9\n2,b,I10\n")
    file = NoteFile(path, ReadOptions(), keep_texts=False)
    assert [note.text for note in file.notes] == ["", ""]
    assert summary(file.with_texts()) == summary(NoteFile(path).notes)
    path.write_text("id,text,codes\n1,c,I10\n")
    with pytest.raises(sponge.BAD_INPUT, match="changed while it was read"):
        list(file.with_texts())
