"""Every method with chains, rounds and a pool, in one study, on both engines."""

import json

import pytest

import sponge
from coordinator.registry.steering import steer
from coordinator.run_folder import RunFolder
from protocol.rpc.sponge_v1_pb2 import Steering
from tests.support.direct import InProcessRun, weights_of
from tests.support.studies import markers_in, write_study

METHODS = ("sponge", "s-proto", "fine-tuning", "adapter", "best-token")
QUICK = {"epochs": 1, "pretrain_steps": 1, "replay_notes": 0, "most_tokens": 24}
FEW_EVALUATIONS = {"evaluations": {"everywhere": [], "judges": 0}}
TWO_CLINICS = {name: {"data": f"{name}.jsonl"} for name in ("south", "north")}


@pytest.mark.parametrize("method", METHODS)
def test_with_each_schedule_then_export_and_predict(installed, backbone, tmp_path, method):
    compare = [{"kind": "fedprox", "rounds": 1}, "pooled"]
    keys = {"clinics": TWO_CLINICS, "compare": compare, **FEW_EVALUATIONS}
    study = write_study(tmp_path, backbone, {**QUICK, "method": method}, **keys)
    run = InProcessRun(study, tmp_path / "run").finish().path
    (notes := tmp_path / "new.txt").write_text("Fever and a cough.")
    for place, ref in enumerate(("south/north", "south+north", "pooled")):
        checkpoint = sponge.export(run, ref, model := tmp_path / f"model {place}")
        assert (checkpoint.method, checkpoint.sequence) == (method, ref)
        assert [row.rank for row in sponge.predict(model, notes, top=2)] == [1, 2]
        assert sponge.audit_verify(model).ok
        assert set(checkpoint.contributors) == {"south", "north"}
    assert sponge.audit_verify(run).ok
    if method == "sponge":
        sponge.audit_bundle(run, bundle := tmp_path / "before.zip")
        steer(RunFolder(run).registry, "operator", Steering(action="withdraw", clinic="north"))
        assert "clinic 'north', which shaped it" in sponge.audit_verify(model).broken
        assert "out of date" in sponge.audit_verify(bundle, model=model).warnings[0]
        with pytest.raises(ValueError, match="withdrawn with clinic 'north'"):
            sponge.export(run, "pooled", tmp_path / "again")


@pytest.mark.fleet
def test_both_engines_give_the_same_weights(installed, backbone, tmp_path, forked, one_worker):
    compare = [
        {"method": "s-proto", "kind": "fedavg", "rounds": 2},
        {"method": "fine-tuning", "kind": "pooled"},
        {"method": "adapter", "order": "north"},
        {"method": "best-token", "order": "south"},
    ]
    keys = {
        "clinics": TWO_CLINICS,
        "compare": compare,
        "analyses": "south/north",
        **FEW_EVALUATIONS,
    }
    study = write_study(tmp_path, backbone, QUICK, **keys)
    for engine in ("flower", "grpc"):
        sponge.simulate(study, tmp_path / engine, engine=engine, threads=1, keep_messages=True)
        files = [path for path in (tmp_path / engine).rglob("*") if "nodes" not in path.parts]
        assert any(path.suffix == ".pb" for path in files)
        assert not any(markers_in(path.read_bytes()) for path in files if path.is_file())
    weights = weights_of(tmp_path / "flower")
    assert weights == weights_of(tmp_path / "grpc")
    assert "small study s-proto fedavg: south+north/south+north" in weights
    assert RunFolder(tmp_path / "grpc").complete
    rows = json.loads((tmp_path / "flower/results.json").read_text())
    assert {row["method"] for row in rows} == set(METHODS) - {"fine-tuning"}
    assert "breaks the rule" in (tmp_path / "flower/report.html").read_text("utf-8")
