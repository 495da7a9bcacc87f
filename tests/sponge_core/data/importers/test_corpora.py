"""CodiEsp, RuMedPrime and brat corpora are imported from invented files in their layouts."""

import shutil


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


def test_whatever_a_brat_corpus_loses_is_counted(imported, write):
    write("corpus/en/a.txt", "Pressure, no asthma, no cough, heart failure, tired")
    write(
        "corpus/en/a.ann",
        "T1\tI10 0 8\tPressure\n"
        "T2\tDISEASE 13 19\tasthma\nN1\tReference T2 ICD10:J45\tx\nA1\tNegated T2 true\n"
        "T3\tDISEASE 24 29\tcough\nN2\tReference T3 ICD10:R05\tx\nE1\tDISEASE:T3\nA2\tNegation E1\n"
        "T4\tDISEASE 31 44\theart failure\n#1\tAnnotatorNotes T4\tI50.9\nA3\tNegated T4 false\n"
        "T5\tDISEASE 46 51\ttired\n#2\tAnnotatorNotes T5\task SECRET\nno tabs here\n",
    )
    write("corpus/en/b.ann", "T1\tDISEASE 0 1\tx\nN1\tReference T1 ICD10:K21.9\tx\n")
    write("corpus/en/b.pdf", "%PDF")
    write("corpus/es/c.txt", "Tos")
    write("corpus/codes.csv", "id,code,remark\nd,N39.0,\na,I10,also E11.9\n")
    summary, by_id = imported("brat", "corpus", language="en")
    assert by_id["a"].categories == {"CIR007", "CIR019"}
    assert summary.left_out == {
        "Negated mentions": 2,
        "Mentions with no code": 1,
        "Lines of .ann files that are not annotations": 1,
        "Files that are .pdf": 1,
        "Texts in another language": 1,
        "Ids that have codes and no text": 2,
    }
    assert summary.unlabelled_codes == {
        "Negated mentions": {"J45": 1, "R05": 1},
        "Ids that have codes and no text": {"K21.9": 1, "N39.0": 1},
        "Codes in the column 'remark', which is not read": {"E11.9": 1},
    }


def test_the_codes_of_an_empty_note_and_of_a_copy_are_listed(imported, write):
    header = "symptoms\tanamnesis\ticd10\tnew_patient_id\tnew_event_id\n"
    write("RuMedPrimeData.tsv", header + "a\tb\tJ18\tq\tv1\na\tb\tI10\tq\tv1\n\t\tE11\tq\tv2\n")
    summary, _ = imported("rumedprime", "RuMedPrimeData.tsv")
    assert summary.unlabelled_codes == {"Copies of a note": {"I10": 1}, "Empty notes": {"E11": 1}}
    assert (summary.codes, summary.codes_with_a_category) == (3, 1)
