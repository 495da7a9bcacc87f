"""Repeat each training of a finished simulation with shuffled labels, to see if it is held.

python -m benchmarks.harm runs/fleet
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

from clinic_node.jobs.node import Node
from clinic_node.notes import ClinicNotes
from clinic_node.pilot.folder import NodeFolder
from coordinator.planning.history import History
from coordinator.planning.judging import Vote, weigh_votes
from coordinator.run_folder import RunFolder
from deploy.cli.printing import print_table
from deploy.simulation.launch import node_folder
from protocol.checkpoints.manifest import Manifest
from protocol.jobs.offer import Files, JobOffer
from protocol.jobs.results import Evaluation, trained_checkpoint
from protocol.study.clinic import DataSettings
from protocol.study.study import Judging
from sponge_core.codes.labels import LabelSpace


def _scratch_node(run: RunFolder, clinic: str, work: Path) -> Node:
    """Copy a clinic's node to a scratch folder, sharing the encodings that it has cached."""
    threads, authority = run.history().submission.threads, run.registry.authority().signer.public
    real = NodeFolder(node_folder(run, clinic)).node(clinic, threads, authority)
    node = Node(real.settings.model_copy(update={"folder": work / clinic}))
    node.state.prepare()
    node.state.encodings.symlink_to(real.state.encodings)
    return node


def _shuffle_labels(node: Node, labels: LabelSpace, seed: int) -> Node:
    rows = []
    for split, notes in ClinicNotes.read(node.settings, labels).splits.items():
        codes = [sorted(note.categories) for note in notes]
        if split == "train":
            random.Random(seed).shuffle(codes)
        pairs = enumerate(zip(notes, codes, strict=True))
        rows += [
            {"id": f"{split} {n}", "text": note.text, "codes": labelled, "split": split}
            for n, (note, labelled) in pairs
        ]
    (data := node.state.folder / "shuffled.jsonl").write_text("\n".join(map(json.dumps, rows)))
    options = DataSettings(ccsr_file=node.settings.reading.ccsr_file)
    return Node(node.settings.model_copy(update={"data": data, "reading": options}))


def _files_of(run: RunFolder, manifest: Manifest) -> Files:
    return [run.registry.files.get(file.sha256) for file in manifest.files]


def _shuffled_turn(
    run: RunFolder, honest: Manifest, seed: int, work: Path
) -> dict[str, Evaluation]:
    """Retrain `honest` on shuffled labels, and return every other clinic's evaluation of it."""
    history, job = run.history(), honest.job
    assert job is not None
    parent, nodes = (
        history.find(job.parent),
        {c: _scratch_node(run, c, work) for c in history.clinics},
    )
    old = _files_of(run, parent)
    labels = LabelSpace.model_validate_json(run.registry.files.get(parent.labels.sha256))
    trainer = _shuffle_labels(nodes.pop(job.clinic), labels, seed)
    result, new = trainer.run_job(JobOffer(job=job, parent=parent), old, history.chain(parent))
    child, evaluations = trained_checkpoint(result), {}
    assert child is not None
    for name, judge in nodes.items():
        judge_job = job.model_copy(update={"kind": "evaluate", "clinic": name, "parent": child.id})
        outcome = judge.run_job(JobOffer(job=judge_job, parent=child), [*old, *new])[0].outcome
        assert isinstance(outcome, Evaluation)
        evaluations[name] = outcome
    return evaluations


def _judgement(history: History, parent: str, judges: dict[str, Evaluation]) -> tuple[str, str]:
    votes = [
        vote
        for name, evaluation in judges.items()
        if (vote := Vote.between(history.evaluations[parent, name], evaluation))
    ]
    fall, margin = weigh_votes(votes, (history.submission.study.judging or Judging()).margin)
    return f"{-fall:+.3f}", "held" if fall > margin else "passed"


def main() -> None:
    """Print each turn's change in macro AUROC and its judgement, with true and shuffled labels."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="from `sponge simulate` or benchmarks.study")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the shuffle")
    parser.add_argument("--checkpoint", default="latest", help="the end of the chain")
    args = parser.parse_args()
    run = RunFolder(args.run)
    history, rows = run.history(), []
    for honest in history.ancestry(history.find(args.checkpoint))[1:]:
        others = (name for name in history.clinics if name != honest.clinic)
        real = {name: history.evaluations[honest.id, name] for name in others}
        with tempfile.TemporaryDirectory() as work:
            shuffled = _shuffled_turn(run, honest, args.seed, Path(work))
        cells = (_judgement(history, honest.parents[0], judges) for judges in (real, shuffled))
        rows.append((honest.name, *(cell for pair in cells for cell in pair)))
    print_table([("change in macro AUROC", "true labels", "", "shuffled", ""), *rows])


if __name__ == "__main__":
    main()
