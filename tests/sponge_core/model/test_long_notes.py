"""A long note is read in sections, with the scores, words and gradients of reading it whole."""

import numpy as np
import pytest
import torch

from sponge_core.backbone import encoder
from sponge_core.backbone.cache import EncodingCache
from sponge_core.backbone.encoder import Encoding
from sponge_core.inference.explanations.explainer import NoteEvidence
from sponge_core.inference.scores import NoteScorer
from sponge_core.model.heads.base import Head
from sponge_core.model.heads.prototype import PrototypeHead
from sponge_core.model.sponge import Sponge
from sponge_core.training.trainer import Example, Trainer

SECTION = 100


@pytest.fixture
def text(notes):
    return "\n".join(note.text for note in notes[:8])


@pytest.fixture
def make_long(monkeypatch):
    """A function after which a note of a few hundred tokens counts as long."""

    def patch():
        monkeypatch.setattr(encoder, "_MOST_CACHED_TOKENS", 2 * SECTION)
        monkeypatch.setattr(encoder, "_MOST_UNCACHED_TOKENS", 2 * SECTION)
        monkeypatch.setattr(Encoding, "SECTION_TOKENS", SECTION)

    return patch


def results(model, text):
    """Return a note's logits at every rank, its highlights, and the gradients of its loss."""
    encoding, head = model.encoder.note(text), model.heads["genesis"]
    evidence = NoteEvidence(model, text, None, encoding)
    logits = NoteScorer(model, encoding).by_rank("genesis")
    targets = np.arange(len(model.labels)) % 5 == 0
    trainer = Trainer(model, head, 1, False, np.random.default_rng(0))
    winner = trainer.backward(Example(encoding, targets, 1)).subnetwork
    gradients = [t.grad for t in model.trained_tensors(head) if t.grad is not None]
    return logits, evidence.highlights(3), winner, torch.cat([g.flatten() for g in gradients])


@pytest.mark.parametrize("kind", ["cached", "whole backbone", "plug-in head"])
def test_sections_give_what_the_whole_note_gives(genesis_files, text, make_long, monkeypatch, kind):
    changes = (
        {"method": "adapter"} if kind == "whole backbone" else {"adapters": 3, "prototypes": 3}
    )
    files = genesis_files(precision="full", **changes)
    if kind == "plug-in head":
        for name in ("pool", "distance_of_pools", "saliency_of_sections"):
            monkeypatch.setattr(PrototypeHead, name, getattr(Head, name))
    logits, words, winner, gradients = results(Sponge.from_files(files), text)
    make_long()
    model = Sponge.from_files(files)
    assert model.encoder.is_long(model.encoder.note(text))
    long_logits, long_words, long_winner, long_gradients = results(model, text)
    torch.testing.assert_close(long_logits, logits, atol=2e-3, rtol=0)
    assert [word.weight for word in long_words] == pytest.approx([w.weight for w in words], 0.01)
    assert {text[w.start : w.end] for w in long_words} == {text[w.start : w.end] for w in words}
    assert long_winner == winner
    assert (long_gradients - gradients).norm() < 1e-3 * gradients.norm()


def test_the_backbone_never_holds_more_than_a_section(model, text, make_long, monkeypatch):
    make_long()
    layers, sizes = model.encoder.layers, []
    run = layers.run
    monkeypatch.setattr(layers, "run", lambda ws: sizes.append(sum(map(len, ws))) or run(ws))
    NoteScorer(model, encoding := model.encoder.note(text)).score(None)
    assert max(sizes) <= SECTION + max(encoding.windows)
    assert sum(sizes) >= len(encoding.state) > 4 * SECTION


def test_a_long_note_is_scored_from_the_cache_whichever_way_it_was_stored(
    model, text, make_long, tmp_path
):
    whole, as_ids = (EncodingCache(tmp_path / name, model.encoder) for name in "ab")
    expected = NoteScorer(model, whole.note(text)).score(None).logits
    make_long()
    assert as_ids.note(text).state.dtype == torch.int32
    for cache in (whole, as_ids):
        logits = NoteScorer(model, cache.note(text)).score(None).logits
        torch.testing.assert_close(logits, expected, atol=0.02, rtol=0)
