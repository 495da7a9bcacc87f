"""Real nodes that train, against a real coordinator."""

import json
import shutil

import sponge
from protocol.rpc import sponge_v1_pb2 as wire
from tests.support.processes import wait_until
from tests.support.studies import markers_in, write_study


class LogWatcher(list):
    """Records the coordinator's messages, and the node's log at the moment that each arrives."""

    def __init__(self, node):
        self.node, self.events_at = node, {}

    def append(self, message):
        super().append(message)
        call, content = message
        subject = "rejection" if b'"obstacle":"rejected"' in content else call
        if subject not in self.events_at:
            self.events_at[subject] = [entry["event"] for entry in self.node.log()]


def finished_study(live):
    return wait_until(lambda: live.operator.status()[0].state.startswith("finished"), "the end")


def test_nothing_leaves_until_it_is_released_and_then_just_what_was_shown(
    cli, live, solo, backbone, finished, tmp_path
):
    node, folder = live.node("south", solo, backbone), live.folder / "south"
    live.operator.submit(solo, threads=1)
    live.messages = LogWatcher(node)
    live.running(node)
    wait_until(lambda: len(node.review()) == 2, "two results")
    assert "release or reject" in live.job_in("awaiting approval").waiting_for
    assert not {"Prepare", "Push", "Finish"} & {call for call, _ in live.messages}

    training, evaluation = json.loads(cli("node", "review", folder, "--json").out)
    page = cli("node", "review", folder).out
    assert all(f"{file['sha256']}" in page for file in training["files"])
    assert all(words in page for words in ("Training notes, rounded: 40", "macro_ap", "own head"))
    assert "Can a training note be told from a held-out one?" in page
    assert (training["leakage"]["sequence"], evaluation["leakage"]) == ("south", None)
    assert {use.sent for use in node.record()} == {False}

    cli("node", "release", folder, "nothing").refused("0 waiting results")
    assert cli("node", "reject", folder, evaluation["job"][:8]).status == 0
    assert "rejected" in live.job_in("stuck").waiting_for
    assert cli("node", "release", folder, "--all", "--by", "Ward 7").status == 0
    (done,) = wait_until(lambda: live.run.history().jobs, "the push")
    assert done.result.model_dump(mode="json") == training["result"]
    assert live.run.history().releases[done.result.outcome.manifest.id].approval.by == "Ward 7"
    assert {use.sent for use in node.record()} == {True}
    (sent,) = [entry for entry in node.log() if entry["event"] == "sending"]
    assert (sent["result"], sent["files"]) == (training["result"], training["files"])
    assert "obstacle" in live.messages.events_at["rejection"]
    assert "sending" in live.messages.events_at["Prepare"]
    assert "sending" in cli("node", "log", folder).out

    live.operator.skip("small study", "south", job=evaluation["job"])
    (last,) = wait_until(lambda: [r for r in node.review() if r.verdict is None], "the last result")
    node.release(last.job)
    finished_study(live)
    assert not any(evaluation["job"].encode() in m for call, m in live.messages if call == "Finish")
    assert live.run.history().latest.weights == finished.history.find("south").weights
    pulled = [m for call, m in live.messages if call == "Pull" and m[:2] == b"\n@"]
    assert len({wire.PullRequest.FromString(m).sha256 for m in pulled}) == len(pulled) == 5
    assert not any(b"tpr_at" in message for _, message in live.messages)
    assert sponge.audit_verify(live.path, receipts=[folder]).ok
    assert not markers_in(b"".join(m for _, m in live.messages) + json.dumps(node.log()).encode())

    assert cli("node", "export", folder, "--out", tmp_path / "model").status == 0
    scores = sponge.evaluate(
        tmp_path / "model", solo.with_name("south.jsonl"), split="test", clinic="south"
    )
    assert scores.macro_ap == last.result.outcome.best_score("test").macro_ap


def test_the_nodes_settings_rule_and_the_study_names_no_path(live, change, tmp_path, backbone):
    operators = shutil.copytree(backbone, tmp_path / "the operator's backbone")
    solo = write_study(tmp_path / "study", operators, clinics={"south": {}}, compare=[])
    live.operator.submit(solo, threads=1)
    shutil.rmtree(operators)
    node = live.node("south", solo, backbone, studies=["another"], release="automatic")
    _, stop = live.running(node)
    wait_until(lambda: "list this study" in live.operator.status()[0].jobs[0].waiting_for, "a no")
    stop()
    _, stop = live.running(change(studies=["small study"], max_epochs=1))
    assert "more epochs than the node allows" in live.job_in("stuck").waiting_for
    stop()
    assert not live.run.history().trainings
    live.running(change(max_epochs=2))
    assert finished_study(live)
    node.export(tmp_path / "model")
    assert json.loads((tmp_path / "model/model.json").read_text())["settings"]["backbone"] == str(
        backbone
    )


def test_the_cap_on_threads_holds(live, solo, backbone):
    node = live.node("south", solo, backbone, max_threads=2)
    assert [node._folder.node("south", asked).settings.threads for asked in (1, 64)] == [1, 2]


def test_the_cause_of_a_failure_stays_at_the_node(live, solo, backbone, caplog):
    node = live.node("south", solo, backbone)
    live.operator.submit(solo, threads=1)
    solo.with_name("south.jsonl").unlink()
    live.running(node)
    assert "the node's log has the cause" in live.job_in("stuck").waiting_for
    assert "south.jsonl: there is no such file" in caplog.text
    assert not any(b"south.jsonl" in message for _, message in live.messages)


def test_after_a_restore_lost_results_return_without_new_work_or_approval(
    live, solo, backbone, tmp_path
):
    node = live.node("south", solo, backbone)
    live.operator.submit(solo, threads=1)
    live.coordinator.backup(tmp_path / "backup.zip")
    live.running(node)
    for count in (1, 2, 3):
        node.release(
            wait_until(lambda: [r for r in node.review() if not r.verdict], "a result")[0].job
        )
        wait_until(lambda count=count: len(live.run.history().jobs) == count, "the push")
    before = live.run.history().results
    sponge.Coordinator.restore(tmp_path / "backup.zip", tmp_path / "restored")
    live.serve(tmp_path / "restored")
    finished_study(live)
    assert {j: r.result for j, r in live.run.history().results.items()} == {
        j: r.result for j, r in before.items()
    }


def test_mistakes_in_a_nodes_settings(cli, solo, tmp_path):
    init = ("node", "init", tmp_path / "node", "--study", "s", "--data")
    notes = solo.with_name("south.jsonl")
    cli("node", "run", tmp_path / "node").refused("not enrolled")
    cli("node", "review", tmp_path / "node").refused("sponge node init")
    cli(*init, tmp_path / "none.csv").refused("no such file")
    cli(*init, notes, "--release", "sometimes").refused("'manual' or 'automatic'")
    cli(*init, notes, "--proxy", "socks5://me:secret@host:1").refused("http://host:port")
    assert cli(*init, notes).status == 0
    cli(*init, notes, "--max-epochs", 1).refused("edit it")
    with (tmp_path / "node/node.yaml").open("a") as settings:
        settings.write("relese: automatic\n")
    cli("node", "check", tmp_path / "node").refused("node.yaml, line", "Did you mean 'release'")
