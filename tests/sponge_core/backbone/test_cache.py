"""The encoding cache encodes each note once, mends itself, and keeps to its size."""

import pytest
import torch

from sponge_core.backbone.cache import EncodingCache


def test_each_note_is_encoded_once(model, tmp_path):
    reports = []
    for texts in (["gout", "asthma"], ["asthma", "gout", "migraine"]):
        EncodingCache(tmp_path, model.encoder).fill(texts, lambda *report: reports.append(report))
    assert [total for _, done, total in reports if done == 0] == [2, 1]
    kept = EncodingCache(tmp_path, model.encoder).note("gout")
    assert torch.equal(kept.state, model.encoder.note("gout").state)


@pytest.mark.parametrize("damage", [lambda b: b[:50], lambda b: b[:-1] + bytes([b[-1] ^ 1])])
def test_a_damaged_encoding_is_made_again(model, tmp_path, damage):
    EncodingCache(tmp_path, model.encoder).note("gout")
    (path,) = tmp_path.iterdir()
    sound = path.read_bytes()
    path.write_bytes(damage(sound))
    EncodingCache(tmp_path, model.encoder).note("gout")
    assert path.read_bytes() == sound


def test_a_full_cache_drops_old_files_but_none_that_it_is_reading(model, tmp_path):
    def file_sizes(texts, most):
        cache = EncodingCache(tmp_path, model.encoder, most)
        cache.fill(texts, lambda *_: None)
        assert all(torch.equal(cache.note(t).state, model.encoder.note(t).state) for t in texts)
        return {path: path.stat().st_size for path in tmp_path.iterdir()}

    old = file_sizes(["gout", "asthma"], 1e9)
    new = file_sizes(["cough", "fever", "migraine"], most := sum(old.values()))
    assert (len(new), old.keys() & new.keys(), sum(new.values())) == (2, set(), most)
    assert file_sizes(["cough", "fever", "migraine"], most) == new


def test_other_settings_do_not_share_encodings(genesis_builder, tmp_path):
    for window in (24, 8):
        EncodingCache(
            tmp_path, genesis_builder(window=window, pretrain_steps=0).build().encoder
        ).note("a")
    assert len(list(tmp_path.iterdir())) == 2
