import json
import shutil
from dataclasses import replace

import pytest
import torch

from sponge_core.backbone.cache import EncodingCache
from sponge_core.backbone.loading import load_backbone
from sponge_core.errors import InputError
from sponge_core.files import atomic_write
from sponge_core.model.files import ModelFiles
from sponge_core.model.sponge import Sponge
from tests.support.backbone import write_backbone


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
    def kept(texts, most):
        cache = EncodingCache(tmp_path, model.encoder, most)
        cache.fill(texts, lambda *_: None)
        assert all(torch.equal(cache.note(t).state, model.encoder.note(t).state) for t in texts)
        return {path: path.stat().st_size for path in tmp_path.iterdir()}

    old = kept(["gout", "asthma"], 1e9)
    new = kept(["cough", "fever", "migraine"], most := sum(old.values()))
    assert (len(new), old.keys() & new.keys(), sum(new.values())) == (2, set(), most)
    assert kept(["cough", "fever", "migraine"], most) == new


def test_other_settings_do_not_share_encodings(recipe, tmp_path):
    for window in (24, 8):
        EncodingCache(tmp_path, recipe(window=window, pretrain_steps=0).build().encoder).note("a")
    assert len(list(tmp_path.iterdir())) == 2


def test_a_model_folder_names_whichever_file_is_damaged(model, tmp_path):
    model.to_files().save(tmp_path)
    assert ModelFiles.load(tmp_path) == model.to_files()
    for path in tmp_path.iterdir():
        sound = path.read_bytes()
        path.write_bytes(sound[:-3])
        with pytest.raises(InputError, match=f"{path.name} is .*damaged"):
            ModelFiles.load(tmp_path)
        path.write_bytes(sound)


def test_a_newer_model_folder_asks_for_an_upgrade(tmp_path):
    (tmp_path / "model.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="newer Sponge"):
        ModelFiles.load(tmp_path)


def test_a_model_refuses_another_backbone_and_other_shapes(model, tmp_path):
    files = model.to_files()
    with pytest.raises(InputError, match="was trained on"):
        Sponge.from_files(files, str(write_backbone(tmp_path / "other", seed=1)))
    with pytest.raises(InputError, match="shapes"):
        Sponge.from_files(replace(files, inputs=files.whitening))


def test_a_pickled_backbone_is_never_loaded(backbone, tmp_path):
    folder = shutil.copytree(backbone, tmp_path / "pickled")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="Pickled weights are never loaded"):
        load_backbone(str(folder))


def test_a_write_that_fails_leaves_the_earlier_file(tmp_path):
    def write_half():
        with atomic_write(tmp_path / "file") as stream:
            stream.write(b"half")
            raise ZeroDivisionError

    (tmp_path / "file").write_bytes(b"earlier")
    with pytest.raises(ZeroDivisionError):
        write_half()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]
