"""A model's folder is checked as it is read."""

import json
from dataclasses import replace

import pytest

from sponge_core.errors import InputError
from sponge_core.files import atomic_write
from sponge_core.model.files import ModelFiles
from sponge_core.model.sponge import Sponge
from tests.support.backbone import write_backbone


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
    with pytest.raises(InputError, match="not the one that the model needs: it has the weights"):
        Sponge.from_files(files, str(write_backbone(tmp_path / "other", seed=1)))
    with pytest.raises(InputError, match="shapes"):
        Sponge.from_files(replace(files, inputs=files.whitening))


def test_a_write_that_fails_leaves_the_earlier_file(tmp_path):
    def write_half():
        with atomic_write(tmp_path / "file") as stream:
            stream.write(b"half")
            raise ZeroDivisionError

    (tmp_path / "file").write_bytes(b"earlier")
    with pytest.raises(ZeroDivisionError):
        write_half()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]
