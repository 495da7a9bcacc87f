"""A note is cut into windows that hold all of its tokens."""

import re
from itertools import pairwise

import torch
from hypothesis import given
from hypothesis import strategies as st

from sponge_core.backbone.tokenization import phrase_edges


def spans_of(text):
    return [token.span() for token in re.finditer(r"\w{1,4}|[^\w\s]", text)]


def test_a_note_is_cut_at_punctuation_and_else_between_words():
    text = "no, he has a cough. 3.5 mg of drug\nthen one two three hypertension four five six"
    spans = spans_of(text)
    edges = phrase_edges(text, spans, 10)
    assert [text[spans[start][0] : spans[end - 1][1]] for start, end in pairwise(edges)] == [
        "no, he has a cough.",
        "3.5 mg of drug",
        "then one two three",
        "hypertension four five six",
    ]


@given(text=st.text("ab .,\n(。", min_size=1).filter(str.strip), longest=st.integers(4, 30))
def test_every_token_is_in_one_window_that_fits(text, longest):
    edges = phrase_edges(text, spans := spans_of(text), longest)
    assert (edges[0], edges[-1]) == (0, len(spans))
    assert all(0 < end - start <= longest for start, end in pairwise(edges))


def test_case_does_not_matter_and_a_note_with_no_token_is_read(model):
    assert torch.equal(*(model.encoder.note(text).state for text in ("Gout", "GOUT")))
    assert model.encoder.note("\u200b").windows == (3,)
