"""Every command of the operator's and the hospital's guides, in the order of a real pilot."""

import json
import re
import shutil
from contextlib import ExitStack, suppress

import pytest
import yaml

import sponge
from tests.support.manual import code_blocks, in_background, shell
from tests.support.pilot.local_pilot import free_port
from tests.support.processes import wait_until
from tests.support.studies import markers_in

pytestmark = pytest.mark.fleet


def serving(folder):
    """Return whether the coordinator of `folder` answers its health check."""
    with suppress(*sponge.FAILED_RUN):
        sponge.Coordinator(folder).health()
        return True
    return False


def test_the_guides(study, backbone, tmp_path, forked):
    # Only the addresses, the threads, the heartbeat and the model's size differ from the guides.
    changes = {
        "sponge.example.org:8443": f"localhost:{free_port()}",
        "0.0.0.0": "127.0.0.1",
        "study submit": "study submit --threads 1",
        "--data notes.jsonl": f"--data notes.jsonl --backbone {backbone}",
    }
    changed = re.compile("|".join(map(re.escape, changes)))
    operator, hospital = (
        [changed.sub(lambda match: changes[match[0]], block) for block in code_blocks(page, "sh")]
        for page in ("docs/guides/operator.md", "docs/guides/hospital.md")
    )
    small = {key: yaml.safe_load(study.read_text())[key] for key in ("model", "labels")}
    (tmp_path / "study.yaml").write_text(
        code_blocks("docs/guides/operator.md", "yaml")[0] + yaml.safe_dump(small)
    )
    shutil.copy(study.with_name("north.jsonl"), tmp_path / "notes.jsonl")
    set_up, invite, submit, steer, results, *audit, withdraw, back_up = operator
    enrol, run, approve, reject, use, records = hospital
    init, serve = set_up.splitlines()
    node, pilot = sponge.ClinicNode(tmp_path / "my-node"), sponge.Operator(tmp_path / "pilot")

    shell(init, tmp_path)
    settings = tmp_path / "pilot/coordinator.yaml"
    settings.write_text(settings.read_text().replace("heartbeat: 10s", "heartbeat: 0.3s"))
    with ExitStack() as stack:
        stack.enter_context(in_background(serve, tmp_path))
        wait_until(lambda: serving(tmp_path / "pilot"), "the coordinator")
        shell(invite, tmp_path)
        assert "first-pilot: running" in shell(submit, tmp_path)
        assert "FAILED" not in shell(enrol, tmp_path)
        stack.enter_context(in_background(run, tmp_path))
        wait_until(lambda: len(node.review()) == 2, "two results")
        assert "Released: north trains on genesis" in shell(approve, tmp_path)
        wait_until(lambda: any(not result.verdict for result in node.review()), "the third result")
        assert "Rejected: north evaluates north" in shell(reject, tmp_path)
        assert "'south' was skipped" in shell(steer, tmp_path)
        node.release(node.review()[0].job)
        wait_until(lambda: pilot.status()[0].state == "finished with skips", "the end")
        assert "└─ north" in shell(results, tmp_path)
        assert " skip " in shell("\n".join(block.strip() for block in audit), tmp_path)
        shell(use, tmp_path)
        assert node.fingerprint in shell(records, tmp_path)
        assert "Withdrawn: north" in shell(withdraw, tmp_path)
        shell(back_up, tmp_path)
    assert sponge.lineage(tmp_path / "pilot-restored") == sponge.lineage(tmp_path / "pilot")
    assert (tmp_path / "predictions.csv").read_text().count("\n") == 1 + 90 * 10
    log = (tmp_path / "background.log").read_bytes()
    assert {"serving", "delivered", "stopped"} <= {
        json.loads(line)["event"] for line in log.splitlines()
    }
    files = [path for path in (tmp_path / "pilot").rglob("*") if path.is_file()]
    assert not markers_in(log + b"".join(path.read_bytes() for path in files))
