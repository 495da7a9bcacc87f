"""Codes are understood in the many ways that people type them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sponge_core.codes.cells import read_cell
from sponge_core.codes.grammar import pieces_of
from sponge_core.codes.parsing import ANOTHER_SYSTEM
from sponge_core.codes.resolver import Resolver
from sponge_core.data.check import check_data
from sponge_core.errors import InputError
from sponge_core.placeholders import is_placeholder
from tests.support.tables import categories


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
        ("401.9 428.0", "CIR007 CIR019"),
    ],
)
def test_codes_as_they_are_typed(read, cell, expected):
    assert categories(read, cell) == [expected]


def taken(cell):
    """Return a cell's codes in one string: `-` marks one that is ruled out, `?` a skipped one."""
    codes = read_cell(cell, 0, Resolver())
    return " ".join(f"{'-' * c.ruled_out}{'?' * bool(c.skipped)}{c.text}" for c in codes)


CELLS = {
    "K21.9 Reflux J45 Asthma, mild, E03.9": "K21.9 J45 E03.9",
    "Gout - M10.9 / Crohn's disease (K50.9)": "M10.9 K50.9",
    "1. K21.9 2. J45.909Asthma": "K21.9 J45.909",
    "K 21.9, i50,9, І25.1": "K21.9 i50.9 I25.1",
    "K21.9^Reflux^I10": "K21.9",
    "I82.A21 Thrombosis": "I82.A21",
    "E53.8 Vitamin B12 deficiency": "E53.8",
    "M45.9 HLA-B27 positive": "M45.9 ?B27",
    "E11.9 glucose 250.5 mg/dl, BP 140/90, 12.03.2020": "E11.9",
    "J45 since 2011": "J45 ?2011",
    "493.90 (2011)": "493.90 ?2011",
    "1970 1985": "1970 1985",
    "4280 Heart failure 25000 Diabetes": "4280 25000",
    "5990.0": "5990",
    "428,0": "428.0",
    "J45.9 A Asthma, J20.9 G": "-J45.9 J20.9",
    "J45.9 Asthma (A)": "-J45.9",
    "I48.92 A Flutter": "I48.92",
    "B15.9 Hepatitis A": "B15.9",
    "S72.001 A": "S72.001A",
    "Ausschluss Asthma J45.9, Bronchitis J20.9": "-J45.9 J20.9",
    "J45.9 Asthma ruled out J20.9 Bronchitis": "-J45.9 J20.9",
    "Z03.89 Suspected condition ruled out": "Z03.89",
    "I20-I25; I10-E11": "I20-I25 I10 E11",
    "J45, XYZ12; NULL; .": "J45 XYZ12",
    "I10 160": "I10 ?160",
    "I10, 486": "I10 486",
    "V5861 486": "V5861 486",
    "42731 AF, rate 140": "42731 ?140",
    "P07.1 1250 g": "P07.1",
    "G53.0* Neuralgia after zoster (B02.2†)": "G53.0 ?B02.2",
    "I68.2 Arteritis (A32.8+, A52.0) I10 Hypertension": "I68.2 I10 ?A32.8 ?A52.0",
    "B02.2† (G53.0*)": "B02.2 G53.0",
    "Zoster (B02.2†), neuralgia (G53.0*)": "B02.2 G53.0",
    "J44.9 COPD (see also J45.9)": "J44.9 ?J45.9",
    "Migraine without G43.0": "G43.0",
    "I10, family history of C50.9": "I10 ?C50.9",
    "S22.0 Fracture (T12)": "S22.0 ?T12",
    "I21.4 not ruled out": "I21.4",
    "I21.4 nicht ausgeschlossen": "I21.4",
    "I26.9 exclu, kein J18.9": "-I26.9 -J18.9",
    "E11.9 ab 2015": "E11.9 ?2015",
    "K70.3 Child (A)": "K70.3",
    "哮喘J45痛风M10.9": "J45 M10.9",
    "I10.90E11.90": "I10.90 E11.90",
    "E11_2": "E11.2",
}


@pytest.mark.parametrize("cell", CELLS)
def test_codes_among_titles_dates_and_marks(cell):
    assert taken(cell) == CELLS[cell]


@pytest.mark.parametrize(
    ("cell", "system"),
    [
        ("C07AB02", "ATC"),
        ("M85003", "ICD-O"),
        ("8500/3", "ICD-O"),
        ("B2111ZZ", "ICD-10-PCS"),
        ("5-511.11", "OPS"),
        ("195967001", "SNOMED CT"),
        ("H33..", "Read"),
        ("G20..00", "Read"),
        ("R96 (ICPC-2)", "ICPC"),
        ("ICPC-2: R96", "ICPC"),
        ("99214", ""),
    ],
)
def test_a_code_of_another_system_is_not_cut_down_to_an_icd_code(cell, system):
    (code,) = read_cell(cell, 0, Resolver())
    assert (code.version, code.system) == (ANOTHER_SYSTEM, system)


def test_the_rest_of_the_file_tells_what_a_last_letter_or_a_bare_number_is(read):
    assert categories(read, "J45.9A", "J20.9G") == ["", "RSP005"]
    assert categories(read, "I489A", "E119", "G35.A") == ["CIR017", "END002", "NVS005"]
    assert categories(read, "I10;2011", "9999") == ["CIR007", ""]
    assert "" not in categories(read, "4280", "1985")


@pytest.mark.parametrize(
    "cells",
    [
        ("389", "4280"),
        ("4111", "42"),
        ("389.0", "4019.0"),
        ("845", "25000"),
        ("389",),
        ("38.9", "401.9"),
    ],
)
def test_icd9_codes_that_have_lost_their_zeros_are_refused(read, cells):
    with pytest.raises(InputError, match=r"line 2: .* leading zero"):
        categories(read, *cells)


def test_numbers_are_taken_as_they_are_where_the_file_has_kept_its_zeros(read):
    assert categories(read, "389", "0389", "4280") == ["EAR004", "INF002", "CIR019"]


def test_headings_and_procedures_are_not_taken_for_lost_zeros(read):
    assert categories(read, "389", "401", "250")[0] == "EAR004"
    assert categories(read, "401.9;38.93;88.72") == ["CIR007"]


@pytest.mark.parametrize("code", ["i84.9", "LOCAL_0042", "HP:0000822", "OTHER:GOUTY", "XaIP9"])
def test_an_unmapped_code_is_listed_as_typed_and_words_are_not(write, code):
    path = write("notes.csv", f"text,codes\na,I10;{code};Miller;born 1.2.1950\n")
    assert set(check_data(path).unmapped) == {code.removeprefix("OTHER:"), "(words)"}


SAMPLE = ["I10", "E11.9", "J45.909", "S72.001A", "K219", "428.0", "V58.61"]
titles = st.sampled_from(["", "Chronic disease, type 2", "Гипертония", "état stable"])


@given(st.lists(st.tuples(st.sampled_from(SAMPLE[:5]), titles), min_size=1, max_size=5), st.data())
def test_no_title_or_separator_hides_a_code(diagnoses, data):
    form = data.draw(st.sampled_from(["{0} {1}", "{1} {0}", "{0} - {1}", "{1} ({0})", "{0}:{1}"]))
    separator = data.draw(st.sampled_from([" ", ", ", ";", " / ", "\n", " and "]))
    cell = separator.join(form.format(*diagnosis) for diagnosis in diagnoses)
    assert taken(cell).split() == [code for code, _ in diagnoses]


@given(st.lists(st.sampled_from([*CELLS, *SAMPLE, "OTHER:DX 12", "CPT:99214"]), max_size=4))
def test_written_codes_read_back_unchanged(cells):
    codes = [code for code in read_cell(";".join(cells), 0, Resolver()) if not code.skipped]
    assert [read_cell(code.self_contained(), 0, Resolver()) for code in codes] == [
        (code,) for code in codes
    ]


@given(st.text("AEIV019.,;-:/() aй†", max_size=24))
def test_no_letter_or_digit_in_a_cell_goes_unreported(cell):
    pieces = [piece for piece in pieces_of(cell) if piece != "0" and not is_placeholder(piece)]
    assert bool(read_cell(cell, 0, Resolver())) == any(map(str.isalnum, "".join(pieces)))
