"""Codes are resolved to categories, in either version of ICD."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sponge_core.codes.ccsr import category_titles
from sponge_core.codes.resolver import Resolver
from sponge_core.errors import InputError
from tests.support.tables import categories


@pytest.mark.parametrize(
    ("typed", "category", "way"),
    [
        ("cir007", "CIR007", "exact"),
        (" i10 ", "CIR007", "exact"),
        ("I509", "CIR019", "exact"),
        ("I64", "CIR020", "who"),
        ("I50", "CIR019", "completions"),
        ("C50.9", "NEO030", "completions"),
        ("K80.2", "DIG017", "completions"),
        ("H40.11", "EYE003", "completions"),
        ("E11", "END002", "unspecified"),
        ("J18", "RSP002", "unspecified"),
        ("A09.9", "DIG001", "ancestor"),
    ],
)
def test_the_steps_of_resolution(typed, category, way):
    assert Resolver().resolve(typed)[:2] == (way, (category,))


@pytest.mark.parametrize("code", ["V10.1", "E859"])
def test_a_code_of_both_versions_is_read_by_the_setting_or_else_by_the_file(read, code):
    as_nine, as_ten = (categories(read, code, icd_version=version)[0] for version in (9, 10))
    assert as_nine != as_ten != ""
    assert categories(read, code, "4019")[0] == as_nine
    assert categories(read, code, "I10")[0] == as_ten
    notes = read(f"text,codes,icd_version\na,{code},9\nb,{code},10\n")
    assert [" ".join(note.categories) for note in notes] == [as_nine, as_ten]


@given(
    st.one_of(st.text(max_size=8), st.from_regex(r"[A-Z][0-9]{2}\.?[0-9AX]{0,4}", fullmatch=True))
)
def test_any_text_gives_a_real_category_or_none(typed):
    match = Resolver().resolve(typed)
    assert match is None or match.categories[0] in category_titles()


def test_a_clinics_own_table_comes_first(read, write):
    table = write("own.csv", "code,category\nI84.9,CIR038\nHTN,I10\nI10,CIR019\nI10,CIR008\n")
    assert categories(read, "i849", "htn", "I10", own_codes=table) == [
        "CIR038",
        "CIR007",
        "CIR008 CIR019",
    ]
    with pytest.raises(InputError, match=r"own\.csv, row 2"):
        categories(read, "I10", own_codes=write("own.csv", "code,category\nHTN,CIR999\n"))
