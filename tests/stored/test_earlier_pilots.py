"""A paused pilot of an earlier version, with a node whose results wait. Its keys guard nothing."""

import json
import zipfile
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from threading import Event, Thread

import pytest
import yaml

import deploy
from sponge_core.backbone.loading import load_backbone
from tests.support.pilot.local_pilot import free_port
from tests.support.processes import wait_until


def move_to(port, run):
    address = {"address": f"127.0.0.1:{port}"}
    settings, identity = run / "coordinator.yaml", Path("south/identity.json")
    settings.write_text(yaml.safe_dump(yaml.safe_load(settings.read_text()) | address))
    identity.write_text(json.dumps(json.loads(identity.read_text()) | address))


@pytest.mark.parametrize(
    "archive", sorted(Path(__file__).parent.glob("pilot-*.zip")), ids=lambda path: path.stem
)
def test_a_backup_and_a_node_go_on_to_the_end(archive, tmp_path, monkeypatch):
    zipfile.ZipFile(archive).extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    load_backbone.cache_clear()
    expected, node = json.loads(Path("expected.json").read_text()), deploy.ClinicNode("south")
    coordinator = deploy.Coordinator.restore("backup.zip", "restored")
    for run in ("run", "restored"):
        lineage = json.loads(json.dumps([*map(asdict, deploy.lineage(run))]))
        pairs = zip(lineage, expected["lineage"], strict=True)
        assert [new | old for new, old in pairs] == lineage
    assert [[result.job, result.verdict] for result in node.review()] == expected["waiting"]

    move_to(free_port(), Path("restored"))
    operator, until = deploy.Operator("restored"), Event()

    def finished():
        for waiting in node.review():
            if waiting.verdict is None:
                node.release(waiting.job)
        return operator.status()[0].state == "finished"

    with ExitStack() as stack:
        stack.enter_context(deploy.Coordinator("restored").serve())
        operator.resume("small study")
        (running := Thread(target=node.run, args=(until,))).start()
        stack.callback(running.join)
        stack.callback(until.set)
        wait_until(finished, "the end")
        assert node.export("model").sequence == "south/south"
    verification = deploy.audit_verify("restored", receipts=["south"], ca=coordinator.fingerprint)
    assert (verification.ok, verification.signers) == (True, {"south": [node.fingerprint]})
    assert deploy.audit_verify("model").ok
