"""Commit ba9e523 runs this, in a process of its own, for `test_release_code.py`.

It starts a study, whose coordinator is then upgraded while its nodes are not. At last it runs the
same study all by itself.
"""

import gc
import json
import sys
from pathlib import Path

from coordinator.pilot.upkeep import Publisher
from user import enrolled, new_coordinator, take_turns, wait_until, whole_study

import deploy

PACKAGES = ("sponge_core", "protocol", "clinic_node", "coordinator", "deploy")

if __name__ == "__main__":
    gc.set_threshold(50_000)
    # Nothing reads this coordinator's reports or its MLflow store, which are slow to make.
    Publisher.reports = Publisher.mlflow = lambda _self: None
    study, backbone, *clinics = sys.argv[1:]
    with (coordinator := new_coordinator("mixed")).serve():
        deploy.Operator("mixed").submit(study, threads=1)
        tokens = {clinic: coordinator.invite(clinic) for clinic in clinics}
    Path("submitted").touch()
    wait_until(Path("needed.json").exists, "the newer coordinator")
    nodes = {name: enrolled(f"old-{name}", name, token, backbone) for name, token in tokens.items()}
    failed = [step.check for node in nodes.values() for step in node.check() if not step.passed]
    take_turns(nodes, lambda: json.loads(Path("needed.json").read_text()))
    exported = nodes["north"].export("old-model")
    Path("exported").touch()
    wait_until(Path("newer study").exists, "a study of the newer version")
    refusals = [step.detail for step in nodes["north"].check() if not step.passed]
    Path("checked").touch()
    answers = {
        "failed_checks": failed,
        "refusals": refusals,
        "signers": {name: [node.fingerprint] for name, node in nodes.items()},
        "exported": exported.weights,
        "weights": whole_study("all-old", study, tokens, backbone),
        "files": [
            module.__file__
            for name, module in list(sys.modules.items())
            if name.partition(".")[0] in PACKAGES
        ],
    }
    Path("answers.json").write_text(json.dumps(answers))
