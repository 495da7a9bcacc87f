"""An ordinary file gives the result of a clean one."""

import gzip
import json
import shutil
import unicodedata
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sponge
from sponge_core.data.notes import NoteFile
from sponge_core.data.read_options import ReadOptions
from tests.support import tables

CODES = ["I10", "I50.9", "E11.9", "RSP002", "J45.909"]
HEADERS = (["id", "text", "codes"], ["Note ID", "TEXT", "ICD-10"], ["note_id", "Note Text", "dx"])

texts = st.text(
    st.characters(categories=["L", "N", "P", "Zs"]) | st.sampled_from('\n",;\t|'), min_size=1
)
notes = st.lists(
    st.tuples(texts.filter(str.strip), st.lists(st.sampled_from(CODES), min_size=1, unique=True)),
    min_size=1,
    max_size=6,
)
csv_writers = st.builds(
    lambda **dialect: partial(tables.as_csv, **dialect),
    separator=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le"]),
    above=st.sampled_from(["", "Export of the ward\n\n"]),
)
WRITERS = {
    "csv": csv_writers,
    "json lines": st.booleans().map(lambda escaped: partial(tables.as_json_lines, escaped=escaped)),
    "json": st.sampled_from([tables.as_json, partial(tables.as_json, key="notes")]),
    "parquet": st.just(tables.as_parquet),
    "xlsx": st.just(tables.as_workbook),
}


def laid_out(table, layout, header):
    if layout == "a row each":
        return [header, *([f"0{n}", text, c] for n, (text, own) in enumerate(table) for c in own)]
    if layout == "numbered":
        names = [*header[:2], *(f"dx{n + 1}" for n in range(len(CODES)))]
        rows = ([f"0{n}", text, *own, *[""] * len(CODES)] for n, (text, own) in enumerate(table))
        return [names, *(row[: len(names)] for row in rows)]
    return [header, *([f"0{n}", text, layout.join(own)] for n, (text, own) in enumerate(table))]


def summary(found):
    return [(note.id, note.text, [code.text for code in note.codes]) for note in found]


@pytest.mark.parametrize("kind", WRITERS)
@given(
    data=st.data(),
    table=notes,
    layout=st.sampled_from([";", ", ", " ", "|", "a row each", "numbered"]),
    header=st.sampled_from(HEADERS),
    packed=st.booleans(),
)
def test_a_table_written_in_any_way_reads_back(read, kind, data, table, layout, header, packed):
    content = data.draw(WRITERS[kind])(laid_out(table, layout, header))
    assert summary(read(gzip.compress(content) if packed else content, "export")) == [
        (f"0{n}", unicodedata.normalize("NFC", text.strip()), codes)
        for n, (text, codes) in enumerate(table)
    ]


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("cp1252", "Varón de 70 años con neumonía y fiebre de 39 ºC"),
        ("cp1251", "Жалобы на головную боль и повышение артериального давления"),
        ("cp1253", "Ο ασθενής προσήλθε με δύσπνοια και υψηλή αρτηριακή πίεση"),
    ],
)
def test_a_code_page_is_guessed_and_named(write, page, text):
    path = write("notes.csv", f"sep=;\r\nID;Text;ICD10\r\n\r\n7;{text};i10\r\n;;\r\n".encode(page))
    assert summary(NoteFile(path).notes) == [("7", text, ["i10"])]
    assert any(f"read as {page}" in warning for warning in sponge.check_data(path).warnings)
    assert not any("read as" in one for one in sponge.check_data(path, encoding=page).warnings)


def test_a_plain_name_wins_over_another_and_a_setting_over_both(read):
    content = "note_id,id,Note Text,text,Body,codes,diagnosis\nA,B,a,b,c,I10,I50.9\n"
    assert summary(read(content)) == [("B", "b", ["I10"])]
    columns = {"id": "note_id", "text": ["Body", "Note Text"], "codes": "diagnosis"}
    assert summary(read(content, columns=columns)) == [("A", "c\n\na", ["I50.9"])]


def test_a_long_note_is_whole(read):
    text = 'He said "no",\nand left. ' * 9000 + "End"
    assert read(tables.as_csv([["text", "codes"], [text, "I10"]]))[0].text == text


@pytest.mark.parametrize("writer", [tables.as_json_lines, tables.as_parquet])
def test_lists_of_codes_and_ids_that_are_numbers(read, writer):
    rows = [["id", "text", "codes"], [7, "a", ["I10", "E11.9"]], [2**53 + 1, "b", []]]
    assert summary(read(writer(rows))) == [("7", "a", ["I10", "E11.9"]), (str(2**53 + 1), "b", [])]


def test_json_as_pandas_writes_it(read):
    columns = {"id": {"0": "a", "1": "b"}, "text": {"0": "x", "1": "y"}, "codes": {"0": "I10"}}
    assert summary(read(json.dumps(columns))) == [("a", "x", ["I10"]), ("b", "y", [])]


def test_a_workbook_with_a_title_and_another_sheet(read):
    rows = [["Notes"], [], ["id", "text", "codes"], ["007", "=cough", "0389"]]
    (note,) = read(tables.as_workbook(rows, Cover=[["Exported on Monday"]]))
    assert (note.id, note.text, note.categories) == ("007", "=cough", {"INF002"})


def test_codes_in_a_second_table(read, write):
    codes = write("codes.tsv", "note_id\ticd_code\n007\tI10\n007\tE11.9\n9\tI10\n")
    found = read("id,text\n007,a\n7,b\n", diagnoses=codes)
    assert summary(found) == [("007", "a", ["I10", "E11.9"]), ("7", "b", [])]
    warnings = sponge.check_data(codes.with_name("notes.csv"), diagnoses=codes).warnings
    assert "Ids that have codes and no note: 1." in warnings


def test_a_second_table_joined_by_another_column(read, write):
    codes = write("codes.csv", "visit,icd10\nv1,I10\n")
    found = read("id,visit,text\n1,v1,a\n2,v1,b\n", diagnoses=codes, columns={"join": "visit"})
    assert summary(found) == [("1", "a", ["I10"]), ("2", "b", ["I10"])]


def test_a_folder_of_texts_and_its_zip(write, tmp_path):
    write("ward/007.txt", "fiebre\r\ny tos".encode("utf-16"))
    write("ward/more/b.txt", "neumonía".encode("cp1252"))
    write("ward/._007.txt", b"\0\5")
    write("ward/codes.csv", "id,codes\n007.txt,R50.9\nb,J18.9\n")
    archive = shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "ward")
    for path in (tmp_path / "ward", tmp_path / archive):
        assert summary(NoteFile(path).notes) == [
            ("007", "fiebre\ny tos", ["R50.9"]),
            ("b", "neumonía", ["J18.9"]),
        ]


def test_texts_need_not_be_held_in_memory(write):
    path = write("notes.csv", "id,text,codes\n1,a,I10\n1,a,E11.9\n2,b,I10\n")
    file = NoteFile(path, ReadOptions(), keep_texts=False)
    assert [note.text for note in file.notes] == ["", ""]
    assert summary(file.with_texts()) == summary(NoteFile(path).notes)
    path.write_text("id,text,codes\n1,c,I10\n")
    with pytest.raises(sponge.BAD_INPUT, match="changed while it was read"):
        list(file.with_texts())
