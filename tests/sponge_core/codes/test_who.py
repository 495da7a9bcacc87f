"""WHO and national ICD-10 codes keep their meaning on the way to a category."""

import pytest

from sponge_core.codes.ccsr import ccsr_map, default_map
from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.resolver import Resolver, ccsr_scheme
from sponge_core.codes.who import edition_named, who_map
from sponge_core.data.notes import NoteFile
from sponge_core.reading_rules import FIRST_RULES
from tests.support.tables import categories

WHO_FILE, CM_FILE = ["I64", "E14.9", "K80.2"], ["S72.001A", "I48.91"]


@pytest.mark.parametrize(
    ("code", "category", "way", "read_as"),
    [
        ("U07.2", "INF012", "who", "U07.1"),
        ("U08.9", "FAC021", "ancestor", "Z86.16"),
        ("E11.7", "END003", "who", "E11.69"),
        ("E14", "END002", "who", "E11.9"),
        ("O60.3", "PRG023", "who", "O75.89"),
        ("M09.0", "MUS004", "ancestor", "M08.80"),
        ("E14.7", "END003", "who", "E11.69"),
        ("I64", "CIR020", "who", "I63.9"),
        ("J46", "RSP009", "who", "J45.902"),
        ("F00.1", "NVS011", "who", "G30.1"),
        ("A97.2", "INF008", "who", "A91"),
        ("R53", "SYM007", "who", "R53.83"),
        ("T02.2", "INJ004", "who", ""),
        ("X61.0", "EXT014", "ancestor", "T43.92XA"),
        ("S06.0", "INJ008", "unspecified", ""),
        ("S43.0", "INJ007", "unspecified", ""),
        ("T42.4", "EXT014", "unspecified", ""),
        ("W19.0", "EXT003", "ancestor", "W19"),
        ("E11.74", "END003", "ancestor", "E11.69"),  # German
        ("S06.00", "INJ008", "ancestor", "S06.0"),  # Russian
        ("DI649", "CIR020", "ancestor", "I63.9"),  # Danish
        ("J45.1A", "RSP009", "ancestor", "J45"),  # Swedish
        ("R11X", "SYM004", "ancestor", "R11"),  # British
        ("U82.3", "CIR007", "who", "I10"),  # Australian
    ],
)
def test_a_code_that_icd10cm_lacks(code, category, way, read_as):
    match = Resolver().resolve(code)
    assert (match.categories, match.way, match.read_as) == ((category,), way, read_as)


@pytest.mark.parametrize("code", ["U07", "U07.6", "O06.4", "N39.7", "U85"])
def test_no_ancestor_is_taken_that_may_mean_something_else(code):
    assert Resolver().resolve(code) is None


def test_every_row_of_the_map_leads_to_a_category_and_hides_no_complete_code():
    resolver = Resolver(edition="who")
    lost = {code for code, row in who_map().items() if row.target and not resolver.resolve(code)}
    assert not lost
    hidden = [code for code, row in who_map().items() if not row.differs]
    assert not default_map().categories.keys() & hidden


@pytest.mark.parametrize(
    ("code", "as_who", "as_cm"),
    [
        ("R65.2", "SYM016", "INF002"),
        ("K55.3", "CIR026", "DIG025"),
        ("O46.9", "PRG010", "PRG009"),
        ("W18.4", "EXT003", "EXT013"),
        ("F10.21", "MBD017", "MBD026"),
    ],
)
def test_a_code_with_two_meanings_is_read_like_the_rest_of_its_file(code, as_who, as_cm):
    assert Resolver().for_codes([code, *WHO_FILE]).resolve(code).categories == (as_who,)
    assert Resolver().for_codes([code, *CM_FILE]).resolve(code).categories == (as_cm,)
    assert Resolver(edition="cm").for_codes(WHO_FILE).resolve(code).categories == (as_cm,)


def test_a_code_with_two_meanings_is_marked_where_the_file_does_not_tell():
    resolver = Resolver().for_codes(["R65.2", "I10", "K58.1", "local"])
    assert resolver.edition is None
    assert resolver.resolve("R65.2")[:2] == ("ambiguous", ("SYM016",))
    assert resolver.resolve("K58.1").way == "exact"


def test_a_file_of_notes_is_read_in_its_edition(read):
    assert categories(read, "R65.2", *WHO_FILE)[0] == "SYM016"
    assert categories(read, "R65.2", *CM_FILE)[0] == "INF002"
    assert categories(read, "R65.2", *WHO_FILE, icd10_edition="cm")[0] == "INF002"


def test_one_stray_code_does_not_make_a_file_whos():
    assert Resolver().for_codes(["A09.9", "R65.21", "I48.91", "I50.22"]).edition == "cm"


def test_the_map_leads_to_every_category_of_ahrqs_file(write):
    rows = "ICD-10-CM Code,CCSR Category\nE1169,END003\nE1169,END005\nE119,END002\nE119,END005\n"
    resolver = Resolver(ccsr_scheme(ccsr_map(write("DXCCSR.csv", rows))))
    assert resolver.resolve("E14.7").categories == ("END003", "END005")
    assert resolver.resolve("I64") is None


def test_the_first_rules_keep_their_reading():
    resolver = Resolver(LabelSpace.of_ccsr().with_rules(FIRST_RULES).scheme(None))
    matches = map(resolver.for_codes(WHO_FILE).resolve, ["U07.2", "E11.7", "R65.2", "I64", "S43.0"])
    expected = [("INJ010",), ("END002",), ("INF002",), None, ("INJ024",)]
    assert [match and match.categories for match in matches] == expected


def test_the_names_of_editions():
    names = ["WHO", "ICD-10-GM", "mkb10", "cm", "ICD10CM", "CIE-10-ES", "10", "ICD-9-CM"]
    assert list(map(edition_named, names)) == [*["who"] * 3, *["cm"] * 3, None, None]


@pytest.mark.parametrize(
    ("systems", "edition"),
    [
        (["ICD-10-GM"] * 2, "who"),
        (["ICD10CM", "ICD9CM"], "cm"),
        (["ICD10CM", "ICD10"], None),
        (["urn:oid:2.16.578.1.12.4.1.1.7110"], "who"),
    ],
)
def test_a_column_of_systems_tells_the_edition_if_its_rows_agree(write, systems, edition):
    rows = "".join(f"note {n},V43.6,{system}\n" for n, system in enumerate(systems))
    assert NoteFile(write("notes.csv", f"text,codes,code_system\n{rows}")).edition == edition
