"""CodiEsp, RuMedPrime, brat and OMOP are imported from invented files in their layouts."""

import shutil

from tests.support import tables


def test_codiesp_from_its_folder_or_zip_and_by_the_published_recipe(imported, write, tmp_path):
    for place, split in enumerate(("train", "dev", "test")):
        ids = [f"S{place}-{n}" for n in range(2)]
        rows = "".join(f"{case}\ti10\n{case}\te11\n" for case in ids) + f"{ids[0]}\ti50.9\n"
        write(f"codiesp/{split}/{split}D.tsv", rows)
        write(f"ids/ids_codie_{split}.csv", f"S{place}-0\nS{(place + 1) % 3}-1\n")
        for case in ids:
            write(f"codiesp/{split}/text_files/{case}.txt", f"Caso {case}")
            write(f"codiesp/{split}/text_files_en/{case}.txt", f"Case {case}")
    shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "codiesp")
    note = imported("codiesp", "packed.zip", language="en")[1]["S1-0"]
    assert (note.text, note.split) == ("Case S1-0", "dev")
    assert note.categories == {"CIR007", "END002", "CIR019"}
    summary, by_id = imported("codiesp", "codiesp", "ids", recipe="published")
    assert (summary.categories, by_id["S1-1"].split) == (1, "train")
    assert by_id["S1-0"].categories == {"CIR007"}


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
    summary, by_id = imported("brat", "corpus")
    assert {(n.id, n.patient_id, n.language, *sorted(n.categories)) for n in by_id.values()} == {
        ("case:en", "case", "en", "CIR007", "CIR019"),
        ("case:es", "case", "es", "CIR007", "CIR019"),
    }
    assert summary.left_out == {"Negated mentions": 1}


def test_omop(imported, write):
    write("cdm/NOTE.csv", "NOTE_ID,PERSON_ID,VISIT_OCCURRENCE_ID,NOTE_TEXT\n1,5,7,a\n2,5,,b\n")
    columns = ["person_id", "visit_occurrence_id", "condition_source_value"]
    rows = [columns, [5, 7.0, "401.9"], [5, None, "I50.9"]]
    write("cdm/condition_occurrence/part-0.parquet", tables.as_parquet(rows))
    summary, by_id = imported("omop", "cdm")
    assert [set(note.categories) for note in by_id.values()] == [{"CIR007"}, set()]
    assert summary.left_out == {"Conditions with no visit": 1}
