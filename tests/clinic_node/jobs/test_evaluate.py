"""The evaluation job: the choice of head, and the figures that it reports."""

import json

import sponge
from clinic_node.jobs.evaluate import best_head_choice
from sponge_core.data.synthetic import synthetic_datasets
from tests.support.direct import InProcessRun
from tests.support.studies import write_notes, write_study


def test_dev_alone_chooses_the_head(finished):
    evaluation = finished.history.evaluations[finished.history.latest.id, "south"]
    assert [s.reading for s in evaluation.scores if s.split == "dev"] == ["own", "newest", "hydra"]
    favoured = {("dev", "newest"), ("test", "own")}
    scores = [
        s.model_copy(update={"macro_ap": 0.9 if (s.split, s.reading) in favoured else 0.1})
        for s in evaluation.scores
    ]
    assert best_head_choice(scores) == "newest"
    assert best_head_choice([score for score in scores if score.split == "test"]) == "hydra"


def test_a_study_of_one_rare_category_learns_no_figure_about_it(backbone, tmp_path):
    rows = [json.loads(line) for line in synthetic_datasets(1, 60, 0)[0].jsonl.splitlines()]
    labelled = [
        {"text": row["text"], "codes": "INF006" if n < 9 else "CIR007", "split": split}
        for n, (row, split) in enumerate(zip(rows, ["train", "dev", "test"] * 20, strict=True))
    ]
    keys = {"labels": ["INF006"], "clinics": {"south": {"data": "rare.jsonl"}}}
    study = write_study(tmp_path, backbone, **keys)
    write_notes(tmp_path / "rare.jsonl", labelled)
    history = InProcessRun(study, tmp_path / "run").finish().history
    scores = [score for result in history.evaluations.values() for score in result.scores]
    assert {(score.categories, *score.metrics.values()) for score in scores} == {(0, *[None] * 4)}
    assert history.trainings[history.latest.id].losses == ()
    assert sponge.report(tmp_path / "run").exists()
