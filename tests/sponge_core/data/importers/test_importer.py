"""An import replaces only an earlier import, and only if it succeeds."""

import pytest

from tests.support.fhir import condition, document, ndjson

EARLIER = '{"id": "a", "text": "Earlier", "codes": []}\n'


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("mimik", "Did you mean 'mimic'"),
        ("mimic", "no table discharge"),
        ("codiesp", "lacks trainD.tsv"),
        ("brat", "no .txt file"),
        ("omop", "no table note"),
        ("fhir", "line 2: the resource does not have the shape"),
    ],
)
def test_a_failed_import_leaves_the_earlier_output(cli, write, source, words):
    export = write("export/all.ndjson", ndjson([document(), document("b") | {"content": "SECRET"}]))
    out = write("out/notes.jsonl", EARLIER)
    answer = cli("data", "import", source, export.parent, "--out", out)
    answer.refused(words)
    assert "SECRET" not in answer.err
    assert [path.read_text() for path in out.parent.iterdir()] == [EARLIER]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("export/Condition.ndjson", ndjson([condition()])),
        ("scores.jsonl", '{"id": "a", "text": "x", "codes": [], "score": 1}'),
        ("diary.jsonl.gz", "Monday"),
        ("list.jsonl", "[1]"),
    ],
)
def test_an_input_or_an_unrelated_file_is_not_replaced(cli, write, name, content):
    export, out = write("export/all.ndjson", ndjson([document()])), write(name, content)
    cli("data", "import", "fhir", export.parent, "--out", out).refused("not an earlier import")
    assert out.read_text() == content


def test_a_table_of_diagnoses_is_not_replaced(cli, write):
    text, table = write("texts/a.txt", "Cough"), write("codes.jsonl", EARLIER)
    answer = cli("data", "import", "texts", text.parent, "--diagnoses", table, "--out", table)
    answer.refused("is the input itself")


def test_an_earlier_import_in_the_sources_folder_is_replaced(cli, write):
    export, out = write("export/all.ndjson", ndjson([document()])), write("export/n.jsonl", EARLIER)
    assert "Wrote 1 notes" in cli("data", "import", "fhir", export.parent, "--out", out).out
    assert "Earlier" not in out.read_text()
