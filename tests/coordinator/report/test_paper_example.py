"""`examples/paper.yaml` on synthetic clinics, and the report's analyses of it."""

import csv
import json
from statistics import fmean

import pytest
import yaml

import sponge
from coordinator.planning.planner import Plan
from deploy.study.study_file import StudyFile
from sponge_core.data.synthetic import synthetic_categories, synthetic_datasets
from tests.support.direct import InProcessRun
from tests.support.manual import ROOT
from tests.support.studies import marked_records, markers_in, write_notes

EXAMPLE = ROOT / "examples/paper.yaml"
KEPT = ("mimic", "semclinbr", "codiesp", "distemist-es")


def test_the_example_has_the_papers_65_sequences_for_each_method():
    first, *others = (arm.for_coordinator() for arm in StudyFile.read(EXAMPLE).arms)
    counts = [len(Plan.of_study(arm, (*arm.clinics,)).sequences) - 1 for arm in (first, *others)]
    assert counts == [65 + 4, *[65] * 6, 1, 1]
    assert first.schedule.count_trainings(5) == 65


@pytest.fixture(scope="module")
def run(tmp_path_factory, backbone):
    """The example's run, cut to three training clinics, one evaluating clinic, and one epoch."""
    folder, study = tmp_path_factory.mktemp("paper"), yaml.safe_load(EXAMPLE.read_text())
    study["clinics"] = {name: study["clinics"][name] for name in KEPT}
    study["model"] |= {"backbone": str(backbone), "window": 8, "most_tokens": 8, "epochs": 1}
    study["model"] |= {"dimensions": 8, "adapter_layers": 1, "patience": 0}
    # The tests read every order of two methods. The other methods need only run.
    for place, arm in enumerate(study["compare"]):
        if arm not in ("local", "s-proto"):
            keys = arm if isinstance(arm, dict) else {"name": arm, "model": {"method": arm}}
            study["compare"][place] = keys | {"order": "mimic"}
    (folder / "corpora").mkdir()
    for (name, clinic), notes in zip(
        study["clinics"].items(), synthetic_datasets(4, 80, 0), strict=True
    ):
        write_notes(folder / clinic["data"], marked_records(notes)[: 80 if name == "mimic" else 20])
        clinic["privacy"] = {"smallest_count": 5 if name == "mimic" else 1}
    study |= {"synthetic": True, "labels": synthetic_categories()}
    (folder / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    path = InProcessRun(folder / "study.yaml", folder / "run").finish().path
    sponge.report(path)
    return path


def table(run, name, **where):
    rows = csv.DictReader((run / f"tables/{name}.csv").read_text().splitlines())
    return [row for row in rows if where.items() <= row.items()]


def scores(run, reading, wanted):
    return [
        score["macro_auroc"]
        for row in json.loads((run / "results.json").read_text())
        for score in row["readings"]
        if (row["label"], score["split"], score["reading"]) == ("s-proto", "test", reading)
        and row["sequence"]
        and wanted(row["sequence"].split("/"), row["clinic"])
    ]


@pytest.mark.parametrize(
    ("name", "where", "reading", "wanted"),
    [
        ("alone", {"clinic": "mimic"}, "own", lambda s, c: s == [c]),
        ("by-method", {}, "own", lambda s, c: s[1:] and s[-1] == c),
        ("by-clinic", {"clinic": "codiesp"}, "own", lambda s, c: s[-1] == c == "codiesp"),
        ("by-length", {"length": "3"}, "own", lambda s, c: len(s) == 3 and s[-1] == c),
        ("zero-shot", {"clinics": "all", "read_with": "Hydra"}, "hydra", lambda s, c: c not in s),
        (
            "zero-shot",
            {"clinics": "in an unseen language", "read_with": "newest head"},
            "newest",
            lambda s, c: c == "distemist-es" and "codiesp" not in s,
        ),
        ("forgetting", {"when": "later, its own head"}, "own", lambda s, c: s[1:] and s[0] == c),
    ],
)
def test_tables_1_to_4_are_the_means_of_the_results(run, name, where, reading, wanted):
    (row,), values = table(run, name, method="s-proto", **where), scores(run, reading, wanted)
    assert int(row["n"]) == len(values)
    assert float(row["macro_auroc"]) == pytest.approx(fmean(values), abs=1e-6)
    if values[1:]:
        low, high = (float(row[f"macro_auroc_{end}"]) for end in ("low", "high"))
        bounds = [min(values), low, fmean(values), high, max(values)]
        assert bounds == pytest.approx(sorted(bounds), abs=1e-6)


def test_the_best_order_is_chosen_on_dev(run):
    on_dev = {
        row["sequence"]: score["macro_ap"]
        for row in json.loads((run / "results.json").read_text())
        for score in row["readings"]
        if (row["label"], row["clinic"], score["split"]) == ("sponge", "mimic", "dev")
        and row["sequence"]
        and score["reading"] == row["reading"]
    }
    (row,) = table(run, "best-order", method="sponge", clinic="mimic")
    assert on_dev[row["order"]] == max(on_dev.values()) > min(on_dev.values())


def test_every_analysis_has_a_plot_and_its_files_and_nothing_of_a_note(run):
    page, names = (run / "report.html").read_text("utf-8"), {p.stem for p in run.glob("tables/*")}
    assert len(names) == 13
    for name in names:
        assert f'id="plot-{name}-' in page
        assert (run / f"tables/{name}.tex").read_text().count(r"\\") == 1 + len(table(run, name))
    assert len(table(run, "ranks", method="sponge")) == 90
    assert len(table(run, "alone", clinic="mimic")) == 9
    outside = (path for path in run.rglob("*") if path.is_file() and "nodes" not in path.parts)
    assert not any(markers_in(path.read_bytes()) for path in outside)
    assert sponge.audit_verify(run).ok
