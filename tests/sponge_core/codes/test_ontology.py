"""Titles are read from terminologies, and chosen for each category."""

import gzip

import pytest

from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.ontology import read_ontology, read_synonyms
from sponge_core.codes.titles import Titles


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
    titles = {(term.title, term.category) for term in read_synonyms()}
    assert {("high blood pressure", "CIR007"), ("Heart failure", "CIR019")} <= titles
    assert not any("NOS" in title.split() for title, _ in titles)


def test_every_category_has_its_own_title_and_a_limited_number_of_others():
    labels = LabelSpace.of_ccsr()
    titles = Titles.choose(labels, [read_ontology("icd10cm")], per_language=5).by_category
    assert all(titles[category][0] == title for category, title in labels.titles.items())
    assert {len(group) for group in titles.values()} == {1, 2, 3, 4, 5, 6}
