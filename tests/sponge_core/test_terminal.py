"""Text from files and from other parties cannot steer the terminal that shows it."""

import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sponge_core.terminal import printable
from sponge_core.text_tables import table_lines

REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def test_exactly_the_controls_are_escaped():
    for letter in map(chr, range(0x3000)):
        is_control = unicodedata.category(letter) == "Cc" and letter not in "\t\n"
        reorders = unicodedata.bidirectional(letter) in REORDERING
        assert (printable(letter) != letter) == (is_control or reorders), hex(ord(letter))
    assert printable("a\r\nb") == "a\r\nb"


@given(st.text('a\\"\r\n\x1b\x7f\x9b\u202e\u2066я'))
def test_json_keeps_its_meaning(text):
    assert json.loads(printable(json.dumps(text, ensure_ascii=False))) == text


def test_a_cell_cannot_add_a_line_to_a_table():
    lines = list(table_lines([("a\nb", 1), ("c", 2)]))
    assert lines == [r"a\u000ab  1", "c         2"]


@pytest.mark.parametrize("words", [("lineage",), ("audit", "verify"), ("cache", "clear", "extra")])
def test_no_command_prints_a_control(cli, tmp_path, words):
    path = tmp_path / "a\x1b[2J\x9b\u202e.csv"
    path.write_text("text,codes\ngout,M10.9\n")
    answer = cli(*words, path)
    assert r"\u009b\u202e.csv" in answer.out + answer.err
    assert not {"\x1b", "\x9b", "\u202e"} & set(answer.out + answer.err)
