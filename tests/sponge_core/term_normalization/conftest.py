"""An invented ontology in two languages. The tiny backbone knows no medicine, only spelling."""

from functools import cache

import pytest

import sponge
from tests.support.tables import as_csv

ONTOLOGY = [
    ("I10", "Essential hypertension", "Hipertensión esencial"),
    ("E11.9", "Type 2 diabetes mellitus", "Diabetes mellitus tipo 2"),
    ("E11.21", "Type 2 diabetes with nephropathy", "Diabetes tipo 2 con nefropatía"),
    ("J45.909", "Asthma, unspecified", "Asma, no especificada"),
    ("J18.9", "Pneumonia, unspecified organism", "Neumonía, microorganismo no especificado"),
    ("M10.9", "Gout", "Gota"),
    ("G43.909", "Migraine", "Migraña"),
    ("N39.0", "Urinary tract infection", "Infección del tracto urinario"),
]
EXAMPLES = [
    *((term, "I10") for term in ("HTN", "htn", "high blood pressure", "raised blood pressure")),
    *((term, "E11.9") for term in ("T2DM", "t2dm", "sugar disease", "high sugar")),
    *((term, "n390") for term in ("UTI", "uti", "water infection", "bladder infection")),
]
OF_EXAMPLES = {"HTN": "I10", "t2dm": "E11", "UTI": "N39"}
OF_TITLES = {"Gout": "M10", "migraña": "G43", "asthma, unspecified": "J45"}


@pytest.fixture(scope="session")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("terms")
    (folder / "titles.tsv").write_bytes(as_csv(ONTOLOGY, "\t"))
    (folder / "examples.csv").write_bytes(as_csv([("term", "code"), *EXAMPLES]))
    return folder


@pytest.fixture(scope="session")
def train(tables, backbone, tmp_path_factory):
    """Train a term model, once for each set of arguments. Tests must not change its folder."""

    @cache
    def train_model(**changes):
        out = tmp_path_factory.mktemp("model") / "terms"
        defaults = {"examples": tables / "examples.csv", "level": 3, "backbone": str(backbone)}
        sponge.train_terms(f"{tables / 'titles.tsv'}=en,es", out, **defaults | changes)
        return out

    return train_model


@pytest.fixture(scope="session")
def model(train):
    return train(form="quick")
