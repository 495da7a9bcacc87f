"""What each mode and form of term model learns."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
import safetensors.torch
import torch
from torch.nn.modules.module import register_module_parameter_registration_hook

import sponge
from sponge_core.backbone.loading import load_backbone
from sponge_core.term_normalization.encoder import TermEncoder
from sponge_core.term_normalization.paper_form import Classifier
from sponge_core.term_normalization.quick_form.concept_head import ConceptHead
from sponge_core.term_normalization.quick_form.pipeline import Reranker
from tests.sponge_core.term_normalization.conftest import EXAMPLES, OF_EXAMPLES, OF_TITLES
from tests.support.backbone import write_backbone
from tests.support.tables import as_csv

MISSPELT = {"NEUMONIA": "J18", "astma": "J45", "migraines": "G43"}


def top_codes(model, terms):
    rows = sponge.normalize_terms(model, list(terms), top=1, threshold=0)
    return {row.term: row.code for row in rows}


@pytest.mark.parametrize(
    ("changes", "known"),
    [
        ({"mode": "zero-shot"}, OF_TITLES),
        ({"mode": "zero-shot", "pooling": "first"}, OF_TITLES),
        ({"mode": "fine-tune"}, OF_EXAMPLES),
        ({"examples": None}, OF_TITLES | MISSPELT),
        ({"form": "quick"}, OF_TITLES | MISSPELT | OF_EXAMPLES),
        ({"form": "paper", "mode": "pre-train", "epochs": 150}, OF_TITLES),
        ({"form": "paper", "mode": "fine-tune", "epochs": 150}, OF_EXAMPLES),
        ({"form": "paper", "epochs": 150}, OF_EXAMPLES),
    ],
)
def test_each_mode_knows_the_terms_that_it_trained_on(train, changes, known):
    answers = top_codes(train(**changes), OF_TITLES | MISSPELT | OF_EXAMPLES)
    assert known.items() <= answers.items()
    if changes.get("mode") == "fine-tune":
        assert set(answers.values()) == set(OF_EXAMPLES.values())


@pytest.mark.parametrize("seed", [0, 1])
def test_a_repeated_example_beats_a_title_and_a_stray_example(train, tmp_path, seed):
    rows = [*EXAMPLES, *[("asthma", "J18.9")] * 5, ("asthma", "M10.9")]
    (path := tmp_path / "examples.csv").write_bytes(as_csv([("term", "code"), *rows]))
    answers = top_codes(train(examples=path, seed=seed), ["Asthma", "migraña"])
    assert answers == {"Asthma": "J18", "migraña": "G43"}


def test_the_papers_form_trains_a_copy_of_the_whole_encoder(train, backbone):
    frozen = {k: v.clone() for k, v in load_backbone(str(backbone)).model.state_dict().items()}
    stored = safetensors.torch.load_file(train(form="paper") / "weights.safetensors")
    assert stored["head.weight"].shape == (7, 32)
    changed = [k for k, v in frozen.items() if not torch.equal(stored[f"encoder.{k}"], v)]
    assert {"embeddings.word_embeddings.weight", "encoder.layer.0.output.dense.weight"} < {*changed}
    after = load_backbone(str(backbone)).model.state_dict()
    assert all(torch.equal(after[key], weight) for key, weight in frozen.items())


@pytest.mark.parametrize("form", ["quick", "paper"])
def test_a_seed_gives_one_model(train, form):
    # The default seed is 0. Naming it makes `train` train again instead of using its cache.
    models = (train(form=form), train(form=form, seed=0), train(form=form, seed=1))
    first, again, other = ((model / "weights.safetensors").read_bytes() for model in models)
    assert first == again != other


def test_no_score_depends_on_the_other_terms(model):
    alone = sponge.normalize_terms(model, ["astma"], threshold=0)
    among = sponge.normalize_terms(model, ["astma", *OF_TITLES, *OF_EXAMPLES], threshold=0)[:5]
    assert [row.score for row in among] == pytest.approx([row.score for row in alone], abs=1e-3)


@pytest.mark.parametrize(
    "create",
    [
        lambda encoder, head: ConceptHead(2, 4).rows,
        torch.no_grad()(lambda encoder, head: head.cosines(torch.ones(1, 4))),
        lambda encoder, head: Reranker().prior,
        lambda encoder, head: Classifier(encoder, 2).head.weight,
    ],
    ids=["head", "cosines", "reranker", "classifier"],
)
def test_another_thread_can_create_a_part_while_a_backbone_loads(backbone, tmp_path, create):
    parts = (TermEncoder(load_backbone(str(backbone)), "mean"), ConceptHead(2, 4))
    other_backbone, loading_thread = write_backbone(tmp_path / "other"), threading.current_thread()
    jobs = []

    def create_in_the_middle_of_loading(*_):
        if threading.current_thread() is loading_thread and not jobs:
            jobs.append(pool.submit(create, *parts))
            wait(jobs, timeout=0.3)  # A job that did not wait for the loading would end here.

    hook = register_module_parameter_registration_hook
    with ThreadPoolExecutor(1) as pool, hook(create_in_the_middle_of_loading):
        load_backbone(str(other_backbone))
    assert not jobs[0].result().is_meta
