"""An ambiguous file gets one message with its row and the setting, and no note is quoted."""

import gzip
import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sponge_core.errors import InputError
from tests.support import tables

GOOD = [["id", "text", "codes"], ["1", "SECRET", "I10"]]
MANY_CODES = " ".join(f"A{n:04}" for n in range(1001))

BAD = {
    "empty": ("", "no header"),
    "no rows": ("id,text,codes\n", "no notes"),
    "title over JSON": ('# export\n{"text": "SECRET"}', "line 2", "JSON starts here"),
    "no text": ("id,body,codes\n1,SECRET,I10\n", "row 1", "--column text="),
    "no codes": ("id,text\n1,SECRET\n", "line 2", "--column codes=", "--diagnoses"),
    "two texts": ("note,report,codes\nSECRET,SECRET,I10\n", "line 2", "--column text=note"),
    "one id": ("id,text,codes\nSECRET,a,I10\nSECRET,b,I10\n", "line 3", "same id as line 2"),
    "blank id": ("id,text,codes\n1,a,I10\n,SECRET,I10\n", "line 3", "id is missing"),
    "wide row": ("id,text,codes\n1,SECRET, and more,I10\n", "line 2", "4 cells", "--separator"),
    "open quote": ('id,text,codes\n1,"SECRET,I10\n', "line 2", "--no-quotes"),
    "split": ("id,text,codes,split\n1,a,I10,SECRET\n", "line 2", "the split must be"),
    "blank split": ("text,codes,split\na,I10,dev\nSECRET,I10,\n", "line 3", "split is blank"),
    "leak": ("patient_id,text,codes,split\nSECRET,a,I10,dev\nSECRET,b,I10,test\n", "line 3"),
    "cut JSON": ('{"text": "a", "codes": []}\n{"text": "SECRET', "line 2", "not a whole JSON"),
    "repeated key": ('{"text": "a", "text": "SECRET", "codes": []}', "line 1", "two columns"),
    "two encodings": ("text,codes\nóóó,I10\n".encode() + b"SECRET\xf3,I10", "line 3", "--encoding"),
    "either ICD": ("text,codes\nSECRET,V10.1\n", "line 2", "--icd-version"),
    "lost zero": ('{"text": "SECRET", "codes": [389]}', "line 1", "leading zero"),
    "two sheets": (tables.as_workbook(GOOD, Other=GOOD), "row 1", "--sheet"),
    "cut workbook": (tables.as_workbook(GOOD)[:-200], "damaged or cut off"),
    "cut Parquet": (tables.as_parquet(GOOD)[:-20], "damaged or cut off"),
    "cut gzip": (gzip.compress(tables.as_csv(GOOD))[:-6], "damaged or cut off"),
    "Stata": (b"<stata_dta>SECRET", "Export it as CSV"),
    "xls": (b"\xd0\xcf\x11\xe0SECRET", "Save it as xlsx"),
    "long note": ("text,codes\n" + "SECRET " * 150_000 + ",I10", "line 2", "1,000,000 characters"),
    "many codes": (f"text,codes\nSECRET,{MANY_CODES}", "line 2", "1,000 codes"),
    "many columns": ("text,codes" + ",x" * 20_000 + "\nSECRET,I10" + "," * 20_000, "20,000 col"),
    "many lines": (gzip.compress(b"text,codes\n" + b"a,I10\n" * 4_000_000), "20 lines for each"),
    "long id": ("id,text,codes\n" + "SECRET" * 200 + ",a,I10", "line 2", "1,000 characters"),
    "many tags": ("text,codes\n" + "<b>" * 100_001 + ",I10", "line 2", "100,000 tags"),
    "long codes": ("text,codes\na," + "SECRET " * 30_000, "line 2", "200,000 characters"),
    "bad RTF": ("text,codes\n{\\rtf1 SECRET\\u99999999?},I10", "line 2", "damaged RTF"),
    "deep": ('{"text": "SECRET", "codes": [], "x": ' + "[" * 101 + "]" * 101 + "}", "100 deep"),
    "very deep": ('{"text": "SECRET", "x": ' + "[" * 100_000, "100 deep"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_file_gets_one_message(cli, write, case):
    content, *words = BAD[case]
    answer = cli("data", "check", path := write("export", content))
    answer.refused(path, *words)
    assert "SECRET" not in answer.err + answer.out


def test_a_file_that_expands_too_far(cli, write, monkeypatch):
    monkeypatch.setattr("sponge_core.tables.files.FREE_EXPANSION", 1000)
    rows = [GOOD[0], *[["1", "a" * 30_000, "I10"]] * 200]
    for content in (gzip.compress(tables.as_csv(rows)), tables.as_workbook(rows)):
        cli("data", "check", write("export", content)).refused("expands to over 200 times")


def test_more_rows_than_a_packed_file_can_soundly_hold(cli, write, monkeypatch):
    monkeypatch.setattr("sponge_core.tables.reader.FREE_ROWS", 10)
    rows = [GOOD[0], *[GOOD[1]] * 3000]
    plain = write("folder/notes.csv", tables.as_csv(rows))
    assert cli("data", "check", plain).out.startswith("1 usable note")
    for path in (
        write("notes.csv.gz", gzip.compress(plain.read_bytes())),
        write("notes.parquet", tables.as_parquet(rows)),
        shutil.make_archive(plain.parent, "zip", plain.parent),
    ):
        cli("data", "check", path).refused("rows plus one for each of its bytes")


@pytest.mark.parametrize(
    ("limit", "content", "words"),
    [
        ("data.limits.MOST_NOTES", "text,codes\na,I10\nb,I10\nc,I10\n", "over 2 notes"),
        ("data.limits.MOST_CODES_IN_A_FILE", "text,codes\na,I10;J45\nb,I10\n", "over 2 codes"),
        ("data.limits.MOST_DISTINCT_CODES", "text,codes\na,I10;J45;R05\n", "2 different codes"),
        ("tables.json_records.MOST_VALUES", '[{"text": "a", "x": [1, 2, 3]}]', "values"),
        ("tables.reader.LONGEST_ROW", "text,codes\na" + ',"a\n"' * 150_000, "a row has over 2"),
    ],
    ids=["notes", "codes", "different codes", "values", "row"],
)
def test_what_is_held_in_memory_has_a_limit(cli, write, monkeypatch, limit, content, words):
    monkeypatch.setattr(f"sponge_core.{limit}", 2)
    cli("data", "check", write("export", content)).refused(words, "which is the limit")


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("no text", ["--column", "text=body"]),
        ("two texts", ["--column", "text=note"]),
        ("open quote", ["--no-quotes"]),
        ("two encodings", ["--encoding", "cp1252"]),
        ("either ICD", ["--icd-version", "9"]),
        ("two sheets", ["--sheet", "Other"]),
    ],
)
def test_the_setting_that_a_message_names_settles_it(cli, write, case, options):
    answer = cli("data", "check", write("export", BAD[case][0]), "--json", *options)
    assert json.loads(answer.out)["notes"] >= 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--column", "text=txt"], "Did you mean 'text'"),
        (["--column", "txt=text"], "no key 'txt'"),
        (["--encoding", "klingon"], "no encoding 'klingon'"),
        (["--icd-version", "11"], "Give 9 or 10"),
        (["--separator", "::"], "one character"),
        (["--diagnoses", "none.csv"], "no such file"),
    ],
)
def test_a_wrong_setting(cli, write, options, words):
    cli("data", "check", write("notes.csv", tables.as_csv(GOOD)), *options).refused(words)


@given(
    start=st.sampled_from(
        [b"", b"id,text,codes\n", b'{"text": "a", "codes": ', b"PAR1", b"PK\3\4"]
    ),
    rest=st.binary(max_size=60) | st.text('ab,"\n{}[]1I0', max_size=40).map(str.encode),
)
def test_any_bytes_give_notes_or_one_message(read, tmp_path, start, rest):
    try:
        outcome = read(start + rest)
    except InputError as error:
        outcome = str(error).startswith(str(tmp_path))
    assert outcome
