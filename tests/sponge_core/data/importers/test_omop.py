"""OMOP's notes get the diagnoses of their visit from every clinical table."""

import pytest

from tests.support import tables

NOTE = "note_id,person_id,visit_occurrence_id,note_text\n1,5,7,a\n"
CONCEPTS = (
    "concept_id\tconcept_name\tvocabulary_id\tconcept_code\n"
    '1\t"Wheezy" chest\tICD10CM\tJ45.909\n'
    "2\tAsthma\tRead\tH33..\n"
    "3\tHypertension\tSNOMED\t38341003\n"
    "4\tInjection\tHCPCS\tJ1100\n"
    "5\tSepsis\tICD9CM\t038.9\n"
    "6\tPneumonia\tKCD7\tJ18.9\n"
)


def coded(table, *rows):
    header = f"person_id,visit_occurrence_id,{table}_source_value,{table}_source_concept_id"
    return "\n".join([f"{header},{table}_concept_id", *(f"5,7,{row}" for row in rows)])


def test_parts_in_parquet_and_headers_in_capitals(imported, write):
    write("cdm/NOTE.csv", "NOTE_ID,PERSON_ID,VISIT_OCCURRENCE_ID,NOTE_TEXT\n1,5,7,a\n2,5,,b\n")
    write("cdm/note_2.csv", "note_id,person_id,visit_occurrence_id,note_text\n3,5,7,NULL\n")
    columns = ["person_id", "visit_occurrence_id", "condition_source_value"]
    rows = [columns, [5, 7.0, "401.9"], [5, None, "I50.9"], [5, 8, "J18.9"]]
    write("cdm/condition_occurrence.parquet/year=2020/part-0.parquet", tables.as_parquet(rows))
    summary, by_id = imported("omop", "cdm")
    assert [set(note.categories) for note in by_id.values()] == [{"CIR007"}, set()]
    assert summary.unlabelled_codes == {
        "Conditions with no visit": {"I50.9": 1},
        "Empty notes": {"401.9": 1},
        "Codes of visits with no note": {"J18.9": 1},
    }


@pytest.mark.parametrize(
    ("row", "concepts", "categories", "listed"),
    [
        ("4280,1,0", CONCEPTS, {"RSP009"}, set()),
        ("389,5,0", CONCEPTS, {"INF002"}, set()),
        (",6.0,0", CONCEPTS, {"RSP002"}, set()),
        ("H33,2,0", CONCEPTS, set(), {"H33.."}),
        ("I10.90,3,0", CONCEPTS, {"CIR007"}, set()),
        (",0,3", CONCEPTS, set(), {"38341003"}),
        ("4280,0,0", CONCEPTS, set(), {"4280"}),
        ("4280,1,0", None, set(), {"4280"}),
        ("4280,0,0", None, {"CIR019"}, set()),
        ("Sore throat | J02.9,9,0", None, {"RSP006"}, {"(words)"}),
    ],
)
def test_a_conditions_code(imported, write, row, concepts, categories, listed):
    write("cdm/note.csv", NOTE)
    write("cdm/condition_occurrence.csv", coded("condition", row))
    if concepts:
        write("cdm/CONCEPT.csv", concepts)
    summary, by_id = imported("omop", "cdm")
    assert by_id["1"].categories == categories
    assert {code for codes in summary.unlabelled_codes.values() for code in codes} == listed
    assert summary.warnings or categories != {"CIR019"}


def test_other_tables_give_only_what_is_icd(imported, write):
    write("cdm/note.csv", NOTE)
    write("cdm/concept.csv", CONCEPTS)
    write("cdm/condition_occurrence.csv", coded("condition"))
    write("cdm/observation.csv", coded("observation", "Z7901,0,0", "x,1,0", "SECRET words,0,0"))
    write("cdm/measurement.csv", coded("measurement", "R73.03,0,0", "B15,0,0", "50912,0,0"))
    procedures = ("Z51.11,0,0", "K40.1,0,0", "3893,0,0", "0DTJ4ZZ,0,0", "99213,0,0")
    write("cdm/procedure_occurrence.csv", coded("procedure", *procedures))
    write("cdm/drug_exposure.csv", coded("drug", "J1100,4,0"))
    write("cdm/device_exposure.csv", "")
    write("cdm/death.csv", "person_id,cause_source_value\n5,I21.9\n")
    summary, by_id = imported("omop", "cdm")
    assert [code.text for code in by_id["1"].codes] == ["Z7901", "J45.909", "Z51.11", "R73.03"]
    assert [set(codes) for codes in summary.unlabelled_codes.values()] == [
        {"K40.1"},
        {"B15"},
        {"I21.9"},
    ]
    assert sum(summary.left_out.values()) == 9


def test_a_note_is_joined_by_a_visits_detail_or_by_its_condition(imported, write):
    write(
        "cdm/note.csv",
        "note_id,person_id,visit_occurrence_id,visit_detail_id,note_text,note_event_id,"
        "note_event_field_concept_id\n"
        "stay,5,7,,a,,\nward,5,,70,b,,\nalone,5,0,90,c,,\nabout,5,,,d,2,1147127\nother,6,7,,e,,\n",
    )
    write("cdm/visit_detail.csv", "visit_detail_id,visit_occurrence_id\n70,7\n71,7\n")
    write(
        "cdm/condition_occurrence.csv",
        "condition_occurrence_id,person_id,visit_occurrence_id,visit_detail_id,"
        "condition_source_value\n1,5,NULL,71,I10\n2,5,7,,J18.9\n3,5,,90,I50.9\n",
    )
    summary, by_id = imported("omop", "cdm")
    assert {name: set(note.categories) for name, note in by_id.items()} == {
        "stay": {"CIR007", "RSP002"},
        "ward": {"CIR007", "RSP002"},
        "alone": {"CIR019"},
        "about": {"RSP002"},
        "other": set(),
    }
    assert not summary.left_out


def test_markup_is_stripped_and_a_damaged_text_is_counted(imported, write):
    texts = [r"{\rtf1\ansi Cough\par}", r"{\rtf1\u99999999999 x}", "<p>Fever</p>"]
    rows = [[number, 5, 7, text] for number, text in enumerate(texts)]
    write("cdm/note.csv", tables.as_csv([NOTE.splitlines()[0].split(","), *rows]))
    write("cdm/condition_occurrence.csv", coded("condition", "I10.90A,0,0"))
    summary, by_id = imported("omop", "cdm")
    assert [note.text for note in by_id.values()] == ["Cough", "Fever"]
    assert (summary.left_out, len(summary.warnings)) == ({"Notes in damaged RTF": 1}, 2)
    assert summary.unlabelled_codes["Codes marked as ruled out"] == {"I10.90A": 2}


def test_a_conditions_status_and_vocabulary_decide_its_label(imported, write):
    write("cdm/note.csv", NOTE)
    write("cdm/concept.csv", "concept_id,vocabulary_id,concept_code\n1,ICD10GM,F10.21\n")
    header = "person_id,visit_occurrence_id,condition_source_value,condition_source_concept_id"
    rows = "5,7,I21.4,0,Ruled out\n5,7,I10,0,A\n5,7,F10.21,1,\n"
    write("cdm/condition_occurrence.csv", f"{header},condition_status_source_value\n{rows}")
    summary, by_id = imported("omop", "cdm")
    assert by_id["1"].categories == {"CIR007", "MBD017"}
    assert summary.unlabelled_codes == {"Codes marked as ruled out": {"I21.4": 1}}
