"""Encodings are detected, guesses are named, and damage is refused."""

import pytest

import sponge
from sponge_core.data.notes import NoteFile
from sponge_core.errors import InputError
from tests.support.tables import summary


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("cp1252", "Varón de 70 años con neumonía y fiebre de 39 ºC"),
        ("cp1251", "Жалобы на головную боль и повышение артериального давления"),
        ("cp1253", "Ο ασθενής προσήλθε με δύσπνοια και υψηλή αρτηριακή πίεση"),
    ],
)
def test_a_code_page_is_guessed_and_named(write, page, text):
    path = write("notes.csv", f"sep=;\r\nID;Text;ICD10\r\n\r\n7;{text};i10\r\n;;\r\n".encode(page))
    assert summary(NoteFile(path).notes) == [("7", text, ["i10"])]
    assert any(f"read as {page}" in warning for warning in sponge.check_data(path).warnings)
    assert not any(
        "read as" in warning for warning in sponge.check_data(path, encoding=page).warnings
    )


PLAIN = "text,codes\n" + f"{'plain ' * 100},I10\n" * 1000


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("utf-8", "è"),
        ("cp1252", "Il paziente è stabile"),
        ("cp1252", "38 °C"),
        ("cp1252", "neumonía"),
        ("cp1253", "Ο ασθενής έχει πυρετό"),
        ("cp1251", "Её беспокоит боль в груди"),
        ("utf-16-be", "fever"),
        ("utf-32", "Жалобы"),
    ],
)
@pytest.mark.parametrize("above", ["text,codes\n", PLAIN], ids=["first", "late"])
def test_the_encoding_is_detected_wherever_it_first_shows(read, encoding, text, above):
    assert read(f"{above}{text},I10\n".encode(encoding))[-1].text == text


@pytest.mark.parametrize("damage", [b"\xf3", b"\xd0", b"\0"])
def test_damaged_utf8_is_refused_with_its_line(read, damage):
    content = PLAIN.replace("plain", "neumonía", 1).encode() + b"a" + damage + b",I10\n"
    with pytest.raises(InputError, match="line 1002: the text here is not utf-8"):
        read(content)


def test_a_byte_order_mark_outranks_the_setting(read):
    assert read("text,codes\ntós,I10".encode("utf-16"), encoding="cp1251")[0].text == "tós"
