import re
from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sponge_core.backbone.frozen_layers import FrozenLayers
from sponge_core.backbone.quantization import Int8Linear, has_int8
from sponge_core.backbone.tokenization import phrase_edges

needs_int8 = pytest.mark.skipif(not has_int8(torch.device("cpu")), reason="needs an x86 CPU")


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


@needs_int8
def test_a_token_in_int8_does_not_depend_on_its_batch():
    generator, linear = torch.Generator().manual_seed(0), torch.nn.Linear(96, 40)
    rows = torch.randn(50, 96, generator=generator) * torch.logspace(-2, 3, 50)[:, None]
    with torch.no_grad():
        quick, exact = Int8Linear(linear), linear(rows)
        assert torch.equal(quick(rows)[:3], quick(rows[:3]))
        assert ((quick(rows) - exact).norm(dim=1) < 0.03 * exact.norm(dim=1)).all()


@pytest.mark.parametrize(
    "device",
    [
        pytest.param("cpu", marks=needs_int8),
        pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="GPU")),
    ],
)
def test_reduced_precision_is_used_and_is_close_to_full(recipe, notes, device):
    if recipe().backbone.device.type != device:
        pytest.skip("a GPU takes the CPU's place")
    states = []
    for own in (recipe(precision="full"), recipe(precision="reduced")):
        layers = FrozenLayers(own.backbone, own.settings)
        states += [
            found.state for found in layers.run(layers.tokenizer.windows_of_note(notes[0].text))
        ]
    assert not torch.equal(*states)
    assert torch.cosine_similarity(*states).mean() > 0.99
