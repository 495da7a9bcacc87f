"""A withdrawal reaches the later studies of one coordinator that descend from its checkpoints."""

import io
import json
import zipfile
from types import SimpleNamespace

import mlflow
import pytest

import sponge
from coordinator.audit.evidence import RunEvidence
from coordinator.audit.signatures import TrustAnchors
from coordinator.audit.verify import ExportedModel, verify
from coordinator.registry import replay
from coordinator.run_folder import RunFolder
from protocol.checkpoints.manifest import Inheritance
from protocol.errors import RefusedError
from protocol.rpc.client import pull
from protocol.study.study import Amendment
from tests.support.live import do_all_jobs
from tests.support.pilot.blanks import blank_result
from tests.support.pushes import BlankRun


def grown_from(run, study, ref="latest"):
    return Inheritance.of(run.history(study).find(ref))


def verify_model(run, manifest):
    return verify(RunEvidence(run), TrustAnchors(), ExportedModel(manifest, manifest.id))


@pytest.fixture
def callers(live):
    """Clinics of `first`, of `second` that averages, `third` under way, and `aside` without b."""
    callers = {name: live.caller(name) for name in "abcd"}
    live.submit(["a", "b"], name="first")
    do_all_jobs(*callers.values())
    averaged = {"schedule": {"kind": "fedavg", "rounds": 1}, "seed": 1}
    live.submit(["c", "d"], name="second", inherits=grown_from(live.run, "first"), **averaged)
    live.submit(["c"], name="aside", seed=2, inherits=grown_from(live.run, "first", "a"))
    do_all_jobs(*callers.values())
    live.submit(["d"], name="third", seed=3, inherits=grown_from(live.run, "second"))
    return callers


def test_a_withdrawal_stops_every_study_that_descends_from_it(cli, live, callers, tmp_path):
    d, second = callers["d"], live.run.history("second")
    late, files = blank_result(d.take())
    d.upload(late, d.keep(files))
    assert verify_model(live.run, second.latest).model.contributors == ("a", "b", "c", "d")

    assert cli("study", "withdraw", live.path, "first", "b").status == 0
    states = {status.name: status.state for status in live.operator.status()}
    assert states == {
        "first": "finished",
        "second": "stopped",
        "aside": "finished",
        "third": "stopped",
    }
    why = "the checkpoint a/b"
    assert why in cli("study", "status", live.path, "third").out
    assert d.take() is None
    for attempt in (
        lambda: d.finish(late),
        lambda: pull(d.client, second.id, second.genesis.inputs, d.store),
    ):
        with pytest.raises(RefusedError, match="withdrawn"):
            attempt()
    for command in (("export",), ("study", "export")):
        answer = cli(*command, live.path, "latest", "--study", "second", "--out", tmp_path / "m")
        answer.refused(why, "'first'", "clinic 'b'")
    cli("study", "resume", live.path, "third").refused("has stopped", why)
    assert d.beat().withdrawn_checkpoints == len(second.stored) + 1

    lineage = sponge.lineage(live.path, "genesis", study="third")
    assert [(c.study, c.sequence, c.status == "withdrawn") for c in lineage] == [
        *(("first", sequence, sequence == "a/b") for sequence in ("", "a", "a/b")),
        *(("second", sequence, True) for sequence in ("", "c", "d", "c+d")),
        (None, "", True),
    ]
    verification = verify_model(live.run, second.latest)
    assert (verification.ok, verification.model.status) == (False, "withdrawn")
    assert why in verification.broken
    assert verify_model(live.run, live.run.history("aside").latest).ok

    live.member("office", "auditor")
    sponge.audit_bundle(live.folder / "office", bundle := tmp_path / "bundle.zip")
    with zipfile.ZipFile(bundle) as archive:
        held = {name.removeprefix("files/") for name in archive.namelist()}
    assert held.isdisjoint(file.sha256 for file in second.latest.tensor_files)
    verification = sponge.audit_verify(bundle)
    assert verification.ok
    assert sum("are withdrawn" in warning for warning in verification.warnings) == 2


def test_the_coordinator_refuses_a_withdrawn_or_misdescribed_genesis(live, callers):
    first, second = grown_from(live.run, "first"), grown_from(live.run, "second")
    with pytest.raises(RefusedError, match="does not name the clinics"):
        live.submit(["c"], name="new", inherits=first.model_copy(update={"clinics": ("a",)}))
    live.operator.withdraw("first", "b")
    before = live.state()
    # The last was trained further at another coordinator, so this one knows only an ancestor.
    abroad = Inheritance(checkpoint="1" * 64, clinics=("a", "b", "z"), earlier=first.checkpoints)
    for inherits in (first, second, abroad):
        with pytest.raises(RefusedError, match="withdrawn with clinic 'b'"):
            live.submit(["c"], name="new", seed=9, inherits=inherits)
    assert live.state() == before


def test_withdraw_shows_its_losses_first_and_asks_only_at_a_terminal(
    cli, live, callers, monkeypatch
):
    live.member("afar", "operator")
    before, command = live.state(), ("study", "withdraw", live.folder / "afar", "first", "b")
    shown = cli(*command, "--dry-run").out.splitlines()
    assert shown[1].startswith("- From 'first': a/b. ")
    assert shown[2].startswith("- From 'second': genesis, c, d, c+d. The clinic shaped")
    assert (shown[3].startswith("- From 'third': genesis. "), shown[4]) == (True, "")
    assert "genesis keeps what" not in cli(*command, "--dry-run").err

    terminal = SimpleNamespace(isatty=lambda: True)
    monkeypatch.setattr("deploy.cli.study.sys", SimpleNamespace(stdin=terminal, stdout=terminal))
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    assert cli(*command).status == 1
    assert live.state() == before
    assert cli(*command, "--yes").out.splitlines()[:4] == shown[:4]
    assert "withdrawn already" in cli(*command).out


@pytest.mark.parametrize("words", [("z",), ("a", "--inherited")])
def test_a_withdrawal_at_another_coordinator_is_entered_by_hand(cli, live, words):
    live.submit(["a", "b"], inherits=Inheritance(checkpoint="1" * 64, clinics=("z", "a")))
    cli("study", "withdraw", live.path, "b", "--inherited").refused("inherits nothing")
    for _ in "12":
        assert "blank: stopped" in cli("study", "withdraw", live.path, *words).out
    assert [entry.event for entry in live.operator.ledger()].count("withdraw") == 1
    assert f"'{words[0]}'" in verify_model(live.run, live.run.history().genesis).broken


def test_a_ledger_that_went_on_after_a_withdrawal_verifies_but_its_models_do_not(
    tmp_path, monkeypatch
):
    """Earlier releases stopped nothing, and a genesis named only the checkpoint just before it."""
    with monkeypatch.context() as patch:
        patch.setattr(replay, "with_stops", dict)
        run = BlankRun(tmp_path / "run", "abc", name="first").finish()
        for seed, (name, earlier) in enumerate((("second", "first"), ("third", "second")), 1):
            inherits = grown_from(run.folder, earlier).model_copy(update={"earlier": ()})
            run.submit("c", name=name, seed=seed, inherits=inherits)
            if name == "third":
                withdrawal = Amendment(action="withdraw", clinic="a", cause="")
                run.registry.amend(run.study, lambda _: [withdrawal])  # noqa: B023
            run.finish()
        model = run.folder.history("third").latest
    assert model.name == "c"

    today = RunFolder(run.path)
    assert "with clinic 'a'" in today.history("third").stopped
    assert sponge.audit_verify(run.path).ok
    assert "clinic 'a'" in verify_model(today, model).broken
    assert sponge.audit_bundle(run.path, tmp_path / "bundle.zip").ok


def test_the_report_and_mlflow_show_that_a_study_has_stopped(tmp_path):
    run = BlankRun(tmp_path / "run", "ab", name="first").finish()
    run.submit("a", name="second", seed=1, inherits=grown_from(run.folder, "first"))
    assert sponge.audit_sync(run.finish().path) == []
    operator = sponge.Operator(run.path)
    assert "genesis keeps what 'a'" in operator.preview_withdrawal("second", "a").warnings[-1]
    run.registry.amend(run.study, lambda _: [Amendment(action="withdraw", clinic="b", cause="")])

    page = sponge.report(run.path, study="second").read_text("utf-8")
    assert "This study has stopped" in page
    assert "of the study &#39;first&#39;, which is withdrawn" in page
    assert json.loads(run.folder.results.read_bytes()) == []
    assert sponge.audit_sync(run.path) == []
    client = mlflow.MlflowClient(*[f"sqlite:///{run.folder.mlflow / 'mlflow.db'}"] * 2)
    versions = client.search_model_versions("name = 'second'")
    assert [version.tags["sponge.status"] for version in versions] == ["withdrawn"] * 2
    assert any("earlier study [first](#/models/first/" in v.description for v in versions)
    assert client.get_registered_model("second").aliases == {}
    weights = run.folder.history("second").genesis.inputs.sha256
    assert list(run.folder.mlflow.rglob(weights)) == []
