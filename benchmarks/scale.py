"""Measure how time and memory grow with a node's notes and a fleet's clinics, on synthetic data.

python -m benchmarks.scale notes
python -m benchmarks.scale clinics
"""

import argparse
import tempfile
from pathlib import Path

import yaml

import sponge
from benchmarks.processes import SPONGE, run_measured
from coordinator.run_folder import RunFolder
from deploy.cli.printing import print_table
from deploy.study.study_file import StudyFile
from deploy.study.submission import PreparedStudy


def _measure(folder: Path, clinics: int, notes: int, epochs: int) -> tuple[float, ...]:
    """Simulate a chain of clinics on Flower, building its genesis before the clock starts."""
    path = sponge.synthesize(folder / "clinics", clinics=clinics, notes=notes)
    study = yaml.safe_load(path.read_text()) | {"compare": [], "evaluations": {"judges": 1}}
    study["model"] |= {"epochs": epochs, "most_heads": 4}
    path.write_text(yaml.safe_dump(study, sort_keys=False))
    PreparedStudy.of(StudyFile.read(path), threads=1).genesis(lambda *_: None)
    usage = run_measured([*SPONGE, "simulate", str(path), f"--out={folder}/run", "--threads=1"])
    jobs = RunFolder(folder / "run").history().jobs
    at_work = sum(job.result.seconds for job in jobs)
    return len(jobs), usage.seconds, at_work, usage.peak_bytes / 1e9, usage.largest_bytes / 1e9


def main() -> None:
    """Print the figures at one size, at ten times that size, and their ratios."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("notes", "clinics"))
    parser.add_argument("--notes", type=int, default=300, help="of the smaller node")
    parser.add_argument("--epochs", type=int, default=2)
    args, rows = parser.parse_args(), {}
    for times in (1, 10):
        clinics, notes = (1, args.notes * times) if args.what == "notes" else (10 * times, 30)
        with tempfile.TemporaryDirectory() as work:
            size = notes if args.what == "notes" else clinics
            rows[str(size)] = _measure(Path(work), clinics, notes, args.epochs)
    rows["ratio"] = tuple(large / small for small, large in zip(*rows.values(), strict=True))
    header = (args.what, "jobs", "s", "s in jobs", "GB, all processes", "GB, the largest")
    print_table([header, *((name, *(f"{v:.3g}" for v in row)) for name, row in rows.items())])


if __name__ == "__main__":
    main()
