"""The genesis starts from titles, and is built once for each set of settings."""

import pytest
import torch

from sponge_core.inference.scores import NoteScorer
from sponge_core.model.sponge import Sponge


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SPONGE_CACHE", str(tmp_path))


def obtain_with_tasks(builder):
    tasks = set()
    return builder.load_or_build(lambda task, *_: tasks.add(task)), tasks


def test_a_second_study_takes_it_from_the_cache(genesis_builder):
    first, built = obtain_with_tasks(genesis_builder())
    second, tasks = obtain_with_tasks(genesis_builder(epochs=9))
    assert "ontology pre-training" in built
    assert not tasks
    assert (second.inputs, second.heads, second.settings.epochs) == (first.inputs, first.heads, 9)


def test_another_seed_builds_it_again_from_the_same_encoded_titles(genesis_builder):
    first, _ = obtain_with_tasks(genesis_builder())
    second, tasks = obtain_with_tasks(genesis_builder(seed=1))
    assert second.heads != first.heads
    assert "encoding titles" not in tasks


def test_a_damaged_cache_is_built_again_to_the_same_bytes(genesis_builder, tmp_path):
    first, _ = obtain_with_tasks(genesis_builder())
    for path in tmp_path.rglob("*.safetensors"):
        path.write_bytes(path.read_bytes()[:-9] + b"123456789")
    assert obtain_with_tasks(genesis_builder())[0] == first


def test_heads_start_from_titles_and_subnetworks_start_apart(genesis_files):
    model = Sponge.from_files(genesis_files(pretrain_steps=0))
    head = model.heads["genesis"]
    torch.testing.assert_close(head.attention.norm(dim=1).cpu(), torch.ones(len(head.attention)))
    torch.testing.assert_close(head.prototypes, 0.6 * head.attention)
    hits = 0
    for row, title in enumerate(model.labels.titles.values()):
        encoding = model.encoder.note(title)
        hits += NoteScorer(model, encoding).score(None).logits.argmax().item() == row
        distances = head.distances(
            model.inputs.all_token_vectors(encoding, encoding.text_tokens()), head.every_category
        )
        assert len(distances[:, 0, row].unique()) == len(model.inputs)
    assert hits > len(model.labels) / 3
