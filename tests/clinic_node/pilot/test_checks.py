"""`sponge node check`, against a real coordinator."""

import json
import shutil
import time
from types import SimpleNamespace

import sponge
from clinic_node.pilot import checks
from tests.support.backbone import write_backbone


def failures(node):
    return {result.check: result.detail for result in node.check() if not result.passed}


def test_check_passes_and_then_names_each_local_fault(
    cli, live, solo, backbone, change, tmp_path, monkeypatch
):
    live.node("south", solo, backbone)
    live.operator.submit(solo, threads=1)
    answer = cli("node", "check", live.folder / "south", "--json")
    assert answer.status == 0
    assert [result["check"] for result in json.loads(answer.out)] == [
        *("identity", "name lookup", "port", "TLS", "clock", "versions"),
        *("studies", "backbone", "label space", "data", "disk"),
    ]
    other = write_backbone(tmp_path / "other", seed=1)
    (live.folder / "south/map.csv").write_text("ICD-10-CM Code,CCSR Category\nI10,CIR007\n")
    assert "Leave out `ccsr_file`" in failures(change(ccsr_file="map.csv"))["label space"]
    node = change(backbone=str(other), data="none.csv", max_epochs=1, ccsr_file=None)
    monkeypatch.setattr(checks, "time", SimpleNamespace(time=lambda: time.time() + 900))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5))
    fixes = {
        "clock": "NTP",
        "studies": "node.yaml",
        "backbone": "Name the copy",
        "data": "Check the path",
        "disk": "Free some space",
    }
    details = failures(node)
    assert details.keys() == fixes.keys()
    assert all(fix in details[check] for check, fix in fixes.items())
    assert cli("node", "check", live.folder / "south").status == 1


def test_check_names_each_fault_of_the_connection(live, solo, backbone, change, tmp_path):
    node = live.node("south", solo, backbone)
    live.coordinator.revoke("south")
    assert "revoked" in failures(node)["access"]
    sponge.Coordinator.init(tmp_path / "other", address=f"127.0.0.1:{live.port}")
    live.serve(tmp_path / "other")
    assert "foreign" in failures(node)["TLS"]
    live.server.close()
    assert "firewall" in failures(node)["port"]
    # A label of this length is refused before any name server is asked.
    assert "unknown" in failures(change(proxy=f"http://{'x' * 70}:3128"))["name lookup"]
    (live.folder / "south/identity.json").unlink()
    assert "not enrolled" in failures(node)["identity"]
