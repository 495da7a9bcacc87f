"""Ontologies, and files of terms."""

import gzip
import io
import shutil
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sponge_core.codes.ontology import read_ontology
from sponge_core.errors import InputError
from sponge_core.term_normalization.ontology import Ontology, Term, varied
from sponge_core.term_normalization.reader import TermReadOptions, read_terms
from sponge_core.term_normalization.spelling import fold_spelling, shortenings
from tests.support.tables import as_csv, as_json, as_json_lines, as_parquet, as_workbook


def terms_of(ontology):
    return {(ontology.concepts.codes[t.concept], t.language, t.text) for t in ontology.terms}


def write_meddra(folder, language, names, encoding="cp1252", version="27.0"):
    """Invented terms, in MedDRA's layout."""
    (inner := folder / "MedAscii").mkdir(parents=True)
    headache, pain, old, rash = names
    lowest = [(11, headache, 11, "Y"), (12, pain, 11, "Y"), (13, old, 11, "N"), (21, rash, 21, "Y")]
    files = {
        "llt.asc": [f"100011{c}${name}$100011{pt}$$$$$$${now}$$" for c, name, pt, now in lowest],
        "pt.asc": [
            f"100011{c}${name}$$10000100$$$$$$$$" for c, name in ((11, headache), (21, rash))
        ],
        "meddra_release.asc": [f"{version}${language}$$$$"],
    }
    for name, lines in files.items():
        (inner / name).write_bytes("".join(f"{line}\r\n" for line in lines).encode(encoding))
    return folder


@pytest.fixture
def english(tmp_path):
    return write_meddra(tmp_path / "en", "English", ("Headache", '"Head" pain', "Old", "Rash"))


def test_meddra_in_several_languages_and_encodings(english, tmp_path):
    french = write_meddra(tmp_path / "fr", "French", ("Céphalée", "Mal d’œil", "Vieux", "Éruption"))
    russian = write_meddra(
        tmp_path / "ru", "Russian", ("Боль", "Головная", "С", "Сыпь"), "utf-8-sig"
    )
    japanese = write_meddra(tmp_path / "ja", "Japanese", ("Headache", "Pain", "Old", "Rash"))
    (japanese / "MedAscii/llt_j.asc").write_bytes("10001112$頭痛$Y$$$$\r\n".encode("cp932"))
    packed = shutil.make_archive(str(tmp_path / "packed"), "zip", russian)
    sources = [english, french / "MedAscii/llt.asc", packed, japanese / "MedAscii"]
    found = Ontology.read([*map(str, sources)], "full")
    assert found.concepts.titles == {"10001111": "Headache", "10001121": "Rash"}
    wanted = {("en", '"Head" pain'), ("fr", "Mal d’œil"), ("ru", "Головная"), ("ja", "頭痛")}
    assert {("10001111", *one) for one in wanted} < terms_of(found)
    assert len(found.spoken_in(["FR"]).terms) == 3
    assert [found.concepts.row_of(code) for code in ("10001113", "10001121", "1")] == [0, 1, None]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("pt.asc", None, "en has no pt.asc"),
        ("meddra_release.asc", "English", r"meddra_release.asc, line 1: 1 fields"),
        ("meddra_release.asc", "26.1$English$$$$", r"27\.0, and .*en.*release.asc of 26\.1"),
        ("llt.asc", "10001112$Pain$1000", r"llt.asc, line 1: 3 fields"),
        ("llt.asc", "10001112$Pain$10009999$$$$$$$Y$$", r"llt.asc, line 1: .* not in .*pt.asc"),
        ("llt.asc", "", r"llt.asc: it is empty"),
    ],
)
def test_a_wrong_release_is_refused_by_its_file(english, tmp_path, name, content, words):
    other, path = write_meddra(tmp_path / "de", "German", "abcd"), english / "MedAscii" / name
    path.unlink() if content is None else path.write_text(content)
    with pytest.raises(InputError, match=words):
        Ontology.read([str(english), str(other)], "full")


def test_a_row_of_the_index_is_read_with_those_above_it(tmp_path):
    (index := tmp_path / "index.csv").write_text(
        "RowID,Letter,Level,Term,See,SeeAlso,NonEssModif,Code\n"
        '1,A,0,"Abscess, abscessed",,,(acute),L02.91\n2,A,1,lung,,,,\n'
        "3,A,2,with pneumonia,,,,J85.1\n"
        "4,A,1,ankle,,,,L02.41-\n5,A,0,Ache,Pain,,,\n"
    )
    (growths := tmp_path / "neoplasms.csv").write_text(
        "RowID,Level,Term,SeeAlso,NonEssModif,MalignantPrimary,CaInSitu,Benign\n"
        '1,0,"Neoplasm, neoplastic",,,-,-,-\n2,1,lung,,,C34.9-,-,D14.3-\n'
    )
    assert terms_of(Ontology.read([str(index), str(growths)], "3")) == {
        *(("L02", "en", "Abscess, abscessed"), ("L02", "en", "Abscess ankle")),
        ("J85", "en", "Abscess lung with pneumonia"),
        *(("C34", "en", "Neoplasm lung, malignant"), ("D14", "en", "Neoplasm lung, benign")),
    }
    assert "Abscess ankle" in {term.title for term in read_ontology(str(index))}


@pytest.mark.parametrize(
    ("level", "titles"),
    [
        ("full", {"E11.21": "nefropatía", "E11.9": "diabetes", "I10": "hypertension"}),
        ("3", {"E11": "Type 2 diabetes mellitus", "I10": "hypertension"}),
        (
            "ccsr",
            {
                "CIR007": "Essential hypertension",
                "END002": "Diabetes mellitus without complication",
                "END003": "Diabetes mellitus with complication",
            },
        ),
    ],
)
def test_levels_and_titles(tmp_path, level, titles):
    rows = ["I10\ten\tHTN\t0", "i10\ten\thypertension\t1", "E119\tes\tdiabetes\t1"]
    lines = ["code\tlanguage\tterm\tpreferred", *rows, "E11.21\tes\tnefropatía\t0"]
    (path := tmp_path / "t.tsv.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    found = Ontology.read([str(path)], level)
    assert (found.concepts.titles, found.languages) == (titles, ["en", "es"])
    assert found.concepts.row_of("e11.21") is not None


def test_a_first_row_with_more_commas_than_cells_is_no_title(tmp_path):
    (path := tmp_path / "bare.tsv").write_text(
        "A00.0\tcholera, classical, acute\nI10\thypertension"
    )
    assert list(Ontology.read([str(path)], "3").concepts.titles) == ["A00", "I10"]


def test_icd10cm_is_built_in():
    assert ("I10", "en", "high blood pressure") in terms_of(Ontology.read(["icd10cm"], "3"))


def test_spellings():
    texts = ("left arm", "right arm", "left leg", "right leg")
    assert [term.text for term in varied(Term(0, text) for text in texts)] == [
        *texts[::2],
        texts[1],
    ]
    assert shortenings("Cólera (agudo), NEOM") == {"colera agudo neom", "colera neom", "colera"}
    assert (fold_spelling(" Ёж-मधुमेह! "), fold_spelling("?!")) == ("еж मधुमेह", "")
    assert (fold_spelling("Déficit_de B-12."), fold_spelling("β_B-12.")) == (
        "deficit de b 12",
        "β b 12",
    )


WRITERS = {
    "a.csv": as_csv,
    "b.csv": lambda rows: as_csv(rows, ";", encoding="utf-16", above="Export\n\n"),
    "c.tsv.gz": lambda rows: gzip.compress(as_csv(rows, "\t", "\n")),
    **{"d.jsonl": as_json_lines, "e.json": as_json, "f.parquet": as_parquet, "g.xlsx": as_workbook},
}


@given(
    terms=st.lists(st.text('aé б,;"', max_size=9).map(str.strip), min_size=1, max_size=4),
    name=st.sampled_from(sorted(WRITERS)),
)
def test_any_table_reads_back_the_same(tmp_path, terms, name):
    rows = [("Term", "ICD-10"), *((term, "007") for term in terms)]
    (path := tmp_path / name).write_bytes(WRITERS[name](rows))
    for coded in (False, True):
        assert [(r.term, r.code) for r in read_terms(path, TermReadOptions(), coded)] == rows[1:]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("list.txt", "gout\r\n\r\ndiabetes, type 2\r\ndiagnosis\r\n\r\n"),
        ("-", "\ufeffTerm\ngout\n \ndiabetes, type 2\ndiagnosis"),
        ("one.csv", 'Export, 2026\n\nterm\ngout\n""\n"diabetes, type 2"\ndiagnosis'),
        ("bare.csv", 'gout\n\n"diabetes, type 2"\ndiagnosis'),
    ],
)
def test_a_list_keeps_its_commas_and_its_blank_lines(tmp_path, monkeypatch, name, content):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    (tmp_path / name).write_bytes(content.encode())
    found = read_terms(type(tmp_path)(name), TermReadOptions())
    assert [row.term for row in found] == ["gout", "", "diabetes, type 2", "diagnosis"]


@pytest.mark.parametrize(
    ("content", "words"),
    [("nr,Befund\n1,Gicht", "--column term=NAME"), ("term\n", "no terms"), ("x" * 1001, "1,000")],
)
def test_a_file_that_is_not_of_terms(tmp_path, content, words):
    (path := tmp_path / "terms.csv").write_text(content)
    with pytest.raises(InputError, match=words):
        read_terms(path, TermReadOptions())
