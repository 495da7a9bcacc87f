import pytest
import torch

from sponge_core.model.scorer import NoteScorer
from sponge_core.model.sponge import Sponge


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SPONGE_CACHE", str(tmp_path))


def obtained(recipe):
    tasks = set()
    return recipe.obtain(lambda task, *_: tasks.add(task)), tasks


def test_a_second_study_takes_it_from_the_cache(recipe):
    first, built = obtained(recipe())
    second, tasks = obtained(recipe(epochs=9))
    assert "ontology pre-training" in built
    assert not tasks
    assert (second.inputs, second.heads, second.settings.epochs) == (first.inputs, first.heads, 9)


def test_another_seed_builds_it_again_from_the_same_encoded_titles(recipe):
    first, _ = obtained(recipe())
    second, tasks = obtained(recipe(seed=1))
    assert second.heads != first.heads
    assert "encoding titles" not in tasks


def test_a_damaged_cache_is_built_again_to_the_same_bytes(recipe, tmp_path):
    first, _ = obtained(recipe())
    for path in tmp_path.rglob("*.safetensors"):
        path.write_bytes(path.read_bytes()[:-9] + b"123456789")
    assert obtained(recipe())[0] == first


def test_heads_start_from_titles_and_subnetworks_start_apart(recipe):
    model = Sponge.from_files(recipe(pretrain_steps=0).obtain())
    head = model.heads["genesis"]
    torch.testing.assert_close(head.attention.norm(dim=1).cpu(), torch.ones(len(head.attention)))
    torch.testing.assert_close(head.prototypes, 0.6 * head.attention)
    hits = 0
    for row, title in enumerate(model.labels.titles.values()):
        encoding = model.encoder.note(title)
        hits += NoteScorer(model, encoding).verdict(None).logits.argmax().item() == row
        distances = head.distances(
            model.inputs.every(encoding, encoding.words()), head.every_category
        )
        assert len(distances[:, 0, row].unique()) == len(model.inputs)
    assert hits > len(model.labels) / 3
