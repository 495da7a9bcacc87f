"""Notes and their codes may lie in two tables, or in a folder of texts."""

import shutil

import sponge
from sponge_core.data.notes import NoteFile
from tests.support.tables import summary


def test_codes_in_a_second_table(read, write):
    codes = write("codes.tsv", "note_id\ticd_code\n007\tI10\n007\tE11.9\n9\tI10\n")
    notes = read("id,text\n007,a\n7,b\n", diagnoses=codes)
    assert summary(notes) == [("007", "a", ["I10", "E11.9"]), ("7", "b", [])]
    warnings = sponge.check_data(codes.with_name("notes.csv"), diagnoses=codes).warnings
    assert "Ids that have codes and no note: 1." in warnings


def test_a_second_table_joined_by_another_column(read, write):
    codes = write("codes.csv", "visit,icd10\nv1,I10\n")
    notes = read("id,visit,text\n1,v1,a\n2,v1,b\n", diagnoses=codes, columns={"join": "visit"})
    assert summary(notes) == [("1", "a", ["I10"]), ("2", "b", ["I10"])]


def test_a_folder_of_texts_and_its_zip(write, tmp_path):
    write("ward/007.txt", "fiebre\r\ny tos".encode("utf-16"))
    write("ward/more/b.txt", "neumonía".encode("cp1252"))
    write("ward/._007.txt", b"\0\5")
    write("ward/codes.csv", "id,codes\n007.txt,R50.9\nb,J18.9\n")
    archive = shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "ward")
    for path in (tmp_path / "ward", tmp_path / archive):
        assert summary(NoteFile(path).notes) == [
            ("007", "fiebre\ny tos", ["R50.9"]),
            ("b", "neumonía", ["J18.9"]),
        ]
