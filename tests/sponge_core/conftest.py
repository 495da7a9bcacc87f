import pytest

from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.ontology import read_ontology
from sponge_core.codes.titles import Titles
from sponge_core.data.notes import read_notes
from sponge_core.data.synth import synthetic_categories
from sponge_core.model.backbone import load_backbone
from sponge_core.model.sponge import Sponge
from sponge_core.settings import ModelSettings
from sponge_core.training.genesis import Genesis
from tests.support.studies import TINY


@pytest.fixture(scope="session")
def recipe(backbone):
    """Makes the recipe of a tiny genesis, with any settings changed."""
    labels = LabelSpace.of_ccsr(synthetic_categories())
    titles = Titles.choose(labels, [read_ontology("icd10cm")], TINY["titles_per_language"])

    def make(seed=0, **changes):
        settings = ModelSettings(**{"backbone": str(backbone), **TINY, **changes})
        return Genesis(settings, load_backbone(settings.backbone), labels, titles, seed)

    return make


@pytest.fixture
def model(recipe):
    return Sponge.from_files(recipe(adapters=3, prototypes=3).obtain())


@pytest.fixture(scope="session")
def notes(study):
    return read_notes(study.with_name("north.jsonl"))
