import csv
import io
import json
import unicodedata
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sponge_core.data.check import check_notes
from sponge_core.data.notes import read_notes
from sponge_core.data.splitting import split_patients
from sponge_core.errors import InputError

CODES = ["I10", "I50.9", "E11.9", "RSP002", "J45.909"]

texts = st.text(
    st.characters(categories=["L", "N", "P", "Zs"]) | st.sampled_from('\n",;\t|'), min_size=1
)
tables = st.lists(
    st.tuples(texts.filter(str.strip), st.lists(st.sampled_from(CODES), min_size=1, unique=True)),
    min_size=1,
    max_size=6,
)


def read(tmp_path, content, name="notes.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_notes(tmp_path / name)


def expected(table):
    return [
        (f"0{row}", unicodedata.normalize("NFC", text.strip()), tuple(codes))
        for row, (text, codes) in enumerate(table)
    ]


@given(
    table=tables,
    separator=st.sampled_from(",;\t|"),
    between=st.sampled_from([";", ", ", " ", "|"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    header=st.sampled_from([["id", "text", "codes"], ["Note ID", "TEXT", "ICD-10"]]),
)
def test_any_csv_reads_back(tmp_path, table, separator, between, encoding, ending, header):
    stream = io.StringIO()
    rows = [[f"0{row}", text, between.join(codes)] for row, (text, codes) in enumerate(table)]
    csv.writer(stream, delimiter=separator, lineterminator=ending).writerows([header, *rows])
    notes = read(tmp_path, stream.getvalue().encode(encoding))
    assert [(note.id, note.text, note.codes) for note in notes] == expected(table)


@given(table=tables, escaped=st.booleans())
def test_any_json_lines_read_back(tmp_path, table, escaped):
    records = [
        {"id": f"0{n}", "text": text, "codes": codes} for n, (text, codes) in enumerate(table)
    ]
    notes = read(tmp_path, "\n".join(json.dumps(one, ensure_ascii=escaped) for one in records))
    assert [(note.id, note.text, note.codes) for note in notes] == expected(table)


@given(
    start=st.sampled_from([b"", b"id,text,codes\n", b'{"text": "a", "codes": ']),
    rest=st.binary(max_size=60) | st.text('ab,"\n{}[]1I0', max_size=40).map(str.encode),
)
def test_any_bytes_give_notes_or_one_message(tmp_path, start, rest):
    try:
        outcome = read(tmp_path, start + rest)
    except InputError as error:
        outcome = str(error).startswith(str(tmp_path))
    assert outcome


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header"),
        ('# export\n{"text": "SECRET"}', "line 2: JSON starts here"),
        ("id,text,codes\n", "no notes"),
        ("id,body,codes\n1,SECRET,I10\n", "no header with a 'text'"),
        ("id,text\n1,SECRET\n", "line 2: there is no 'codes'"),
        ("id,text,codes\nSECRET,a,I10\nSECRET,b,I10\n", "line 3: the same id as line 2"),
        ("id,text,codes\n1,SECRET, and more,I10\n", "line 2: 4 cells"),
        ('id,text,codes\n1,"SECRET,I10\n', "line 2: a quoted cell"),
        ("id,text,codes,split\n1,a,I10,SECRET\n", "line 2: the split must be"),
        ("patient_id,text,codes,split\nSECRET,a,I10,train\nSECRET,b,I10,test\n", "one patient"),
        ('{"text": "a", "codes": []}\n{"text": "SECRET', "line 2: not a whole JSON object"),
        ("id,text,codes\n1,SECRETó,I10\n".encode("cp1252"), "not UTF-8"),
    ],
)
def test_bad_files_get_a_message_that_quotes_nothing(tmp_path, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(tmp_path, content)
    assert "secret" not in str(refusal.value).replace(str(tmp_path), "").lower()


def test_check_counts_what_is_used_and_what_is_left_out(tmp_path):
    read(
        tmp_path,
        "id,patient_id,text,codes\n1,a,x,I10\n1,a,x,i84.9\n2,a,y,I10;E11\n3,b,,I10\n4,c,z,i84.9\n",
    )
    found = check_notes(tmp_path / "notes.csv")
    assert (found.notes, found.patients) == (2, 1)
    assert (found.labels, found.unmapped) == ({"CIR007": 2, "END002": 1}, {"i84.9": 2})
    assert found.warnings[:2] == [
        "Empty notes, left out: 1.",
        "Notes with no usable code, left out: 1.",
    ]


@given(
    st.dictionaries(
        st.text(min_size=1, max_size=4),
        st.lists(st.frozensets(st.sampled_from("abcde"), min_size=1), min_size=1, max_size=3),
        min_size=3,
    )
)
def test_a_made_split_places_every_patient_whatever_their_order(patients):
    splits = split_patients(patients)
    assert splits.keys() == patients.keys()
    assert set(splits.values()) == {"train", "dev", "test"}
    assert split_patients(dict(reversed(patients.items()))) == splits


def test_a_made_split_shares_out_each_category():
    patients = {str(n): [frozenset("ab" if n < 20 else "a")] for n in range(200)}
    splits = split_patients(patients)
    assert Counter(splits.values()) == {"train": 140, "dev": 30, "test": 30}
    assert Counter(splits[str(n)] for n in range(20)) == {"train": 14, "dev": 3, "test": 3}
