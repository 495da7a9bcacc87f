"""A FHIR document's text is read from any attachment that has it, and the rest are counted."""

import pytest

from tests.support.fhir import attachment, document, resource

RTF = rb"{\rtf1\ansi{\fonttbl{\f0 Arial;}}\f0 t\'f3s\par}" + b"\0"
PDF = attachment(b"%PDF-1.7", "application/pdf")
DAMAGED = attachment("tós".encode("latin-1"), "text/plain; charset=utf-8")
BINARY = resource(
    "Binary", "b", **attachment("tós".encode("utf-16-le"), "text/plain;charset=UTF-16LE")
)


@pytest.mark.parametrize(
    ("attachments", "text", "left_out"),
    [
        ([attachment("tós".encode("latin-1"), 'Text/Plain; Charset="ISO-8859-1"')], "tós", 0),
        (
            [attachment('<meta charset="koi8-r"><p>кашель'.encode("koi8-r"), "text/html")],
            "кашель",
            0,
        ),
        ([attachment(b"<style>x</style>BP &gt; 160<br>Well", "text/html")], "BP > 160\nWell", 0),
        ([attachment(RTF, "application/rtf")], "tós", 0),
        ([{"url": "https://h/r4/Binary/b"}], "tós", 0),
        ([{"url": "#inner", "contentType": "text/plain"}], "tós", 0),
        ([{"url": "data:text/plain;base64,dMOzcw=="}], "tós", 0),
        ([{"url": "./attachments/a%201.txt"}], "tós", -1),
        ([attachment(b"one"), attachment(b"two")], "one\n\ntwo", 0),
        ([PDF, attachment(b"<p>two", "text/html"), attachment(b"one")], "one", 2),
        ([attachment(b"one", language="en-GB"), attachment(b"uno", language="es")], "one", 1),
        ([DAMAGED, attachment(b" "), attachment(b"<p>two", "text/html")], "two", 2),
    ],
)
def test_a_text(fhir, write, attachments, text, left_out):
    if left_out < 0:
        write("export/attachments/a 1.txt", "tós")
    summary, by_id = fhir(document("d", *attachments, contained=[BINARY | {"id": "inner"}]), BINARY)
    assert by_id["d"].text == text
    assert sum(summary.left_out.values()) == max(left_out, 0)


@pytest.mark.parametrize(
    "unreadable",
    [
        PDF,
        PDF | {"contentType": None},
        DAMAGED,
        DAMAGED | {"contentType": "text/plain; charset=none"},
        {"data": "SECRET!"},
        {"url": "https://h/r4/Binary/absent"},
        {"url": "../outside.txt"},
    ],
)
def test_a_document_with_no_readable_text_is_counted_and_the_rest_are_written(
    fhir, write, unreadable
):
    write("outside.txt", "SECRET")
    summary, by_id = fhir(document("bad", unreadable), document("good"))
    assert (list(by_id), list(summary.left_out.values())) == (["good"], [1])
    assert "SECRET" not in str(summary)


def test_a_marked_section_in_html_does_not_end_the_import(fhir):
    _, by_id = fhir(document("d", attachment(b"<p>Cough</p><![x[ y ]]><p>Fever", "text/html")))
    first, *_, last = by_id["d"].text.split()
    assert (first, last) == ("Cough", "Fever")
