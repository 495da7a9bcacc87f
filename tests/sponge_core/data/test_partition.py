"""`sponge data partition` divides a corpus by patient into clinics."""

from collections import Counter

import pytest
import yaml

import sponge
from sponge_core.data.notes import read_notes
from sponge_core.data.synthetic import synthetic_categories
from tests.support import tables
from tests.support.direct import InProcessRun
from tests.support.studies import TINY

CODES = ("I10", "I50.9", "E11.9", "J18.9")


@pytest.fixture
def corpus(write):
    """Each patient has two notes, and every tenth has been at two sites."""
    sites = ("no", "St. Mary/West", "latest")
    rows = [
        [n, f"p{n // 2}", f"note {n}", CODES[n // 2 % 4], sites[(n // 2 + (n % 20 == 1)) % 3]]
        for n in range(800)
    ]
    return write(
        "corpus.csv", tables.as_csv([["id", "patient_id", "text", "codes", "Site"], *rows])
    )


def clinics_of(result):
    return {c.name: read_notes(result.study.with_name(f"{c.name}.jsonl")) for c in result.clinics}


@pytest.mark.parametrize("way", [{}, {"skew": "diagnoses"}, {"skew": "sizes"}, {"by": "site"}])
def test_every_note_is_dealt_and_no_patient_is_in_two_clinics(corpus, tmp_path, way):
    result = sponge.partition(corpus, tmp_path / "fleet", **way, alpha=0.05)
    clinics = clinics_of(result)
    assert sorted(int(note.id) for notes in clinics.values() for note in notes) == list(range(800))
    assert sum(len({note.patient_id for note in notes}) for notes in clinics.values()) == 400
    assert all(
        {note.split for note in notes} == {"train", "dev", "test"} for notes in clinics.values()
    )
    assert result.picture.read_bytes().startswith(b"\x89PNG")
    sizes = sorted(map(len, clinics.values()))
    purest = max(max(Counter(n.categories for n in c).values()) / len(c) for c in clinics.values())
    if not way:
        assert (sizes, purest < 0.4) == ([200] * 4, True)
    elif "by" in way:
        assert list(clinics) == ["St-Mary-West", "latest-2", "no"]
        assert "each kept whole at one: 40." in result.warnings[-1]
    else:
        assert sizes[-1] > 5 * sizes[0] if way["skew"] == "sizes" else purest > 0.7


def test_the_seed_decides_and_an_earlier_partition_is_replaced(corpus, tmp_path):
    def dealt(**options):
        result = sponge.partition(corpus, tmp_path / "fleet", skew="diagnoses", **options)
        return {name: {note.id for note in notes} for name, notes in clinics_of(result).items()}

    assert dealt() == dealt() != dealt(seed=1)
    dealt(clinics=2)
    assert len(list((tmp_path / "fleet").glob("*.jsonl"))) == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--clinics", 150], "at most 133"),
        (["--by", "sight"], "no column 'sight'"),
        (["--by", "id"], "limit is 200"),
        (["--by", "site", "--clinics", 2], "Give no --clinics"),
        (["--skew", "age"], "no skew 'age'"),
        (["--alpha", 0], "--alpha is 0"),
    ],
)
def test_a_mistake_writes_nothing(cli, corpus, tmp_path, options, words):
    cli("data", "partition", corpus, "--out", tmp_path / "fleet", *options).refused(words)
    assert list(tmp_path.iterdir()) == [corpus]


def test_every_clinic_reads_the_corpus_edition_of_icd10(corpus, tmp_path):
    study = sponge.partition(corpus, tmp_path / "fleet", clinics=2, icd10_edition="who").study
    clinics = yaml.safe_load(study.read_text())["clinics"].values()
    assert [clinic["icd10_edition"] for clinic in clinics] == ["who", "who"]


def test_another_folder_is_not_replaced(cli, corpus):
    cli("data", "partition", corpus, "--out", corpus.parent).refused("Name a new folder")


def test_a_clinic_that_the_user_added_is_not_replaced(cli, corpus, tmp_path):
    study = sponge.partition(corpus, tmp_path / "fleet").study
    study.write_text(f"{study.read_text()}  mine: {{data: mine.jsonl}}\n")
    study.with_name("mine.jsonl").write_text("my notes")
    cli("data", "partition", corpus, "--out", study.parent).refused("Name a new folder")
    assert study.with_name("mine.jsonl").read_text() == "my notes"


def test_its_study_runs(cli, study, backbone, tmp_path):
    out = tmp_path / "fleet"
    answer = cli("data", "partition", study.with_name("north.jsonl"), "--out", out, "--clinics=2")
    assert f"sponge simulate {out / 'study.yaml'}" in answer.out
    small = {"model": {"backbone": str(backbone), **TINY}, "labels": synthetic_categories()}
    with (out / "study.yaml").open("a") as file:
        yaml.safe_dump(small, file)
    run = InProcessRun(out / "study.yaml", tmp_path / "run").finish()
    assert run.history.latest.name == "clinic-1/clinic-2"
