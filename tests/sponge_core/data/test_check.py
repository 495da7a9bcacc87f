"""`sponge data check` counts what a file holds, and shows no text."""

import sponge

EXPORT = """id,patient_id,text,codes,split
1,a,x,I10,train
1,a,x,i84.9,train
2,a,same  words,I10;E11;A09.9,train
3,b,,I10,dev
4,c,z,i84.9,dev
5,d,same words,J45 I10.90 A,test
"""


def test_check_counts_what_is_used_and_what_is_left_out(write):
    check = sponge.check_data(write("notes.csv", EXPORT))
    assert (check.notes, check.patients, check.splits) == (3, 2, {"train": 2, "dev": 0, "test": 1})
    assert check.labels == {"CIR007": 2, "DIG001": 1, "END002": 1, "RSP009": 1}
    assert (check.unmapped, check.rare) == ({"i84.9": 2}, list(check.labels))
    assert {way: count for way, count in check.resolved.items() if count} == {
        "exact": 3,
        "completions": 1,
        "unspecified": 1,
        "ancestor": 1,
        "ruled out": 1,
        "unmapped": 2,
    }
    assert {why: group.rows for why, group in check.left_out.items()} == {
        "empty": [5],
        "no usable code": [6],
    }
    (shared,) = check.shared_texts
    assert {split: group.rows for split, group in shared.items()} == {"train": [4], "test": [7]}
    assert (check.lengths["shortest"], check.lengths["longest"]) == (1, 11)


def test_the_page_gives_rows_and_no_text(cli, write):
    page = cli("data", "check", write("notes.csv", EXPORT)).out
    assert page.startswith("3 usable notes of 2 patients: 2 train, 0 dev, 1 test\n")
    for words in ("Essential hypertension", "train: line 4; test: line 7", "i84.9  2", "A09.9"):
        assert words in page
    assert "same words" not in page
    cli("data", "check", "none.csv").refused("none.csv", "no such file")


def test_every_code_is_a_label_or_is_listed_with_its_reason(cli, write):
    path = write(
        "notes.csv",
        "id,text,dx1,dx2,admit_dx,atc,ward,token\n"
        "1,a,J45.909 (2011),195967001,R06.2,R03AC02,B20,P071\n"
        "2,b,M10.9 A,Mr SECRET of 12.03.1954,M10.9,,B20,P072\n",
    )
    codes = write("codes.csv", "id,code\n2,K21.9\n3,I10\n")
    check = sponge.check_data(path, diagnoses=codes)
    assert {code.code: code.reason for code in check.codes} == {
        "J45.909": None,
        "K21.9": None,
        "2011": "taken for a year",
        "195967001": "a code of SNOMED CT, not ICD-9 or ICD-10",
        "M10.9": "marked as ruled out",
        "(words)": "words with no code",
        "R06.2": "in the column 'admit_dx', which is not read",
        "R03AC02": "in the column 'atc', which is not read",
        "(not shown)": "in the column 'token', which is not read",
        "I10": "in a row of diagnoses that is joined to no note",
    }
    assert sum(check.resolved.values()) == sum(code.notes for code in check.codes) == 11
    page = cli("data", "check", path, "--diagnoses", codes).out
    for words in ("How the 11 codes", "18.2%", "R06.2", "--column codes=", "--own-codes"):
        assert words in page
    assert not any(secret in page + repr(check) for secret in ("SECRET", "1954", "P071"))


def test_every_guess_is_listed_with_the_code_that_it_was_read_as(write):
    path = write("notes.csv", "text,codes\na,I64;U07.2\n")
    check = sponge.check_data(path, icd_version="ICD-10-GM")
    assert (check.resolved["who"], check.icd10_edition) == (2, "who")
    assert {code.code: code.read_as for code in check.codes} == {"I64": "I63.9", "U07.2": "U07.1"}
