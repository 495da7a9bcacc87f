"""Rows become notes, however an export spreads a note's diagnoses over them."""

from hypothesis import given
from hypothesis import strategies as st

from sponge_core.data.notes import NoteFile
from tests.support.tables import as_csv, summary

ROWS = [
    ["p", "v1", "cough", "R05"],
    ["p", "v1", "cough", "J45"],
    ["p", "v1", "cough", "J45"],
    ["p", "v2", "cough", "I10"],
    ["q", "v3", "cough", "I10"],
]


@given(st.permutations(ROWS))
def test_rows_with_no_id_are_one_note_for_each_patient_visit_and_text(read, rows):
    notes = read(as_csv([["patient_id", "encounter_id", "text", "code"], *rows]))
    assert sorted((n.patient_id, sorted(c.text for c in n.codes)) for n in notes) == [
        ("p", ["I10"]),
        ("p", ["J45", "R05"]),
        ("q", ["I10"]),
    ]


def test_rows_that_list_their_codes_stay_apart(read):
    assert len(read("text,codes\nreview,I10;J45\nreview,I10;R05\n")) == 2


def test_a_note_takes_its_text_and_patient_from_whichever_row_has_them(write):
    path = write("notes.csv", "id,patient_id,text,code\n1,,,R05\n1,p,cough,J45\n,,,I10\n2,q,b,I10")
    file = NoteFile(path, keep_texts=False)
    assert summary(file.with_texts()) == [
        ("1", "cough", ["R05", "J45", "I10"]),
        ("2", "b", ["I10"]),
    ]
    assert file.notes[0].patient_id == "p"
    assert "Rows with no id, patient or text, joined to the note above: 1." in file.warnings()


def test_marks_for_no_value_are_blank(read, write):
    notes = read("id,patient_id,text,codes,split\n1,.,a,I10,NULL\n2,.,NULL,I10,NULL\n")
    assert [(n.given_patient_id, n.text) for n in notes] == [(None, "a"), (None, "")]
    codes = write("codes.csv", "visit,code\nNULL,I10\nv,J45\n")
    notes = read("id,visit,text\n1,NULL,a\n2,v,b\n", diagnoses=codes, columns={"join": "visit"})
    assert summary(notes) == [("1", "a", []), ("2", "b", ["J45"])]


def test_the_dashes_under_a_header_are_no_note(read):
    assert summary(read("id,text,code\n--,----,----\n1,a,I10\n")) == [("1", "a", ["I10"])]


def test_a_diagnosis_under_an_id_of_its_own_gets_a_warning(write):
    file = NoteFile(write("notes.csv", "id,note_id,text,code\n1,7,a,I10\n2,7,a,J45\n"))
    assert any("--column id=NAME" in warning for warning in file.warnings())


def test_a_row_with_no_text_continues_the_note_of_its_patient_and_visit(read):
    rows = "p,v1,cough,R05\np,v1,,J45\np,v1,,I10\np,v2,,M10\n"
    notes = read(f"patient_id,hadm_id,text,code\n{rows}")
    assert [[code.text for code in note.codes] for note in notes] == [
        ["R05", "J45", "I10"],
        ["M10"],
    ]
