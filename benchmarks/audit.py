"""`audit verify` beside `sha256sum` on 1 GB, and how it and `lineage` grow with the checkpoints.

python -m benchmarks.audit
"""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from itertools import permutations
from pathlib import Path

from benchmarks.processes import SPONGE, in_turns, once
from coordinator.planning.history import FinishedJob
from coordinator.planning.planner import Plan, StoredCheckpoint
from coordinator.run_folder import RunFolder
from deploy.cli.printing import print_table
from protocol.jobs.offer import JobOffer
from protocol.records import sha256
from protocol.signing.certificates import new_key
from protocol.signing.release import Release, trained_checkpoint
from protocol.signing.signatures import Signer
from protocol.study.job import Job, job_seed
from tests.support.pilot.blanks import blank_result, blank_study

CLINICS = tuple(f"clinic {number}" for number in range(1, 9))
_HEAD_BYTES = 25_000_000


def write_run(folder: Path, checkpoints: int, head_bytes: int) -> Path:
    """Orders of eight clinics, sharing their starts. Each checkpoint is signed and released."""
    orders: list[dict[str, object]] = []
    sequences: set[tuple[str, ...]] = {()}
    for order in permutations(CLINICS):
        if len(sequences) >= checkpoints:
            break
        orders.append({"order": order})
        sequences |= {order[: length + 1] for length in range(len(order))}
    submission, genesis, files = blank_study(CLINICS, head_bytes, compare=orders)
    run, signers = RunFolder(folder), {name: Signer(new_key()) for name in CLINICS}
    run.mark()
    registry, study = run.registry, submission.digest
    made: dict[tuple[str, ...], StoredCheckpoint] = {(): StoredCheckpoint.of(genesis)}
    release = Release.of_study(submission, genesis, registry.authority().signer, "operator")
    with registry.staging(files) as staged:
        registry.submit(submission, genesis, staged, release)
    # One transaction and no syncs: it is reading that is measured.
    with registry.writing() as book:
        for name, signer in signers.items():
            book.enrol(name, "node", signer.fingerprint)
        for sequence in Plan.of(submission).sequences[1:checkpoints]:
            parent, clinic = made[sequence[:-1]], sequence[-1]
            job = Job(
                study=study,
                kind="train",
                clinic=clinic,
                parent=parent.id,
                settings=submission.study.model,
                seed=job_seed(submission.study.seed, parent.weights, clinic),
            )
            result, files = blank_result(JobOffer(job=job, parent=parent.manifest), head_bytes)
            child = trained_checkpoint(result)
            assert child is not None
            for content in (*files, child.canonical()):
                registry.files.path(sha256(content)).write_bytes(content)
            finished = FinishedJob(job=job, result=result, pulled=0, pushed=0)
            book.job(finished, Release.of_result(result, signers[clinic]))
            made[sequence] = StoredCheckpoint.of(child)
    return folder


def built(folder: Path, checkpoints: int, head_bytes: int) -> Path:
    """In a process of its own: a child's peak memory starts at its parent's."""
    call = f"write_run(Path(sys.argv[1]), {checkpoints}, {head_bytes})"
    once([sys.executable, "-c", f"from benchmarks.audit import *; {call}", folder])
    return folder


def by_bytes(work: Path, rounds: int) -> None:
    rows = []
    for megabytes in (100, 1000):
        run = built(work / f"{megabytes} MB", megabytes * 10**6 // _HEAD_BYTES, _HEAD_BYTES)
        once([*SPONGE, "audit", "bundle", run, "--out", bundle := run.with_suffix(".zip")])
        commands: dict[str, Sequence[object]] = {
            "sha256sum": ["sha256sum", *(run / "registry/files").iterdir()],
            "verify RUN": [*SPONGE, "audit", "verify", run],
            "verify BUNDLE": [*SPONGE, "audit", "verify", bundle],
        }
        found = in_turns(commands, rounds)
        for name, usage in found.items():
            ratio = usage.seconds / found["sha256sum"].seconds
            memory = "" if name == "sha256sum" else f"{usage.peak_bytes / 1e6:.0f}"
            rows.append((f"{megabytes} MB", name, f"{usage.seconds:.2f}", f"{ratio:.2f}", memory))
    print_table([("files", "command", "s", "ratio", "peak MB"), *rows], left=2)


def by_checkpoints(work: Path, rounds: int) -> None:
    counts, rows = (10, 1000, 10_000), []
    runs = {count: built(work / f"{count} checkpoints", count, 400) for count in counts}
    for words in (("lineage",), ("audit", "verify")):
        found = in_turns({str(n): [*SPONGE, *words, run] for n, run in runs.items()}, rounds)
        start, few, many = (found[str(count)].seconds for count in counts)
        times = (f"{seconds:.2f}" for seconds in (start, few, many))
        rows.append(
            (" ".join(words), *times, f"{many / few:.1f}", f"{(many - start) / (few - start):.1f}")
        )
    header = ("s, with checkpoints:", *counts, "ratio", "less the time for 10")
    print_table([header, *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    for measure in (by_bytes, by_checkpoints):
        with tempfile.TemporaryDirectory() as work:
            measure(Path(work), rounds)


if __name__ == "__main__":
    main()
