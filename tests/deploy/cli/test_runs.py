"""Tests `sponge lineage` and `sponge export`."""

import json
import shutil


def test_lineage_lists_ancestors_and_draws_a_tree(cli, finished):
    listed = json.loads(cli("lineage", finished.path, "latest", "--json").out)
    assert [(row["clinic"], row["sequence"]) for row in listed] == [
        (None, ""),
        ("south", "south"),
        ("north", "south/north"),
    ]
    assert [row["parents"] for row in listed] == [[], [listed[0]["id"]], [listed[1]["id"]]]
    tree = [line.split("  id ")[0] for line in cli("lineage", finished.path).out.splitlines()]
    assert tree == ["genesis", "├─ south", "│  └─ south/north", "└─ north"]


def test_a_damaged_checkpoint_is_not_exported(cli, finished, tmp_path):
    run = shutil.copytree(finished.path, tmp_path / "run")
    damaged = run / "registry/files" / finished.history.latest.inputs.sha256
    damaged.write_bytes(damaged.read_bytes()[:-1])
    cli("export", run, "latest", "--out", tmp_path / "model").refused(damaged, "damaged")
    assert not (tmp_path / "model").exists()
    assert cli("export", run, "south", "--out", tmp_path / "model").status == 0


def test_a_folder_that_is_no_run_is_refused(cli, tmp_path):
    cli("lineage", tmp_path).refused("is not a run folder")
    assert not list(tmp_path.iterdir())
