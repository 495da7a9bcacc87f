"""Reading files of terms, and splitting examples at random."""

import gzip
import io
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sponge_core.errors import InputError
from sponge_core.term_normalization.reader import Examples, TermReadOptions, read_terms
from tests.support.tables import as_csv, as_json, as_json_lines, as_parquet, as_workbook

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
    rows = read_terms(Path(name), TermReadOptions())
    assert [row.term for row in rows] == ["gout", "", "diabetes, type 2", "diagnosis"]


@pytest.mark.parametrize(
    ("content", "words"),
    [("nr,Befund\n1,Gicht", "--column term=NAME"), ("term\n", "no terms"), ("x" * 1001, "1,000")],
)
def test_a_file_that_is_not_of_terms(tmp_path, content, words):
    (path := tmp_path / "terms.csv").write_text(content)
    with pytest.raises(InputError, match=words):
        read_terms(path, TermReadOptions())


def test_three_different_random_splits_each_hold_every_example():
    splits = Examples([*range(10)]).random_splits(0)
    assert [(len(train), sorted(train + test)) for train, test in splits] == [(6, [*range(10)])] * 3
    assert len({tuple(train) for train, _ in splits}) == 3
