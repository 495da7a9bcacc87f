"""A table in any usual format gives the same notes as a clean one."""

import gzip
import unicodedata
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sponge_core.placeholders import is_placeholder
from tests.support import tables
from tests.support.tables import summary

CODES = ["I10", "I50.9", "E11.9", "RSP002", "J45.909"]
HEADERS = (["id", "text", "codes"], ["Note ID", "TEXT", "ICD-10"], ["note_id", "Note Text", "dx"])
texts = st.text(
    st.characters(categories=["L", "N", "P", "Zs"]) | st.sampled_from('\n",;\t|'), min_size=1
)
note_tables = st.lists(
    st.tuples(
        texts.filter(lambda text: text.strip() and not is_placeholder(text.strip())),
        st.lists(st.sampled_from(CODES), min_size=1, unique=True),
    ),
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
        return [
            header,
            *([f"0{n}", text, c] for n, (text, codes) in enumerate(table) for c in codes),
        ]
    if layout == "numbered":
        names = [*header[:2], *(f"dx{n + 1}" for n in range(len(CODES)))]
        rows = (
            [f"0{n}", text, *codes, *[""] * len(CODES)] for n, (text, codes) in enumerate(table)
        )
        return [names, *(row[: len(names)] for row in rows)]
    return [header, *([f"0{n}", text, layout.join(codes)] for n, (text, codes) in enumerate(table))]


@pytest.mark.parametrize("kind", WRITERS)
@given(
    data=st.data(),
    table=note_tables,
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


def test_a_long_note_is_whole(read):
    text = 'He said "no",\nand left. ' * 9000 + "End"
    assert read(tables.as_csv([["text", "codes"], [text, "I10"]]))[0].text == text


def test_a_workbook_with_a_title_and_another_sheet(read):
    rows = [["Notes"], [], ["id", "text", "codes"], ["007", "=cough", "0389"]]
    (note,) = read(tables.as_workbook(rows, Cover=[["Exported on Monday"]]))
    assert (note.id, note.text, note.categories) == ("007", "=cough", {"INF002"})
