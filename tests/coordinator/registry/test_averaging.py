"""FedAvg's checkpoints: their weights, their lineage, their proof, and a withdrawal."""

import shutil

import numpy as np
import pytest
import safetensors.numpy
from mlflow import MlflowClient

import sponge
from coordinator.audit.evidence import RunEvidence, is_mean
from coordinator.mlflow_sync.targets import sync_mlflow
from coordinator.registry.steering import steer
from coordinator.report.gains import gains
from protocol.checkpoints.manifest import FileRef, average_of
from protocol.rpc.sponge_v1_pb2 import Steering
from protocol.signing.chain import chain_fault
from tests.support.direct import InProcessRun, weights_of
from tests.support.studies import write_study

ROUND = "south+north+east"


def write(folder, backbone, *names):
    study = write_study(
        folder,
        backbone,
        {"replay_notes": 0, "calibrate": False},
        clinics={name: {"data": f"{name}.jsonl"} for name in names},
        schedule={"kind": "fedavg", "rounds": 2},
        compare=[{"kind": "local", "order": "south"}, "pooled"],
        evaluations={"everywhere": "final", "judges": 0},
    )
    for name, count in (("south", 30), ("north", 45), ("east", 30)):
        notes = folder / f"{name}.jsonl"
        notes.write_text("".join(notes.read_text("utf-8").splitlines(True)[:count]), "utf-8")
    return study


@pytest.fixture(scope="module")
def run(tmp_path_factory, backbone):
    folder = tmp_path_factory.mktemp("fedavg")
    return InProcessRun(write(folder, backbone, *ROUND.split("+")), folder / "run").finish()


def test_an_average_is_its_parents_mean_by_their_notes(run):
    average = run.history.latest
    parents = [run.history.find(parent) for parent in average.parents]
    assert [manifest.name for manifest in parents] == [
        f"{ROUND}/{name}" for name in ROUND.split("+")
    ]
    assert len({manifest.train_notes for manifest in parents}) > 1
    assert [head.name for head in average.heads] == ["genesis", "(average)"]
    for file_of in (lambda manifest: manifest.inputs, lambda manifest: manifest.heads[-1].file):
        contents = (
            run.registry.files.get(file_of(manifest).sha256) for manifest in (*parents, average)
        )
        *trained, mean = map(safetensors.numpy.load, contents)
        for name, tensor in mean.items():
            weights = [manifest.train_notes for manifest in parents]
            expected = np.average([tensors[name] for tensors in trained], axis=0, weights=weights)
            np.testing.assert_allclose(tensor, expected, atol=1e-6, rtol=1e-5)


def test_alone_has_all_its_epochs(run):
    first, alone, _ = run.folder.histories()
    south, north, _ = gains(first, run.folder.histories())
    assert (south.alone, north.alone) == (alone.test_score(alone.latest, "south"), None)
    assert len(alone.trainings[alone.latest.id].losses) == 2
    assert south.fleet == first.test_score(first.latest, "south")


def test_all_parents_are_in_the_lineage_the_bundle_and_mlflow(run, tmp_path):
    assert len(sponge.lineage(run.path, "latest")) == 9
    assert sponge.audit_bundle(run.path, tmp_path / "bundle.zip").checkpoints == 9 + 2 + 2
    sync_mlflow(run.folder, [run.history])
    client = MlflowClient(*[f"sqlite:///{run.folder.mlflow}/mlflow.db"] * 2)
    final = client.get_model_version_by_alias("small study", "final")
    assert final.tags["sponge.parents"] == ",".join(run.history.latest.parents)
    assert final.description.count("Parent: [") == 3
    assert final.tags["sponge.contributor.east"] == "true"


def test_a_coordinator_cannot_pass_other_weights_off_as_the_mean(run, tmp_path):
    history, authority = run.history, run.registry.authority().signer.public
    chain = history.chain(history.latest)
    assert chain_fault(chain, history.latest.id, authority, {}) is None
    assert "wrong parent" in chain_fault([*chain[:2], *chain[3:]], history.latest.id, authority, {})

    copy = InProcessRun(
        run.path.with_name("study.yaml"), shutil.copytree(run.path, tmp_path / "run")
    )
    pair, files = [history.find(name) for name in ("south", "north")], copy.registry.files
    forged = average_of(pair, pair[0].inputs, pair[0].heads[-1].file, {})
    assert not is_mean(RunEvidence(copy.folder), pair, forged)
    assert FileRef.of(files.get(files.put(forged.canonical()))).sha256 == forged.id
    with copy.registry.writing() as ledger:
        ledger.record_average(history.id, forged)
    assert "not the mean of its parents" in sponge.audit_verify(copy.path).broken


def test_a_withdrawal_applies_to_every_arm_and_gives_a_study_without_it(run, backbone, tmp_path):
    study = run.path.with_name("study.yaml")
    copy = InProcessRun(study, shutil.copytree(run.path, tmp_path / "run"))
    steer(copy.registry, "operator", Steering(action="withdraw", clinic="north"))
    weights = weights_of(InProcessRun(study, copy.path).finish().path)
    never = InProcessRun(write(tmp_path, backbone, "south", "east"), tmp_path / "never").finish()
    assert weights == {
        k: v for k, v in weights_of(never.path).items() if not k.endswith(": pooled")
    }
    assert sponge.audit_bundle(copy.path, tmp_path / "bundle.zip").ok
