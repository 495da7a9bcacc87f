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
from tests.stored.release import BACKBONE, HERE, unpack
from tests.stored.user import edit, needed, new_coordinator, wait_until, weights_of, whole_study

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
        coordinator, operator = new_coordinator("mixed"), deploy.Operator("mixed")
        Path("tokens.json").write_text(json.dumps({c: coordinator.invite(c) for c in CLINICS}))
        # With a cache of its own, it must build its own genesis.
        environment = os.environ | {"PYTHONPATH": str(source), "SPONGE_CACHE": f"{folder}/cache"}
        command = [sys.executable, source / "released_program.py", study, BACKBONE]
        process = None
        try:
            with coordinator.serve(), Path("old.log").open("wb") as log:
                operator.submit(study, threads=1)
                tell(needed(operator))
                process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)

                def done():
                    tell(needed(operator))
                    return process.poll() is not None or Path("exported").exists()

                wait_until(done, "the released nodes")
                state = operator.status()[0].state
            assert process.wait(300) == 0, Path("old.log").read_text()
        finally:
            if process:
                process.kill()
                process.wait()
        answers = json.loads(Path("answers.json").read_text())
        assert answers["files"]
        assert [file for file in answers["files"] if not Path(file).is_relative_to(source)] == []
        assert not Path(deploy.__file__).is_relative_to(source)
        yield SimpleNamespace(study=study, state=state, ca=coordinator.fingerprint, **answers)


def test_released_nodes_finish_a_study_of_todays_coordinator(old):
    assert (old.failed_checks, old.state) == ([], "finished")
    assert weights_of("mixed") == old.weights
    receipts = [f"old-{clinic}" for clinic in CLINICS]
    verification = deploy.audit_verify("mixed", receipts=receipts, ca=old.ca, model="old-model")
    assert (verification.ok, verification.signers, verification.model.weights) == (
        True,
        old.signers,
        old.exported,
    )


def test_the_same_study_and_seed_give_the_same_weights(old):
    """Both train here and now, since the last bits of a weight depend on the processor."""
    assert {"", "south", "north", "south/north"} == set(old.weights)
    assert len(set(old.weights.values())) == 4
    assert whole_study("all-new", old.study, CLINICS, BACKBONE) == old.weights
