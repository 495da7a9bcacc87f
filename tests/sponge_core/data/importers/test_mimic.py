"""MIMIC-IV is imported as admission notes that tell nothing of the stay."""

import gzip

import pytest

from sponge_core.data.importers.mimic import admission_note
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


def test_mimic(imported, write):
    notes = [
        ["note_id", "subject_id", "hadm_id", "note_type", "note_seq", "text"],
        ["1-DS-1", "1", "10", "DS", "1", SUMMARY],
        ["1-DS-2", "1", "11", "DS", "2", "Chief Complaint:\nFall"],
        ["2-DS-1", "2", "12", "DS", "1", "Discharge Diagnosis:\nLATER"],
    ]
    codes = "subject_id,hadm_id,seq_num,icd_code,icd_version\n1,10,1,0389   ,9\n1,11,1,E859,10\n"
    write("note/discharge.csv.gz", gzip.compress(tables.as_csv(notes)))
    write("hosp/diagnoses_icd.csv.gz", gzip.compress(codes.encode()))
    summary, by_id = imported("mimic", "note", "hosp")
    assert [(n.id, n.patient_id, *n.categories) for n in by_id.values()] == [
        ("1-DS-1", "1", "INF002"),
        ("1-DS-2", "1", "END016"),
    ]
    assert "LATER" not in by_id["1-DS-1"].text
    assert summary.left_out == {"Summaries with none of the admission sections": 1}
    assert "LATER" in imported("mimic", "note", "hosp", full_text=True)[1]["1-DS-1"].text
