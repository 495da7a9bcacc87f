"""Invented files in each publisher's layout."""

import base64
import gzip
import json
import shutil

import pytest

import sponge
from sponge_core.data.importers.mimic import admission_note
from sponge_core.data.notes import read_notes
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


@pytest.fixture
def imported(tmp_path):
    def notes(source, *paths, **options):
        out = tmp_path / "out" / "notes.jsonl.gz"
        summary = sponge.import_data(source, [tmp_path / one for one in paths], out, **options)
        return summary, {note.id: note for note in read_notes(out)}

    return notes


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
    summary, found = imported("mimic", "note", "hosp")
    assert [(n.id, n.patient_id, *n.categories) for n in found.values()] == [
        ("1-DS-1", "1", "INF002"),
        ("1-DS-2", "1", "END016"),
    ]
    assert "LATER" not in found["1-DS-1"].text
    assert summary.left_out == {"Summaries with none of the admission sections": 1}
    assert "LATER" in imported("mimic", "note", "hosp", full_text=True)[1]["1-DS-1"].text


def test_codiesp_from_its_folder_or_zip_and_by_the_published_recipe(imported, write, tmp_path):
    for place, split in enumerate(("train", "dev", "test")):
        ids = [f"S{place}-{n}" for n in range(2)]
        rows = "".join(f"{one}\ti10\n{one}\te11\n" for one in ids) + f"{ids[0]}\ti50.9\n"
        write(f"codiesp/{split}/{split}D.tsv", rows)
        write(f"ids/ids_codie_{split}.csv", f"S{place}-0\nS{(place + 1) % 3}-1\n")
        for one in ids:
            write(f"codiesp/{split}/text_files/{one}.txt", f"Caso {one}")
            write(f"codiesp/{split}/text_files_en/{one}.txt", f"Case {one}")
    shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "codiesp")
    note = imported("codiesp", "packed.zip", language="en")[1]["S1-0"]
    assert (note.text, note.split) == ("Case S1-0", "dev")
    assert note.categories == {"CIR007", "END002", "CIR019"}
    summary, found = imported("codiesp", "codiesp", "ids", recipe="published")
    assert (summary.categories, found["S1-1"].split) == (1, "train")
    assert found["S1-0"].categories == {"CIR007"}


def test_rumedprime(imported, write):
    header = "symptoms\tanamnesis\ticd10\tnew_patient_id\tnew_event_id\tnew_event_time\n"
    write("RuMedPrimeData.tsv", header + "Кашель\tТри дня\tJ18\tq1\tv1\t2027-05-19\n")
    note = imported("rumedprime", "RuMedPrimeData.tsv")[1]["v1"]
    assert (note.text, note.patient_id, *note.categories) == ("Кашель\nТри дня", "q1", "RSP002")


def test_a_text_and_its_translations_are_one_patient(imported, write):
    write("corpus/es/case.txt", "Hipertensión, sin asma")
    write("corpus/en/case.txt", "Hypertension, no asthma")
    write(
        "corpus/es/case.ann",
        "T1\tDISEASE 0 12\tHipertensión\nN1\tReference T1 ICD10:I10\tx\n"
        "T2\tDISEASE 18 22\tasma\n#1\tAnnotatorNotes T2\tJ45\nA1\tNegation T2\n",
    )
    write("corpus/codes.tsv", "filename\tcode\ncase\tI50.9\n")
    summary, found = imported("brat", "corpus")
    assert {(n.id, n.patient_id, n.language, *sorted(n.categories)) for n in found.values()} == {
        ("case:en", "case", "en", "CIR007", "CIR019"),
        ("case:es", "case", "es", "CIR007", "CIR019"),
    }
    assert summary.left_out == {"Negated mentions": 1}


def document(name, content, kind="text/plain", **more):
    attachment = {"contentType": kind, "data": base64.b64encode(content).decode()}
    return {
        "resourceType": "DocumentReference",
        "id": name,
        "status": "current",
        "subject": {"reference": "Patient/p"},
        "context": {"encounter": [{"reference": "Encounter/e"}]},
        "content": [{"attachment": attachment}],
        **more,
    }


def condition(code, status="confirmed", encounter="Encounter/e"):
    systems = {"http://snomed.info/sct": "38341003", "http://hl7.org/fhir/sid/icd-10-cm": code}
    return {
        "resourceType": "Condition",
        "verificationStatus": {"coding": [{"code": status}]},
        "code": {"coding": [{"system": one, "code": own} for one, own in systems.items()]},
        "encounter": {"reference": encounter},
    }


@pytest.mark.parametrize("bundled", [False, True])
def test_fhir(imported, write, bundled):
    resources = [
        document("a", "tós".encode("latin-1"), "text/plain; charset=ISO-8859-1"),
        document("b", b"<style>x</style><p>BP &gt; 160</p><p>Well</p>", "text/html"),
        document("c", b"wrong", status="entered-in-error"),
        document("d", b"%PDF", "application/pdf"),
        condition("I10", encounter="urn:uuid:1" if bundled else "Encounter/e/_history/2"),
        condition("I50.9", "refuted"),
        condition("J18.9", "entered-in-error"),
        condition("E11.9", encounter="Encounter/other"),
    ]
    if bundled:
        encounter = {"fullUrl": "urn:uuid:1", "resource": {"resourceType": "Encounter", "id": "e"}}
        entries = [*({"resource": one} for one in resources), encounter]
        write("export/all.json", json.dumps({"resourceType": "Bundle", "entry": entries}, indent=1))
    else:
        write("export/DocumentReference.ndjson", "\n".join(map(json.dumps, resources[:4])))
        write("export/Condition.ndjson", "\n".join(map(json.dumps, resources[4:])))
    summary, found = imported("fhir", "export")
    assert [(n.text, n.patient_id, *n.categories) for n in found.values()] == [
        ("tós", "p", "CIR007"),
        ("BP > 160\nWell", "p", "CIR007"),
    ]
    assert list(summary.left_out.values()) == [1, 1, 1, 1]


def test_omop(imported, write):
    write("cdm/NOTE.csv", "NOTE_ID,PERSON_ID,VISIT_OCCURRENCE_ID,NOTE_TEXT\n1,5,7,a\n2,5,,b\n")
    columns = ["person_id", "visit_occurrence_id", "condition_source_value"]
    rows = [columns, [5, 7.0, "401.9"], [5, None, "I50.9"]]
    write("cdm/condition_occurrence/part-0.parquet", tables.as_parquet(rows))
    summary, found = imported("omop", "cdm")
    assert [set(note.categories) for note in found.values()] == [{"CIR007"}, set()]
    assert summary.left_out == {"Conditions with no visit": 1}


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("mimik", "Did you mean 'mimic'"),
        ("mimic", "no table discharge"),
        ("codiesp", "lacks trainD.tsv"),
        ("brat", "no .txt file"),
        ("omop", "no table note"),
        ("fhir", "line 2: the resource does not have the shape"),
    ],
)
def test_a_failed_import_leaves_the_earlier_output(cli, write, source, words):
    broken = document("b", b"") | {"content": [{"attachment": {"data": "SECRET!"}}]}
    export = write("export/all.ndjson", f"{json.dumps(document('a', b'x'))}\n{json.dumps(broken)}")
    out = write("out/notes.jsonl", "earlier")
    answer = cli("data", "import", source, export.parent, "--out", out)
    answer.refused(words)
    assert "SECRET" not in answer.err
    assert [path.read_text() for path in out.parent.iterdir()] == ["earlier"]
