"""Time `audit verify` against `sha256sum`, and `audit verify` and `lineage` on growing studies.

python -m benchmarks.audit
"""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from itertools import permutations
from pathlib import Path

from benchmarks.processes import SPONGE, time_alternately, time_command
from coordinator.planning.events import FinishedJob
from coordinator.planning.planner import Plan, StoredCheckpoint
from coordinator.run_folder import RunFolder
from deploy.cli.printing import print_table
from protocol.jobs.offer import JobOffer
from protocol.jobs.results import trained_checkpoint
from protocol.records import sha256
from protocol.signing.certificates import new_key
from protocol.signing.signatures import Release, Signer
from protocol.study.job import Job, job_seed
from tests.support.pilot.blanks import blank_result, blank_study

CLINICS = tuple(f"clinic {number}" for number in range(1, 9))
_HEAD_BYTES = 25_000_000


def write_run(folder: Path, checkpoints: int, head_bytes: int) -> Path:
    """Write a run of signed, blank checkpoints: orders of eight clinics that share prefixes."""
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
    stored: dict[tuple[str, ...], StoredCheckpoint] = {(): StoredCheckpoint.of(genesis)}
    release = Release.of_study(submission, genesis, registry.authority().signer, "operator")
    with registry.staging(files) as staged:
        registry.submit(submission, genesis, staged, release)
    # One transaction and no syncs: only reading is measured.
    with registry.writing() as ledger:
        for name, signer in signers.items():
            ledger.record_enrolment(name, "node", signer.fingerprint)
        for sequence in Plan.of(submission).sequences[1:checkpoints]:
            parent, clinic = stored[sequence[:-1]], sequence[-1]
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
            ledger.record_job(finished, Release.of_result(result, signers[clinic]))
            stored[sequence] = StoredCheckpoint.of(child)
    return folder


def _write_in_subprocess(folder: Path, checkpoints: int, head_bytes: int) -> Path:
    """Call `write_run` in another process, since a child's peak memory starts at its parent's."""
    call = f"write_run(Path(sys.argv[1]), {checkpoints}, {head_bytes})"
    time_command([sys.executable, "-c", f"from benchmarks.audit import *; {call}", folder])
    return folder


def _time_by_bytes(work: Path, rounds: int) -> None:
    rows = []
    for megabytes in (100, 1000):
        run = _write_in_subprocess(
            work / f"{megabytes} MB", megabytes * 10**6 // _HEAD_BYTES, _HEAD_BYTES
        )
        time_command([*SPONGE, "audit", "bundle", run, "--out", bundle := run.with_suffix(".zip")])
        commands: dict[str, Sequence[object]] = {
            "sha256sum": ["sha256sum", *(run / "registry/files").iterdir()],
            "verify RUN": [*SPONGE, "audit", "verify", run],
            "verify BUNDLE": [*SPONGE, "audit", "verify", bundle],
        }
        usages = time_alternately(commands, rounds)
        for name, usage in usages.items():
            ratio = usage.seconds / usages["sha256sum"].seconds
            memory = "" if name == "sha256sum" else f"{usage.peak_bytes / 1e6:.0f}"
            rows.append((f"{megabytes} MB", name, f"{usage.seconds:.2f}", f"{ratio:.2f}", memory))
    print_table([("files", "command", "s", "ratio", "peak MB"), *rows], left=2)


def _time_by_checkpoints(work: Path, rounds: int) -> None:
    counts, rows = (10, 1000, 10_000), []
    runs = {n: _write_in_subprocess(work / f"{n} checkpoints", n, 400) for n in counts}
    for words in (("lineage",), ("audit", "verify")):
        usages = time_alternately(
            {str(n): [*SPONGE, *words, run] for n, run in runs.items()}, rounds
        )
        start, few, many = (usages[str(count)].seconds for count in counts)
        times = (f"{seconds:.2f}" for seconds in (start, few, many))
        ratios = (f"{many / few:.1f}", f"{(many - start) / (few - start):.1f}")
        rows.append((" ".join(words), *times, *ratios))
    header = ("s, with checkpoints:", *counts, "ratio", "less the time for 10")
    print_table([header, *rows])


def main() -> None:
    """Print a table by bytes, and one by the number of checkpoints."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    for measure in (_time_by_bytes, _time_by_checkpoints):
        with tempfile.TemporaryDirectory() as work:
            measure(Path(work), rounds)


if __name__ == "__main__":
    main()
