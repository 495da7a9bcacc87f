"""Measure the peak memory of one synthetic note of 999,000 characters, beside that of a short one.

python -m benchmarks.long_note MODEL [predict explain train]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.processes import SPONGE, time_command
from deploy.cli.printing import print_table
from sponge_core.data.notes import read_notes
from sponge_core.data.synthetic import synthesize

_LENGTHS = (2_000, 999_000)
_TRAIN = "import sys, benchmarks.long_note as benchmark; benchmark.train_one_step(*sys.argv[1:])"


def train_one_step(folder: str, note: str) -> None:
    """Train the exported model in `folder` for one step on the text file `note`."""
    import numpy as np

    from sponge_core.model.files import ModelFiles
    from sponge_core.model.sponge import Sponge
    from sponge_core.training.trainer import Example, Trainer

    model = Sponge.from_files(ModelFiles.load(Path(folder)))
    trainer = Trainer(model, model.add_head("benchmark"), 1, False, np.random.default_rng(0))
    encoding = model.encoder.note(Path(note).read_text("utf-8"))
    trainer.step([Example(encoding, np.arange(len(model.labels)) == 0, 1)])


def command(task: str, model: Path, note: Path) -> tuple[object, ...]:
    """Return the command that runs `task` on the text file `note`."""
    if task == "train":
        return (sys.executable, "-c", _TRAIN, model, note)
    out = note.with_suffix(".html" if task == "explain" else ".csv")
    return (*SPONGE, task, model, note, "--out", out)


def main() -> None:
    """Print each task's peak memory on both notes, and their ratio."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("tasks", nargs="*", default=["predict", "explain", "train"])
    arguments = parser.parse_args()
    rows = [("task", "short note, MB", "long note, MB", "ratio")]
    with tempfile.TemporaryDirectory() as folder:
        clinic = min(synthesize(folder, clinics=2).parent.glob("*.jsonl"))
        text = "\n".join(note.text for note in read_notes(clinic))
        notes = [Path(folder, f"{length}.txt") for length in _LENGTHS]
        for note, length in zip(notes, _LENGTHS, strict=True):
            note.write_text((text * (1 + length // len(text)))[:length], "utf-8")
        for task in arguments.tasks:
            short, long = (
                time_command(command(task, arguments.model, note)).peak_bytes for note in notes
            )
            rows.append((task, f"{short / 1e6:,.0f}", f"{long / 1e6:,.0f}", f"{long / short:.2f}"))
    print_table(rows)


if __name__ == "__main__":
    main()
