"""Measure a study as a user runs it: its time outside jobs, its memory and its checkpoint's size.

python -m benchmarks.study DATA/benchmark/fleet.yaml --out runs/fleet
"""

import argparse
import sys
import time
from pathlib import Path

from benchmarks.processes import SPONGE, run_measured
from coordinator.planning.history import History
from coordinator.run_folder import RunFolder
from deploy.study.study_file import StudyFile
from sponge_core.backbone.hub import find_backbone

# The least that any program needs: one process that loads the backbone and reads a full window.
_PLAIN_FORWARD_PASS = """
import sys, time, torch, transformers
model = transformers.AutoModel.from_pretrained(sys.argv[1])
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
with torch.no_grad():
    model(**tokenizer(["a note " * 60] * 16, return_tensors="pt"))
time.sleep(1)
"""


def _idle_seconds(history: History, ended: float) -> float:
    """Return the time without a job: the overhead of Flower, Ray, registry, MLflow and report."""
    ends = [(history.times[done.job.id].timestamp(), done.result.seconds) for done in history.jobs]
    idle, busy_until = 0.0, history.times[history.genesis.id].timestamp()
    for start, end in sorted((end - seconds, end) for end, seconds in ends):
        idle, busy_until = idle + max(0, start - busy_until), max(busy_until, end)
    return idle + ended - busy_until


def main() -> None:
    """Simulate the study, and print its figures beside those of a plain forward pass."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="a new run folder")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--threads", default="1")
    args = parser.parse_args()
    if args.out.exists():
        parser.error(f"{args.out} exists, and a resumed run would understate time and memory")

    options = ["--out", str(args.out), "--seed", args.seed, "--threads", args.threads]
    usage = run_measured([*SPONGE, "simulate", str(args.study), *options])
    ended = time.time()
    file, history = StudyFile.read(args.study), RunFolder(args.out).history()
    backbone = find_backbone(file.settings.backbone).folder
    plain = run_measured([sys.executable, "-c", _PLAIN_FORWARD_PASS, str(backbone)])

    weights = sum(path.stat().st_size for path in backbone.glob("model*.safetensors"))
    last, idle = history.latest, _idle_seconds(history, ended)
    print(
        f"Time: {usage.seconds:.0f} s. After the genesis, no job was running for {idle:.0f} s, "
        f"or {idle / usage.seconds:.1%}"
    )
    print(
        f"Peak memory of all processes: {usage.peak_bytes / 1e9:.2f} GB, "
        f"{usage.peak_bytes / plain.peak_bytes:.1f} times a plain forward pass's"
    )
    print(
        f"Checkpoint {last.name}, with {len(last.heads)} heads: {last.size / 1e6:.1f} MB, "
        f"{last.size / weights:.1%} of the backbone's {weights / 1e6:.0f} MB"
    )


if __name__ == "__main__":
    main()
