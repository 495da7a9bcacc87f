import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sponge_core.codes import ccsr
from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.ontology import read_ontology
from sponge_core.codes.titles import Titles
from sponge_core.errors import InputError


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("CIR007", ("CIR007", "exact")),
        (" i10 ", ("CIR007", "exact")),
        ("I50.9", ("CIR019", "exact")),
        ("I509", ("CIR019", "exact")),
        ("J45", ("RSP009", "completions")),
        ("E11", ("END002", "unspecified")),
        ("I10.99", ("CIR007", "ancestor")),
        ("I84.9", None),
        ("hypertension", None),
        ("", None),
    ],
)
def test_resolution(typed, expected):
    assert ccsr.resolve(typed) == expected


@given(
    st.one_of(st.text(max_size=8), st.from_regex(r"[A-Z][0-9]{2}\.?[0-9AX]{0,4}", fullmatch=True))
)
def test_any_text_gives_a_real_category_or_none(typed):
    found = ccsr.resolve(typed)
    assert found is None or found.category in ccsr.category_titles()


def test_every_mapped_category_has_a_title():
    assert len(LabelSpace.of_ccsr()) == 543
    assert set(ccsr.first_categories().values()) <= set(ccsr.category_titles())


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


def test_every_category_has_its_own_title_and_a_limited_number_of_others():
    labels = LabelSpace.of_ccsr()
    titles = Titles.choose(labels, [read_ontology("icd10cm")], per_language=5).by_category
    assert all(titles[category][0] == title for category, title in labels.titles.items())
    assert {len(own) for own in titles.values()} == {1, 2, 3, 4, 5, 6}
