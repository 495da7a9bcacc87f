"""Highlights land on the words that matter, and the page shows any note safely."""

import html
import json
import unicodedata

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import sponge
from sponge_core.inference.explanations.explainer import probability_drops
from sponge_core.inference.explanations.highlights import choose_highlights, words_of
from sponge_core.inference.explanations.page import pieces
from sponge_core.model.files import ModelFiles
from sponge_core.model.sponge import Sponge
from tests.support.browser import chromium_page
from tests.support.studies import write_notes

HOSTILE = '<script>document.title="x"</script> <img src=x> &amp; {{ 1 }} "asthma"\nnext line'
WORDS = ["İİİİ", "neumonía", unicodedata.normalize("NFD", "hipertensión"), "ΠΝΕΥΜΟΝΙΑΣ", "Астма"]


@pytest.fixture(scope="module")
def folder(finished, tmp_path_factory):
    sponge.export(finished.path, "latest", model := tmp_path_factory.mktemp("explain") / "model")
    return model


@pytest.fixture(scope="module")
def model(folder):
    return Sponge.from_files(ModelFiles.load(folder))


@pytest.mark.parametrize("word", WORDS)
def test_a_tokens_weight_lands_on_its_word_in_any_window(model, word):
    tokenizer, others = model.encoder.tokenizer, " ".join(other for other in WORDS if other != word)
    word_tokens = tokenizer.windows_of_note(word)[0][1:-1]
    for lead in range(30):
        before = f"İ😀 {others} " + "a " * lead
        text = f"{before}{word} {others}"
        tokens = [token for window in tokenizer.windows_of_note(text) for token in window[1:-1]]
        start = sum(len(window) - 2 for window in tokenizer.windows_of_note(before))
        assert tokens[start : start + len(word_tokens)] == word_tokens
        words, spans = words_of(text), tokenizer.spans(text)
        for place in range(start, start + len(word_tokens)):
            saliency = torch.eye(len(tokens))[place].tolist()
            (highlight,) = choose_highlights(words, spans, saliency)
            assert (highlight.start, text[highlight.start : highlight.end]) == (len(before), word)


def test_words_keep_their_accents_and_a_wide_character_is_a_word():
    text = "x-ray, 3.5mg: e\u0301te\u0301 肺炎です a\xadb"
    assert [text[a:b] for a, b in words_of(text)] == [
        *("x", "ray", "3", "5mg", "e\u0301te\u0301", "肺", "炎", "で", "す", "a\xadb")
    ]


@given(text=st.text(max_size=40), random=st.randoms(use_true_random=True))
def test_the_pieces_of_a_page_are_the_text(model, text, random):
    spans = model.encoder.tokenizer.spans(text)
    assert len(spans) == len(model.encoder.note(text).text_tokens())
    highlights = choose_highlights(words_of(text), spans, [random.random() for _ in spans])
    assert "".join(piece for piece, _ in pieces(text, highlights)) == text


def test_masking_the_highlights_costs_more_than_masking_other_words(model, notes):
    drops = probability_drops(model, [note.text for note in notes[:30]], None, model.encoder.note)
    highlighted, random = drops.mean(axis=0)
    assert highlighted > 2 * max(random, 0)


def test_the_page_in_chromium(cli, folder, study, notes, tmp_path):
    texts = {"<b>1</b>": HOSTILE, "2": " ".join(WORDS), "3": "", notes[0].id: notes[0].text}
    # Markup is taken out as a note is read, but an HTML note can spell out markup as its text.
    saved = texts | {"<b>1</b>": f"<pre>{html.escape(HOSTILE)}</pre>"}
    new = write_notes(tmp_path / "new.jsonl", [{"id": k, "text": v} for k, v in saved.items()])
    out, examples = tmp_path / "why.html", study.with_name("north.jsonl")
    assert cli("explain", folder, new, "--out", out, "--examples", examples).status == 0
    assert out.stat().st_mode & 0o777 == 0o600
    explained, predicted = sponge.explain(folder, new), sponge.predict(folder, new, top=5)
    assert [(row.code, row.probability) for note in explained for row in note.diagnoses] == [
        (row.code, pytest.approx(row.probability)) for row in predicted if row.code
    ]
    with chromium_page() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(out.as_uri())
        assert (page.title(), page.locator("script, img, h2 b").count()) == (
            "Sponge explanations",
            0,
        )
        for note, section in zip(explained, page.locator("section").all(), strict=True):
            assert note.text == unicodedata.normalize("NFC", texts[note.id])
            assert section.locator("h2").text_content() == f"Note {note.id}"
            details = section.locator("details").all()
            for diagnosis, shown in zip(note.diagnoses, details, strict=True):
                assert shown.locator(".text").text_content() == note.text
                marked = [note.text[start:end] for start, end, _ in sorted(diagnosis.highlights)]
                assert shown.locator(".text mark").all_text_contents() == marked
                assert f"head {diagnosis.head}, " in shown.locator(".winner").text_content()
                others = shown.locator(".example bdi").all_text_contents()[1::2]
                with_code = {other.id for other in notes if diagnosis.code in other.categories}
                assert set(others) <= with_code - {note.id}
        assert page.locator(".example mark").count() > 0
        second = page.locator("details").nth(1)
        assert not second.locator(".text").is_visible()
        second.locator("summary").click()
        assert second.locator(".text").is_visible()
    assert requests == [out.as_uri()]


def test_bad_input_leaves_an_earlier_page(cli, folder, study, tmp_path, monkeypatch):
    earlier = "<title>Sponge explanations</title><style>"
    (out := tmp_path / "why.html").write_text(earlier)
    start = ("explain", folder, study.with_name("north.jsonl"), "--out")
    (unlabelled := tmp_path / "new.jsonl").write_text(json.dumps({"text": "a cough"}))
    cli(*start, tmp_path / "why.csv").refused("must end in .html")
    cli(*start, out, "--top", 0).refused("--top is 0")
    cli(*start, out, "--examples", unlabelled).refused("new.jsonl", "codes")
    monkeypatch.setattr("sponge_core.inference.explanations.workflow.MOST_CHARACTERS", 1000)
    cli(*start, out).refused("the limit is 1,000", "lower --top")
    assert out.read_text() == earlier
