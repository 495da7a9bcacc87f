"""RTF and HTML are reduced to their words, and plain text stays whole."""

import pytest

import sponge
from sponge_core.data.markup import without_markup
from sponge_core.data.notes import NoteFile
from tests.support.tables import as_csv


@pytest.mark.parametrize(
    "text",
    [
        "BP <140 and >90, p<0.05, a<b and c>d",
        "Seen by <NAME> on <DATE>; K <LLN -> replace <i.v.>",
        "A&E; D&C; {left} \\par",
    ],
)
def test_plain_text_stays_whole(text):
    assert without_markup(text) == (text, None)


@pytest.mark.parametrize(
    ("text", "words", "kind"),
    [
        ("<p>K <3.5 &amp; <NAME>\nwell</p><p>AT&T</p>", "K <3.5 & <NAME> well\nAT&T", "HTML"),
        ("<style>p {}</style><!-- x --><tr><td>Na</td><td>140</td></tr>", "Na 140", "HTML"),
        ("one\n<b>two</b> <i>too</i>", "one\ntwo too", "HTML"),
        ("&lt;p&gt;Fi&egrave;vre&lt;/p&gt;", "Fièvre", "HTML"),
        ("<div>" * 3000 + "deep", "deep", "HTML"),
        (r"{\rtf1\ansi\ansicpg1251 \'e6\'e0\'f0\par 39}", "жар\n39", "RTF"),
        (r"Ward 3 {\rtf1 one}{\rtf1 \{two\}} end", "Ward 3\none\n{two}\nend", "RTF"),
        (r"{\rtf1 \u-10179?\u-8704? cut off", "😀 cut off", "RTF"),
    ],
    ids=range(8),
)
def test_markup_is_taken_out(text, words, kind):
    assert without_markup(text) == (words, kind)


def test_every_reading_strips_markup_and_says_so(write):
    rows = [["text", "codes"], [r"{\rtf1 Toux}", "R05"], ["<p>Tos</p>", "R05"], ["<p></p>", "R05"]]
    path = write("notes.csv", as_csv(rows))
    check = sponge.check_data(path)
    assert check.notes == 2
    assert "Texts in RTF, read without its markup: 1." in check.warnings
    assert "Texts in HTML, read without its markup: 2." in check.warnings
    unlabelled = NoteFile(path, labelled=False, keep_texts=False)
    assert [note.text for note in unlabelled.with_texts()] == ["Toux", "Tos", ""]


@pytest.mark.parametrize(
    "text",
    ["<o:p>Cough</o:p>", "<span lang='en'>Cough", "<text><paragraph>Cough</paragraph></text>"],
)
def test_markup_of_word_and_cda_and_an_unclosed_tag_are_recognized(text):
    assert without_markup(text) == ("Cough", "HTML")
