"""A model accepts a copy of its backbone only if the copy encodes every text in the same way."""

import json
import shutil

import pytest

from sponge_core.backbone.hub import find_backbone
from sponge_core.backbone.loading import load_backbone
from sponge_core.backbone.pin import Pin
from sponge_core.errors import InputError
from sponge_core.model.sponge import Sponge


@pytest.fixture
def copy(backbone, tmp_path):
    return shutil.copytree(backbone, tmp_path / "copy")


def change(path, **keys):
    content = json.loads(path.read_text("utf-8")) if path.exists() else {}
    path.write_text(json.dumps(content | keys), "utf-8")


def swap_two_words(folder):
    model = json.loads((folder / "tokenizer.json").read_text("utf-8"))["model"]
    words = model["vocab"]
    words["a"], words["b"] = words["b"], words["a"]
    change(folder / "tokenizer.json", model=model)


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (swap_two_words, "its tokenizer.json differs"),
        (lambda f: (f / "tokenizer.json").write_text("{}"), "its tokenizer.json differs"),
        (lambda f: (f / "tokenizer.json").unlink(), "it lacks tokenizer.json"),
        (lambda f: (f / "tokenizer_config.json").unlink(), "it lacks tokenizer_config.json"),
        (
            lambda f: change(f / "tokenizer_config.json", do_lower_case=False),
            "its tokenizer_config.json differs",
        ),
        (lambda f: change(f / "config.json", hidden_act="relu"), "its config.json differs"),
        (lambda f: change(f / "added_tokens.json"), "it has an extra added_tokens.json"),
    ],
)
def test_a_changed_copy_is_refused_with_the_name_of_the_file(model, copy, damage, fault):
    damage(copy)
    with pytest.raises(InputError, match=f"not the one that the model needs: {fault}"):
        Sponge.from_files(model.to_files(), str(copy))


def test_line_ends_and_files_that_decide_nothing_may_differ(model, copy):
    (copy / "vocab.txt").unlink()
    (copy / "README.md").write_text("A copy.")
    for path in copy.glob("*.json"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    tokenizer = Sponge.from_files(model.to_files(), str(copy)).backbone.tokenizer
    assert tokenizer("Swollen ankles") == model.backbone.tokenizer("Swollen ankles")


def test_the_vocabulary_counts_where_it_builds_the_tokenizer(copy):
    (copy / "tokenizer.json").unlink()
    pin, words = find_backbone(str(copy)).pin, (copy / "vocab.txt").read_text("utf-8").split("\n")
    (copy / "vocab.txt").write_text("\n".join(words[:5] + words[:4:-1]), "utf-8")
    with pytest.raises(InputError, match=r"its vocab\.txt differs"):
        pin.require_match(find_backbone(str(copy)).pin, "copy", "the model")


def test_foreign_special_tokens_are_refused_even_with_no_pin(copy):
    (copy / "special_tokens_map.json").unlink()
    change(copy / "tokenizer_config.json", cls_token="<s>", sep_token="</s>")
    with pytest.raises(InputError, match="does not fit its special tokens"):
        load_backbone(str(copy))


def test_a_model_of_an_early_format_pins_only_the_weights(backbone):
    actual = find_backbone(str(backbone)).pin
    Pin(actual.weights, {}).require_match(actual, "tiny", "the model")
    with pytest.raises(InputError, match=f"the weights {actual.weights[:12]}, not 000000000000"):
        Pin("0" * 64, {}).require_match(actual, "tiny", "the model")


def test_the_pinned_revision_is_taken_after_the_hub_has_moved_on(backbone, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    repository, old, new = tmp_path / "models--sponge--tiny", "a" * 40, "b" * 40
    for revision in (old, new):
        shutil.copytree(backbone, repository / "snapshots" / revision)
    swap_two_words(repository / "snapshots" / new)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(old)
    pin = find_backbone("sponge/tiny").pin
    assert pin.revision == old

    (repository / "refs" / "main").write_text(new)
    assert find_backbone("sponge/tiny", pin.revision).pin == pin
    shutil.rmtree(repository / "snapshots" / old)
    with pytest.raises(InputError, match=f"tokenizer.json differs.*revision {old}"):
        pin.require_match(find_backbone("sponge/tiny", old).pin, "sponge/tiny", "the model")
