"""Today's code beside that of commit ba9e523, which runs in a process of its own.

`source-ba9e523.zip` is `git archive --format=zip ba9e523` of the five packages. Never change it.
"""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import deploy
from sponge_core.data.notes import NoteFile
from sponge_core.model.files import ModelFiles
from tests.stored.release import BACKBONE, HERE, unpack
from tests.stored.user import edit, needed, wait_until, weights_of, whole_study
from tests.support.studies import write_notes

CLINICS = ("south", "north")

pytestmark = pytest.mark.fleet


def tell(clinics):
    """Tell the released program whose turn it is."""
    Path("needed.draft").write_text(json.dumps(clinics))
    Path("needed.draft").replace("needed.json")


@pytest.fixture(scope="module")
def old(tmp_path_factory, without_publishing):
    """What `released_program.py` answered, after its nodes had worked for today's `mixed`."""
    folder = tmp_path_factory.mktemp("two-versions")
    unpack(folder)
    with zipfile.ZipFile(HERE / "source-ba9e523.zip") as archive:
        archive.extractall(source := folder / "source")
    for name in ("released_program.py", "user.py"):
        shutil.copy(HERE / name, source)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        study = edit("study/pilot.yaml", to="study/both.yaml", name="two versions", seed=7)
        # With a cache of its own, it must build its own genesis.
        environment = os.environ | {"PYTHONPATH": str(source), "SPONGE_CACHE": f"{folder}/cache"}
        command = [sys.executable, source / "released_program.py", study, BACKBONE, *CLINICS]
        with Path("old.log").open("wb") as log:
            process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)

        def has_written(name):
            assert process.poll() in (None, 0), Path("old.log").read_text()
            return Path(name).exists()

        try:
            wait_until(lambda: has_written("submitted"), "the released operator")
            coordinator, operator = deploy.Coordinator("mixed"), deploy.Operator("mixed")
            with coordinator.serve():
                wait_until(lambda: tell(needed(operator)) or has_written("exported"), "its nodes")
                state, mixed_weights = operator.status()[0].state, weights_of("mixed")
                operator.submit(edit(study, to="study/newer.yaml", name="newer"), threads=1)
                Path("newer study").touch()
                wait_until(lambda: has_written("checked"), "a released node's check")
            assert process.wait(300) == 0, Path("old.log").read_text()
        finally:
            process.kill()
            process.wait()
        answers = json.loads(Path("answers.json").read_text())
        assert answers["files"]
        assert [file for file in answers["files"] if not Path(file).is_relative_to(source)] == []
        assert not Path(deploy.__file__).is_relative_to(source)
        answers |= {"state": state, "mixed_weights": mixed_weights, "ca": coordinator.fingerprint}
        yield SimpleNamespace(study=study, **answers)


def test_released_nodes_finish_their_study_with_todays_coordinator(old):
    assert (old.failed_checks, old.state) == ([], "finished")
    assert old.mixed_weights == old.weights
    receipts = [f"old-{clinic}" for clinic in CLINICS]
    verification = deploy.audit_verify("mixed", receipts=receipts, ca=old.ca, model="old-model")
    assert (verification.ok, verification.signers, verification.model.weights) == (
        True,
        old.signers,
        old.exported,
    )


def test_a_released_node_is_told_to_upgrade_for_a_study_that_it_cannot_read(old):
    (refusal,) = old.refusals
    assert "The study 'newer' needs a newer version of Sponge" in refusal
    assert "Upgrade Sponge on this machine" in refusal


def test_the_same_study_seed_and_splits_give_the_same_weights(old):
    """Both train here and now, since the last bits of a weight depend on the processor."""
    assert {"", "south", "north", "south/north"} == set(old.weights)
    assert len(set(old.weights.values())) == 4
    labels = ModelFiles.load(Path("old-model")).labels
    for path in (Path(f"study/{clinic}.jsonl") for clinic in CLINICS):
        splits = {note.id: note.split for note in NoteFile(path, labels=labels).notes}
        records = map(json.loads, path.read_text("utf-8").splitlines())
        write_notes(path, [record | {"split": splits[record["id"]]} for record in records])
    assert whole_study("all-new", old.study, CLINICS, BACKBONE) == old.weights
