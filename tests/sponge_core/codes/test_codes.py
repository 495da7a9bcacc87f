import gzip
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sponge_core.codes.ccsr import category_titles, ccsr_map, default_map
from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.ontology import read_ontology, read_synonyms
from sponge_core.codes.resolver import Resolver
from sponge_core.codes.titles import Titles
from sponge_core.errors import InputError
from tests.support import tables

AHRQ_CSV = """\
'ICD-10-CM CODE','ICD-10-CM CODE DESCRIPTION','Default CCSR CATEGORY IP',\
'Default CCSR CATEGORY DESCRIPTION IP','Default CCSR CATEGORY OP',\
'Default CCSR CATEGORY DESCRIPTION OP','CCSR CATEGORY 1','CCSR CATEGORY 1 DESCRIPTION',\
'CCSR CATEGORY 2','CCSR CATEGORY 2 DESCRIPTION'
'I110',"Hypertensive heart disease, with failure",'CIR019',Heart failure,'CIR019',Heart failure,\
'CIR008',"Hypertension, complicated",'CIR019',Heart failure
'G20',Parkinson's disease,'XXX000',Unacceptable PDX,'XXX111',Unacceptable DX1,\
'NVS004',Parkinson`s disease,' ',
"""
AHRQ_SHEET = [
    ["Mapping of codes to categories"],
    ["ICD-10-CM Code", "ICD-10-CM Code Description", "CCSR Category", "CCSR Category Description"],
    ["I110", "Hypertensive heart disease", "CIR008", "Hypertension, complicated"],
    ["I110", "Hypertensive heart disease", "CIR019", "Heart failure"],
    ["G20", "Parkinson's disease", "NVS004", "Parkinson`s disease"],
]


def categories(read, *cells, **settings):
    rows = [["text", "codes"], *([f"note {n}", cell] for n, cell in enumerate(cells))]
    return [" ".join(sorted(note.categories)) for note in read(tables.as_csv(rows), **settings)]


@pytest.mark.parametrize(
    ("typed", "category", "way"),
    [
        ("cir007", "CIR007", "exact"),
        (" i10 ", "CIR007", "exact"),
        ("I509", "CIR019", "exact"),
        ("I50", "CIR019", "completions"),
        ("C50.9", "NEO030", "completions"),
        ("K80.2", "DIG017", "completions"),
        ("H40.11", "EYE003", "completions"),
        ("E11", "END002", "unspecified"),
        ("J18", "RSP002", "unspecified"),
        ("A09.9", "DIG001", "ancestor"),
    ],
)
def test_the_steps_of_resolution(typed, category, way):
    assert Resolver().resolve(typed) == ((category,), way)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("I84.9", ""),
        ("hypertension", ""),
        ("I10.90 G", "CIR007"),
        ("I10.90 A; I50.9 V", "CIR019"),
        ("I10.90A", ""),
        ("E11.9† I50.9*", "CIR019 END002"),
        ("Е11.9", "END002"),
        ("DI109", "CIR007"),
        ("I50,9", "CIR019"),
        ("['I10', 'I50.9']", "CIR007 CIR019"),
        ("E11.9 Diabetes type 2", "END002"),
        ("E859", "END016"),
        ("0389", "INF002"),
        ("389", "EAR004"),
        ("401.9 428.0", "CIR007 CIR019"),
    ],
)
def test_codes_as_they_are_typed(read, cell, expected):
    assert categories(read, cell) == [expected]


@pytest.mark.parametrize("code", ["V10.1", "E859"])
def test_a_code_of_both_versions_is_read_by_the_setting_or_else_by_the_file(read, code):
    as_nine, as_ten = (categories(read, code, icd_version=version)[0] for version in (9, 10))
    assert as_nine != as_ten != ""
    assert categories(read, code, "4019")[0] == as_nine
    assert categories(read, code, "I10")[0] == as_ten
    found = read(f"text,codes,icd_version\na,{code},9\nb,{code},10\n")
    assert [" ".join(note.categories) for note in found] == [as_nine, as_ten]


@given(
    st.one_of(st.text(max_size=8), st.from_regex(r"[A-Z][0-9]{2}\.?[0-9AX]{0,4}", fullmatch=True))
)
def test_any_text_gives_a_real_category_or_none(typed):
    found = Resolver().resolve(typed)
    assert found is None or found.categories[0] in category_titles()


def test_every_mapped_category_has_a_title():
    assert len(LabelSpace.of_ccsr()) == 543
    assert {one for (one,) in default_map().categories.values()} <= set(category_titles())


def test_a_clinics_own_table_comes_first(read, write):
    own = write("own.csv", "code,category\nI84.9,CIR038\nHTN,I10\nI10,CIR019\nI10,CIR008\n")
    assert categories(read, "i849", "htn", "I10", own_codes=own) == [
        "CIR038",
        "CIR007",
        "CIR008 CIR019",
    ]
    with pytest.raises(InputError, match=r"own\.csv, row 2"):
        categories(read, "I10", own_codes=write("own.csv", "code,category\nHTN,CIR999\n"))


def test_ahrqs_files_give_every_category_and_one_label_space(read, write, tmp_path):
    plain = write("ahrq/DXCCSR_v2023-1.CSV", AHRQ_CSV)
    packed = tmp_path / shutil.make_archive(tmp_path / "DXCCSR", "zip", plain.parent)
    book = write("DXCCSR-v2023-1.xlsx", tables.as_workbook(AHRQ_SHEET, Contents=[["Contents"]]))
    spaces = [LabelSpace.of_ccsr(ccsr=ccsr_map(path)) for path in (plain, packed, book)]
    assert spaces[0] == spaces[1] == spaces[2]
    assert (list(spaces[0].titles), spaces[0].version) == (["CIR008", "CIR019", "NVS004"], "2023.1")
    assert categories(read, "I11.0", "G20", ccsr_file=book) == ["CIR008 CIR019", "NVS004"]
    with pytest.raises(InputError, match="Set `ccsr_file`"):
        categories(read, "I11.0", labels=spaces[0])
    with pytest.raises(InputError, match="Leave out `ccsr_file`"):
        categories(read, "I11.0", labels=LabelSpace.of_ccsr(), ccsr_file=book)


def test_a_studys_own_labels(read, write):
    table = write("labels.csv", "code;title\nI50;Heart failure\nfrail;Frailty\n007;Agent\n")
    found = categories(
        read, "I50.9 FRAIL", "428.0", "007", "I10", labels=LabelSpace.of_table(table)
    )
    assert found == ["I50 frail", "I50", "007", ""]
    with pytest.raises(InputError, match="row 3: the code of row 2"):
        LabelSpace.of_table(write("labels.csv", "code,title\nA,one\na,two\n"))


def test_a_label_that_is_a_code_is_pointed_to_its_category():
    with pytest.raises(InputError, match="belongs to CIR007"):
        LabelSpace.of_ccsr(["I10"])


@pytest.mark.parametrize(
    "content",
    [
        "I10\tHipertensión\nI50.9\tFallo, cardíaco\n",
        'code,title\r\nI10,Hipertensión\r\nI50.9,"Fallo, cardíaco"\r\n',
        "\ufeffExport\nTerm;Code\nHipertensión;I10\n;I10\nFallo, cardíaco;I50.9\nx;none\n",
    ],
)
def test_ontology_layouts(tmp_path, content):
    path = tmp_path / "terms.txt.gz"
    path.write_bytes(gzip.compress(content.encode()))
    terms = [(term.category, term.title) for term in read_ontology(str(path))]
    assert terms == [("CIR007", "Hipertensión"), ("CIR019", "Fallo, cardíaco")]


def test_the_tabular_list_gives_headings_and_inclusion_terms_without_asides():
    found = {(term.title, term.category) for term in read_synonyms()}
    assert {("high blood pressure", "CIR007"), ("Heart failure", "CIR019")} <= found
    assert not any("NOS" in title.split() for title, _ in found)


def test_every_category_has_its_own_title_and_a_limited_number_of_others():
    labels = LabelSpace.of_ccsr()
    titles = Titles.choose(labels, [read_ontology("icd10cm")], per_language=5).by_category
    assert all(titles[category][0] == title for category, title in labels.titles.items())
    assert {len(own) for own in titles.values()} == {1, 2, 3, 4, 5, 6}
