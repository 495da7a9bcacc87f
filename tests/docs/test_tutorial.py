"""The tutorial's commands work as printed, from its CSV file to the report and predictions."""

import csv
import shlex
import subprocess

import pytest
import yaml

from tests.support.manual import ROOT, code_blocks
from tests.support.studies import TINY


@pytest.mark.fleet
def test_the_tutorial(cli, forked, backbone, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    # The backbone is tiny, so that no download is needed, and the engine is quicker to start.
    tiny_model = yaml.safe_dump({"model": {"backbone": str(backbone), **TINY}})
    printed = {}
    for block in code_blocks("docs/tutorial.md", "sh"):
        if "<< END" in block:
            subprocess.run(["sh", "-ec", block.replace("\nEND", f"\n{tiny_model}END")], check=True)
            continue
        for program, *arguments in map(shlex.split, block.splitlines()):
            if program == "cd":
                monkeypatch.chdir(*arguments)
            elif program == "sponge":
                engine = ["--engine", "grpc"] if arguments[0] == "simulate" else []
                answer = cli(*arguments, *engine)
                assert answer.status == 0, answer.err
                printed[arguments[1] if arguments[0] == "data" else arguments[0]] = answer.out
            else:
                subprocess.run([program, *arguments], check=True)

    folder = tmp_path / "runs/tutorial"
    assert "240 usable notes" in printed["check"]
    labels = yaml.safe_load((folder / "study.yaml").read_text())["labels"]
    assert [label in printed["check"] for label in labels] == [True] * 10
    assert "north/south/west" in printed["lineage"]
    assert "macro_ap" in printed["evaluate"]
    report = (folder / "run/report.html").read_text("utf-8")
    assert all(words in report for words in ("north", "south", "west", "synthetic"))
    with (folder / "predictions.csv").open(encoding="utf-8") as stream:
        assert [row["rank"] for row in csv.DictReader(stream)] == ["1", "2", "3"] * 240
    assert "<mark" in (folder / "why.html").read_text("utf-8")
