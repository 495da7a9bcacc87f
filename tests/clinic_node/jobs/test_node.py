"""The entry for every job: what a node pulls, reuses, refuses and reports."""

import json
import stat

import pytest

from clinic_node.jobs.node import Node
from protocol.checkpoints.manifest import FileRef
from protocol.errors import RefusedError
from protocol.jobs.offer import JobOffer
from protocol.signing.certificates import new_key
from protocol.signing.ledger import Receipt
from protocol.signing.signatures import Signer
from sponge_core.errors import InputError
from tests.support.direct import InProcessRun
from tests.support.studies import MARKERS, markers_in, write_notes, write_study


@pytest.fixture
def run(tmp_path, backbone):
    return InProcessRun(write_study(tmp_path, backbone, notes=90), tmp_path / "run")


def records(node):
    return [json.loads(line) for line in node.settings.data.read_text().splitlines()]


def test_a_node_pulls_only_what_it_lacks_and_pushes_only_what_changed(run):
    first = run.history.ready()[0]
    south = run.nodes["south"]
    assert len(south.missing_files(first).files) == 5
    result, files = run.run_job(first)
    assert (len(files), south.missing_files(first).files) == (2, ())
    assert result.outcome.manifest.train_notes % 10 == 0
    assert stat.S_IMODE(south.state.folder.stat().st_mode) == 0o700
    south.state.files.path(first.parent.inputs.sha256).write_bytes(b"damaged")
    assert south.missing_files(first).files == (first.parent.inputs.sha256,)


def test_finished_work_is_not_done_again(run):
    offer, tasks = run.history.ready()[0], []
    first = run.run_job(offer)
    chain = run.history.chain(offer.parent)
    assert (
        run.nodes["south"].run_job(offer, [], chain, lambda *report: tasks.append(report)) == first
    )
    assert not tasks


def test_the_order_of_rows_changes_nothing(run, finished):
    south = run.nodes["south"]
    write_notes(south.settings.data, records(south)[::-1])
    child = run.run_job(run.history.ready()[0])[0].outcome.manifest
    assert child.weights == finished.history.find("south").weights


def test_notes_that_change_during_a_study_are_refused(run):
    run.step()
    south = run.nodes["south"]
    write_notes(south.settings.data, records(south)[1:])
    with pytest.raises(RefusedError, match="notes have changed"):
        run.run_job(next(offer for offer in run.history.ready() if offer.job.clinic == "south"))


def test_a_node_refuses_jobs_that_are_not_for_it(run):
    offer = run.history.ready()[0]
    with pytest.raises(RefusedError, match="not for 'north'"):
        run.nodes["north"].run_job(offer, [])
    to_east = offer.model_copy(update={"job": offer.job.model_copy(update={"clinic": "east"})})
    with pytest.raises(RefusedError, match="only evaluates"):
        run.nodes["east"].run_job(to_east, [])


def test_a_crash_tells_no_one_what_its_exception_said(run):
    node = run.nodes["south"]
    node.state.prepare()
    failure = node.failure(KeyError(MARKERS[0]))
    assert "KeyError" in failure.message
    assert not markers_in(failure.canonical() + node.state.log.read_bytes())
    assert node.failure(InputError("line 3: fix it")).message == "line 3: fix it"


def test_a_node_trains_on_no_parent_whose_chain_is_broken(finished, tmp_path):
    history, stranger = finished.history, Signer(new_key())
    offer = JobOffer(job=history.latest.job, parent=history.find("south"))
    genesis, south = history.chain(offer.parent)
    other = south.manifest.model_copy(update={"inputs": FileRef.of(b"other")})

    def attempt(chain, **settings):
        changed_settings = finished.nodes["north"].settings.model_copy(
            update={"folder": tmp_path, **settings}
        )
        Node(changed_settings).run_job(offer, [], chain)

    def changed(**fields):
        return [genesis, south.model_copy(update=fields)]

    for chain, settings, cause in [
        ([], {}, "does not lead"),
        ([genesis], {}, "does not lead"),
        ([south], {}, "no genesis"),
        ([genesis, south, south], {}, "a step too many"),
        (changed(signature=None), {}, "not signed"),
        (changed(signature=stranger.sign("manifest", south.manifest.id)), {}, "not valid"),
        (changed(receipt=Receipt.of(south.entry, stranger)), {}, "by this coordinator"),
        (changed(manifest=other), {}, "of another checkpoint"),
        ([genesis, south], {"authority": stranger.public}, "by this coordinator"),
        ([genesis, south], {"peers": {"south": (stranger.fingerprint,)}}, "not one given"),
    ]:
        with pytest.raises(RefusedError, match=f"does not verify: .*{cause}"):
            attempt(chain, **settings)
    assert not list(tmp_path.iterdir())
    with pytest.raises(RefusedError, match=r"checkpoint file .* is missing"):
        attempt([genesis, south], peers={"south": (south.signature.signer,)})
