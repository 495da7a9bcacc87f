"""A study as a user runs it: its scores beside the peer's, its memory, and its checkpoint's size.

python -m benchmarks.study DATA/benchmark/fleet.yaml --out runs/fleet
"""

import argparse
import sys
from pathlib import Path

from benchmarks.peer import tuned_peer
from benchmarks.processes import run_measured
from coordinator.gains import gains
from coordinator.run_folder import RunFolder
from deploy.cli.printing import fraction, print_table
from deploy.study_file import StudyFile
from protocol.results import METRICS, Score
from sponge_core.model.hub import find_backbone
from sponge_core.scoring.metrics import Metrics

# The least that any program needs: one process that loads the backbone and reads a full window.
_PLAIN = """
import sys, time, torch, transformers
model = transformers.AutoModel.from_pretrained(sys.argv[1])
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
with torch.no_grad():
    model(**tokenizer(["a note " * 60] * 16, return_tensors="pt"))
time.sleep(1)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="a new run folder")
    parser.add_argument("--seed", default="0")
    given = parser.parse_args()
    if given.out.exists():
        parser.error(f"{given.out} exists, and a resumed run would understate time and memory")

    simulate = ["simulate", str(given.study), "--out", str(given.out), "--seed", given.seed]
    usage = run_measured([sys.executable, "-m", "deploy", *simulate])
    file, history = StudyFile.read(given.study), RunFolder(given.out).history()
    backbone = find_backbone(file.settings.backbone).folder
    plain = run_measured([sys.executable, "-c", _PLAIN, str(backbone)])

    rows: list[list[object]] = [["clinic", "model", *METRICS, "notes", "categories"]]
    for gain in gains(history):
        scores: dict[str, Score | Metrics | None] = {"genesis": gain.genesis}
        for name, score in (("alone", gain.alone), ("with the fleet", gain.fleet)):
            if score:
                scores[f"{name} ({score.reading})"] = score
        if gain.role == "train":
            peer = tuned_peer(file.data_of(gain.clinic))
            scores[f"TF-IDF, ridge ({peer.settings})"] = peer.test
        for name, one in scores.items():
            if one:
                metrics = (fraction(getattr(one, metric)) for metric in METRICS)
                rows.append([gain.clinic, name, *metrics, one.notes, one.categories])
    print_table(rows, left=2)

    weights = sum(path.stat().st_size for path in backbone.glob("model*.safetensors"))
    last, at_work = history.latest, sum(job.result.seconds for job in history.jobs)
    print(f"\nTime: {usage.seconds:.0f} s, of which {at_work:.0f} s in clinics' jobs")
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
