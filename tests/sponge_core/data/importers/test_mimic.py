"""MIMIC-IV is imported as admission notes that tell nothing of the stay."""

import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sponge_core.data.importers.admission_sections import admission_note
from sponge_core.errors import InputError
from tests.support import tables

SUMMARY = """ \nName:  ___   Unit No:   ___\n \nService: MEDICINE\n
Allergies: \nPenicillins\n \nAttending: ___.\n
___ Complaint:\nDyspnea\n
Major Surgical or Invasive Procedure:\nLATER thoracentesis\n
History of Present Illness:\nThree days of cough.\nVitals in the ED: stable\n
PAST MEDICAL HISTORY:\nAsthma\n \nSocial History:\n___\nFamily History:\nNone known\n
Physical Exam:\nADMISSION EXAM:\nCrackles\n\nDISCHARGE PHYSICAL EXAM:\nLATER clear\n
Pertinent Results:\nLATER culture\n \nBrief Hospital Course:\nLATER better\nAllergies: LATER rash\n
___ on Admission:\nAlbuterol\n \nDischarge Medications:\nLATER azithromycin\n
Discharge Diagnosis:\nLATER pneumonia\n"""


def test_an_admission_note_has_nothing_of_the_stay():
    assert admission_note(SUMMARY).split("\n\n") == [
        "CHIEF COMPLAINT: Dyspnea",
        "PRESENT ILLNESS: Three days of cough.\nVitals in the ED: stable",
        "MEDICAL HISTORY: Asthma",
        "MEDICATION ON ADMISSION: Albuterol",
        "ALLERGIES: Penicillins",
        "PHYSICAL EXAM: ADMISSION EXAM:\nCrackles",
        "FAMILY HISTORY: None known",
    ]
    assert admission_note(SUMMARY.replace("\n", "\r\n")).replace("\r", "") == admission_note(
        SUMMARY
    )


@pytest.mark.parametrize(
    "start", ["On discharge:", "DISCHARGE:", "Exam at time of discharge", "=====\nD/C EXAM"]
)
def test_the_exam_is_cut_at_its_discharge_part(start):
    kept = admission_note(f"Physical Exam:\nEyes: no discharge, clear\n{start}\nLATER")
    assert kept == "PHYSICAL EXAM: Eyes: no discharge, clear"


LOOK_ALIKES = [
    *("___ course", "Results", "Hospital course", "Brief Hospital Course", "Pertinent results"),
    *("___ medications", "Discharge diagnosis", "Service", "Facility", "___ Procedure"),
    *("___ on admission", "___ history", "___ exam", "___ diagnosis", "Admission medications"),
]


@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(LOOK_ALIKES), max_size=3), st.sampled_from(["cough.", "Asthma"]))
def test_lines_in_a_history_that_look_like_headings_lose_nothing(lines, after):
    inserted = "".join(f"\n{line}:\nEARLY{n}" for n, line in enumerate(lines))
    note = admission_note(SUMMARY.replace(after, after + inserted))
    kept = ["Dyspnea", "stable", "Asthma", "Albuterol", "Crackles", "None known"]
    assert all(word in note for word in [*kept, *(f"EARLY{n}" for n in range(len(lines)))])
    assert "LATER" not in note


@settings(max_examples=80, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([*LOOK_ALIKES[:3], "Physical exam", "Social history"]), max_size=3),
    st.sampled_from(["Brief Hospital Course", "___ Hospital Course", "___ Course"]),
    st.sampled_from(["Pertinent Results", "___ Results"]),
)
def test_lines_in_the_stay_that_look_like_headings_leak_nothing(lines, course, results):
    summary = SUMMARY.replace("Social History:\n___\n", "").replace("Pertinent Results", results)
    story = "".join(f"\n{line}:\nLATER" for line in lines)
    note = admission_note(summary.replace("Brief Hospital Course:", f"{course}:{story}"))
    assert note == admission_note(SUMMARY)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("___ on Admission:", "Medications on ___:"),
        ("Physical Exam:", "Physical ___:"),
        ("Family History:", "___ History:"),
        ("DISCHARGE PHYSICAL EXAM:", "___ PHYSICAL EXAM:"),
        ("LATER better", "LATER\nAdmission medications: LATER were held"),
        (
            "ADMISSION EXAM:\nCrackles\n\nDISCHARGE PHYSICAL EXAM:\nLATER clear",
            "DISCHARGE EXAM:\nLATER clear\nADMISSION EXAM:\nCrackles",
        ),
    ],
)
def test_a_blanked_or_moved_heading_gives_the_same_note(old, new):
    assert admission_note(SUMMARY.replace(old, new)) == admission_note(SUMMARY)


def test_mimic(imported, write):
    notes = [
        ["note_id", "subject_id", "hadm_id", "note_type", "note_seq", "text"],
        ["1-DS-1", "1", "10", "DS", "1", SUMMARY],
        ["1-DS-2", "1", "11", "DS", "2", "Chief Complaint:\nFall"],
        ["2-DS-1", "2", "12", "DS", "1", "Discharge Diagnosis:\nLATER"],
    ]
    codes = "subject_id,hadm_id,seq_num,icd_code,icd_version\n1,10,1,0389   ,9\n1,11.0,1,E859,10\n"
    codes += "2,12,1,I10,10\n3,13,1,J189,10\n"
    write("note/discharge.csv.gz", gzip.compress(tables.as_csv(notes)))
    write("hosp/diagnoses_icd.csv.gz", gzip.compress(codes.encode()))
    summary, by_id = imported("mimic", "note", "hosp")
    assert [(n.id, n.patient_id, *n.categories) for n in by_id.values()] == [
        ("1-DS-1", "1", "INF002"),
        ("1-DS-2", "1", "END016"),
    ]
    assert "LATER" not in by_id["1-DS-1"].text
    assert summary.left_out == {
        "Summaries with none of the admission sections": 1,
        "Diagnoses of stays with no summary": 1,
    }
    assert list(summary.unlabelled_codes.values()) == [{"I10": 1}, {"J189": 1}]
    assert "LATER" in imported("mimic", "note", "hosp", full_text=True)[1]["1-DS-1"].text


def test_a_blanked_heading_of_the_exam_counts_though_a_later_line_repeats_it():
    summary = SUMMARY.replace("Physical Exam:", "Physical ___:")
    note = admission_note(summary.replace("LATER clear", "Physical exam:\nLATER clear"))
    assert note == admission_note(SUMMARY)


def test_codes_that_a_spreadsheet_took_for_numbers_are_refused(imported, write, tmp_path):
    write("m/discharge.csv", "note_id,subject_id,hadm_id,text\n1,1,10,HPI: fever\n")
    write("m/diagnoses_icd.csv", "hadm_id,icd_code,icd_version\n10,389,9\n10,4280,9\n")
    with pytest.raises(InputError, match=r"m: .*lost a leading zero"):
        imported("mimic", "m")
    assert not list(tmp_path.rglob("*.jsonl*"))
