"""A simulation that is synced to a real MLflow server, and then a withdrawal from it."""

import shutil
import subprocess
from contextlib import ExitStack, suppress
from types import SimpleNamespace
from urllib.request import ProxyHandler, build_opener

import mlflow
import psutil
import pytest
from mlflow import MlflowClient

import sponge
from protocol.errors import RefusedError
from tests.support.browser import chromium_page
from tests.support.direct import InProcessRun
from tests.support.fork_server import forked_processes
from tests.support.manual import in_background
from tests.support.pilot.local_pilot import free_port
from tests.support.processes import command, run_sponge, wait_until
from tests.support.studies import write_study

pytestmark = pytest.mark.fleet

NAME = "small study"


def versions_in(client):
    """Return the study's model versions in MLflow, by their sequence of clinics."""
    matches = client.search_model_versions(f"name = '{NAME}'")
    return {version.tags["sponge.sequence"]: version for version in matches}


@pytest.fixture(scope="module")
def synced(tmp_path_factory, backbone):
    """A simulation whose MLflow server stopped after the genesis, and was later synced again."""
    folder, port = tmp_path_factory.mktemp("server"), free_port()
    url, run = f"http://127.0.0.1:{port}", folder / "run"
    study = write_study(folder / "study", backbone, compare=[])
    line = f"mlflow server --backend-store-uri sqlite:///mlflow.db --port {port} --workers 1"

    def answers():
        with suppress(OSError):
            return build_opener(ProxyHandler({})).open(f"{url}/health").status == 200

    def start(stack):
        quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
        stack.enter_context(in_background(line, folder, None, **quiet))
        wait_until(answers, "MLflow")

    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch, forked_processes():
        patch.setenv("no_proxy", "127.0.0.1")
        client = MlflowClient(url, url)
        with ExitStack() as first:
            start(first)
            options = ("--engine", "grpc", "--threads", 1, "--mlflow", url)
            arguments = command("simulate", study, "--out", run, *options)
            process = stack.enter_context(
                psutil.Popen(arguments, stderr=subprocess.PIPE, text=True)
            )
            wait_until(lambda: process.poll() is not None or versions_in(client), "the genesis")
        log = process.communicate()[1]
        start(stack)
        behind = len(versions_in(client))
        syncs = [run_sponge("audit", "sync", run), sponge.audit_sync(run)]
        yield SimpleNamespace(
            url=url,
            run=run,
            study=study,
            client=client,
            process=process,
            log=log,
            behind=behind,
            syncs=syncs,
        )


def test_the_study_outlives_the_server_and_sync_catches_up(synced):
    assert synced.process.returncode == 0, synced.log
    assert synced.log.count("The study goes on without MLflow") == 1
    assert (synced.behind < 3, len(versions_in(synced.client))) == (True, 3)
    assert synced.syncs[0].stdout.endswith("Nothing was changed.\n"), synced.syncs[0]
    assert synced.syncs[1] == []


def follow(page, link):
    """Go where a link leads. A click would open a new tab, and load all of MLflow's pages again."""
    anchor = page.get_by_role("link", name=link, exact=True)
    page.goto(anchor.evaluate("anchor => anchor.href"))


def test_the_links_lead_back_to_the_genesis_in_chromium(synced):
    versions = versions_in(synced.client)
    with chromium_page() as page:
        page.goto(f"{synced.url}/#/models/{NAME}/versions/{versions['south/north'].version}")
        for name, parent in (("south/north", "south"), ("south", "genesis"), ("genesis", None)):
            page.get_by_text(f"Checkpoint {name} (").wait_for()
            assert page.url.endswith(f"/versions/{versions[name].version}")
            picture = page.locator("img[src*='lineage.png']").element_handle()
            page.wait_for_function("picture => picture.naturalWidth > 0", arg=picture)
            shown = page.inner_text("body")
            assert all(fact in shown for fact in ("Seed:", "Release:", "Software:", "Macro AP"))
            if parent:
                follow(page, parent)
        assert "Made from public terminology alone." in shown
        page.go_back()
        page.get_by_text("Checkpoint south (").wait_for()
        follow(page, "its run")
        page.get_by_text("pretrain_steps", exact=True).wait_for()
        assert versions["genesis"].run_id in page.url


def test_a_second_run_of_the_name_leaves_the_first_alone(synced, finished, tmp_path):
    other = shutil.copytree(finished.path, tmp_path / "other")
    assert sponge.audit_sync(other, mlflow=synced.url) == []
    assert len(synced.client.search_registered_models()) == 2
    assert len(versions_in(synced.client)) == 3


def test_a_withdrawal_trains_the_rest_again_and_shows_in_mlflow(
    cli, synced, finished, tmp_path, monkeypatch, one_worker
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", synced.url)
    assert mlflow.pyfunc.load_model(f"models:/{NAME}@final").predict(["asthma"]).shape == (1, 18)
    synced.study.with_name("south.jsonl").unlink()
    done = cli("study", "withdraw", synced.run, "south")
    assert "cannot be called back" in done.out, done.err

    clinics = {"north": {"data": "north.jsonl"}}
    backbone = finished.history.genesis.backbone.name
    never = InProcessRun(
        write_study(tmp_path, backbone, clinics=clinics), tmp_path / "run"
    ).finish()
    assert sponge.lineage(synced.run, "latest")[-1].weights == never.history.latest.weights
    versions = versions_in(synced.client)
    assert {name: version.tags["sponge.status"] for name, version in versions.items()} == {
        **dict.fromkeys(("genesis", "north"), "accepted"),
        **dict.fromkeys(("south", "south/north"), "withdrawn"),
    }
    final = synced.client.get_model_version_by_alias(NAME, "final")
    assert final.version == versions["north"].version
    with pytest.raises(RefusedError, match="withdrawn"):
        mlflow.pyfunc.load_model(f"models:/{NAME}/{versions['south/north'].version}")
    assert not synced.client.list_artifacts(versions["south"].run_id, "checkpoint/files")
    assert sponge.audit_sync(synced.run) == []
    assert sponge.audit_verify(synced.run, receipts=[synced.run / "nodes/south"]).ok
    assert sponge.simulate(synced.study, synced.run).latest.sequence == "north"
