"""Columns are found by their headers."""

import pytest

from tests.support import tables
from tests.support.tables import summary


def test_a_plain_name_wins_over_another_and_a_setting_over_both(read):
    content = "note_id,id,Note Text,text,Body,codes,diagnosis\nA,B,a,b,c,I10,I50.9\n"
    assert summary(read(content)) == [("B", "b", ["I10"])]
    columns = {"id": "note_id", "text": ["Body", "Note Text"], "codes": "diagnosis"}
    assert summary(read(content, columns=columns)) == [("A", "c\n\na", ["I50.9"])]


@pytest.mark.parametrize("writer", [tables.as_json_lines, tables.as_parquet])
def test_lists_of_codes_and_ids_that_are_numbers(read, writer):
    rows = [["id", "text", "codes"], [7, "a", ["I10", "E11.9"]], [2**53 + 1, "b", []]]
    assert summary(read(writer(rows))) == [("7", "a", ["I10", "E11.9"]), (str(2**53 + 1), "b", [])]
