"""Ranges, wildcards, lists and CCSR categories, as a study's labels and in a clinic's table."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sponge_core.codes.ccsr import ccsr_map
from sponge_core.codes.code_sets import parse_code_sets
from sponge_core.codes.code_table import CodeTable
from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.own_codes import read_own_codes
from sponge_core.codes.parsing import Code
from sponge_core.codes.resolver import Resolver
from sponge_core.errors import InputError
from sponge_core.reading_rules import FIRST_RULES
from tests.support.tables import as_csv, categories


def scheme_of(*labels):
    return LabelSpace.of_custom(dict.fromkeys(labels, "title")).scheme(None)


def labels_of(code, *labels):
    return Resolver(scheme_of(*labels)).categories_of([Code(code)])


@pytest.mark.parametrize(
    ("cell", "inside", "outside"),
    [
        ("I20-I25", "I20 I21.4 I25.110", "I16.9 I26.0"),
        ("i20 – 25", "I25.9", "I27.0"),
        ("І20-І25", "I22.0", "I10"),  # Typed on a Ukrainian keyboard.
        ("I20 to I25", "I22.0", "I10"),
        ("I20.0-I20.9", "I20 I20.8", "I21.0"),
        ("I20.1-8", "I20.1", "I20.0 I20.9"),
        ("I24.0-I25.2", "I24.9 I25.10", "I25 I25.5"),
        ("E10.x—E14.x", "E14.9", "E15"),
        *((cell, "E11 E11.74", "E10.9") for cell in ("E11.x", "E11*", "E11.-", "E11%", "E11.XX")),
        ("I2*", "I20.0 I28.9", "I30.0"),
        ("E1?.9", "E10.9 E13.9", "E10.8"),
        ("I50; I11.0, I13.0|428", "I50.9 I11.0 I13.0 428.0", "I11.9"),
        ("C00-C97 except C44", "C43.9 C45.0", "C44.91"),
        ("M05-M14", "M1A.9XX0", "M15.0"),
        ("D37-D48", "D37.1", "D3A.00"),
        ("410-414", "410.71 41401", "415.0"),
        ("250.x1", "250.01 250.81", "250.00"),
        ("ICD9:V10-V19", "ICD9:V15.82", "ICD9:V20.2"),
        ("E880-E888", "E885.9", "E88.81"),
        ("CIR009", "I21.4 410.71 cir009", "I20.0 CIR011"),
        ("CIR*", "I10 I64 CIR011", "J18.9"),
        ("CIR007-CIR009", "I10 I21", "I25.1"),
    ],
)
def test_a_label_covers_what_it_writes(cell, inside, outside):
    resolver = Resolver(scheme_of(cell))
    for codes, expected in ((inside, (cell,)), (outside, ())):
        for code in codes.split():
            typed = Code(code.removeprefix("ICD9:"), 9 if code.startswith("ICD9:") else 0)
            assert resolver.categories_of([typed]) == expected, code


def test_a_code_gets_every_label_that_covers_it():
    labels = ("I21", "I20-I25", "CIR009", "I21.4")
    assert set(labels_of("I21.4", *labels)) == set(labels)
    assert labels_of("S06.9", "S06.9", "S06.9X") == ("S06.9",)
    assert labels_of("410.71", "I20-I25") == ("I20-I25",)


def test_a_who_code_is_mapped_only_if_no_label_covers_it_as_typed():
    assert labels_of("E14.9", "E11", "E14") == ("E14",)
    assert Resolver(scheme_of("E11")).resolve("E14.9")[:2] == ("who", ("E11",))
    assert labels_of("E11.7", "E11.9") == labels_of("U07.2", "U07.0") == ()


def test_a_table_of_ranges_needs_no_header_and_labels_notes(read, write):
    space = LabelSpace.of_table(write("labels.csv", "J40–J47,Airways\nCIR019,Heart failure\n"))
    labelled = categories(read, "J44.9", "J40–J47", "I50.0", "I10", labels=space)
    assert labelled == ["J40–J47", "J40–J47", "CIR019", ""]
    assert categories(read, "J44.9", labels=space.with_rules(FIRST_RULES)) == [""]


def test_labels_that_are_categories_may_use_ahrqs_file(write):
    ahrq = write("DXCCSR.csv", "ICD-10-CM Code,CCSR Category\nE119,END002\nE119,END005\n")
    space = LabelSpace.of_custom({"END005": "Type 2"}, ccsr_map(ahrq))
    assert Resolver(space.scheme(ahrq)).resolve("E14.9").categories == ("END005",)
    with pytest.raises(InputError, match="Set `ccsr_file`"):
        space.scheme(None)


def test_labels_that_nothing_leads_to_are_named():
    never = ["CIR999", "END005", "I17-I19", "I2O-I25", "410-414", "heart"]
    scheme = scheme_of(*never, "frail", "E14", "I50, I17*", "I20-I25")
    unreachable, partly = scheme.warnings(found={"frail"})
    assert {label for label in scheme.categories.values() if repr(label) in unreachable} == {*never}
    assert "'I50, I17*'" in partly


@pytest.mark.parametrize("cell", ["I25-I20", "I20-CIR011", "I20-414"])
def test_a_range_that_holds_nothing_is_refused(cell, write):
    with pytest.raises(InputError, match="the lower first"):
        scheme_of(cell)
    with pytest.raises(InputError, match=r"own\.csv: .* the lower first"):
        read_own_codes(write("own.csv", f"code,category\n{cell},CIR007\n"), Resolver().scheme)


def test_a_clinics_table_takes_ranges_and_wildcards(read, write):
    rows = [
        ["code", "category"],
        ["I84.-", "CIR039"],
        ["I20–I25", "CIR015"],
        ["I21.4", "CIR009"],
        ["J44.9; J43.9", "RSP016"],
        ["401-405", "CIR032"],
        ["900-100", "CIR007"],
        ["E11", "END003"],
        ["B00-D49", "NEO071"],
    ]
    table = write("own.csv", as_csv(rows))
    cells = {"I84.9": "CIR039", "I25.1": "CIR015", "I21.4": "CIR009", "J43.9": "RSP016"}
    cells |= {"401.9": "CIR032", "900-100": "CIR007", "E11": "END003", "E11.9": "END002"}
    cells |= {"C50.9": "NEO071", "CIR011": "CIR011"}
    assert categories(read, *cells, own_codes=table) == list(cells.values())
    first = LabelSpace.of_ccsr().with_rules(FIRST_RULES)
    assert categories(read, "I25.1", own_codes=table, labels=first) == ["CIR011"]


STEMS = st.builds("{}{:02}".format, st.sampled_from("IJK"), st.integers(0, 99))


@given(STEMS, STEMS, STEMS, st.sampled_from(["", "0", "99"]), st.sampled_from(["-", " – ", ".."]))
def test_a_range_holds_exactly_the_stems_between_its_ends(one, other, stem, ending, dash):
    first, last = sorted((one, other))
    table = CodeTable(parse_code_sets([f"{first}{dash}{last}"]))
    assert bool(table.covering(stem + ending, 10)) == (first <= stem <= last)


@given(st.text(st.sampled_from("EIVXCR0129.-–*%?_,;:() \\[+"), max_size=14))
def test_any_cell_is_read_or_refused(cell):
    with contextlib.suppress(InputError):
        assert CodeTable(parse_code_sets([cell])).covering("E119", 10) in ((), (cell,))
