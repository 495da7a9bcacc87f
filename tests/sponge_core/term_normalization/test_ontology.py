"""Reading ontologies from MedDRA, tables and the built-in ICD-10-CM."""

import gzip
import shutil

import pytest

from sponge_core.codes.ontology import read_ontology
from sponge_core.errors import InputError
from sponge_core.term_normalization.ontology import Ontology, Term, drop_redundant_terms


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
    ontology = Ontology.read([*map(str, sources)], "full")
    assert ontology.concepts.titles == {"10001111": "Headache", "10001121": "Rash"}
    wanted = {("en", '"Head" pain'), ("fr", "Mal d’œil"), ("ru", "Головная"), ("ja", "頭痛")}
    assert {("10001111", *term) for term in wanted} < terms_of(ontology)
    assert len(ontology.in_languages(["FR"]).terms) == 3
    assert [ontology.concepts.row_of(code) for code in ("10001113", "10001121", "1")] == [
        0,
        1,
        None,
    ]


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
    (neoplasms := tmp_path / "neoplasms.csv").write_text(
        "RowID,Level,Term,SeeAlso,NonEssModif,MalignantPrimary,CaInSitu,Benign\n"
        '1,0,"Neoplasm, neoplastic",,,-,-,-\n2,1,lung,,,C34.9-,-,D14.3-\n'
    )
    assert terms_of(Ontology.read([str(index), str(neoplasms)], "3")) == {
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
    ontology = Ontology.read([str(path)], level)
    assert (ontology.concepts.titles, ontology.languages) == (titles, ["en", "es"])
    assert ontology.concepts.row_of("e11.21") is not None


def test_a_first_row_with_more_commas_than_cells_is_no_title(tmp_path):
    (path := tmp_path / "bare.tsv").write_text(
        "A00.0\tcholera, classical, acute\nI10\thypertension"
    )
    assert list(Ontology.read([str(path)], "3").concepts.titles) == ["A00", "I10"]


def test_icd10cm_is_built_in():
    assert ("I10", "en", "high blood pressure") in terms_of(Ontology.read(["icd10cm"], "3"))


def test_a_term_that_brings_no_new_word_is_dropped():
    terms = (Term(0, text) for text in ("left arm", "right arm", "left leg", "right leg"))
    kept = [term.text for term in drop_redundant_terms(terms)]
    assert kept == ["left arm", "left leg", "right arm"]
