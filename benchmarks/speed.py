"""Time encoding, `predict` and an epoch, beside a plain forward pass and full fine-tuning.

python -m benchmarks.speed runs/fleet DATA/benchmark/codiesp_es.jsonl
"""

import argparse
import copy
import json
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch

import sponge
from benchmarks.quality.intervals import MacroAp
from deploy.cli.printing import print_table
from sponge_core.backbone.cache import EncodingCache
from sponge_core.backbone.hardware import using_threads
from sponge_core.backbone.loading import Backbone, load_backbone
from sponge_core.backbone.tokenization import even_edges
from sponge_core.data.notes import Note, read_notes
from sponge_core.inference.scores import score_notes
from sponge_core.model.files import ModelFiles
from sponge_core.model.sponge import Sponge
from sponge_core.progress import silent
from sponge_core.training.finetune import finetune

_WINDOW, _WINDOWS_AT_ONCE, _NOTES_A_STEP = 126, 16, 8


def padded_windows(backbone: Backbone, notes: Sequence[Note]) -> list[Any]:
    """Return the notes as padded batches of windows, sorted by length."""
    tokenizer, texts = backbone.tokenizer, [note.text for note in notes]
    windows = [
        tokenizer.build_inputs_with_special_tokens(ids[start:end])
        for ids in tokenizer(texts, add_special_tokens=False, verbose=False).input_ids
        for start, end in pairwise(even_edges(len(ids), _WINDOW))
    ]
    windows.sort(key=len)
    batches = (windows[n : n + _WINDOWS_AT_ONCE] for n in range(0, len(windows), _WINDOWS_AT_ONCE))
    return [tokenizer.pad({"input_ids": batch}, return_tensors="pt") for batch in batches]


@torch.inference_mode()
def plain_forward(backbone: Backbone, notes: Sequence[Note]) -> None:
    """Run the notes through the backbone as `transformers` would by itself."""
    for batch in padded_windows(backbone, notes):
        backbone.model(**batch)


def full_fine_tuning(backbone: Backbone, notes: Sequence[Note]) -> Callable[[], None]:
    """Return an epoch of fine-tuning, made quicker by having no head and frozen word embeddings."""
    model = copy.deepcopy(backbone.model).train().requires_grad_(True)
    model.embeddings.word_embeddings.requires_grad_(False)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

    def epoch() -> None:
        for start in range(0, len(notes), _NOTES_A_STEP):
            for batch in padded_windows(backbone, notes[start : start + _NOTES_A_STEP]):
                model(**batch).last_hidden_state.mean().backward()
            optimizer.step()
            optimizer.zero_grad()

    return epoch


def tasks(folder: Path, notes: Sequence[Note], work: Path) -> dict[str, Callable[[], object]]:
    """Return the work to time, by name, for the exported model in `folder`."""
    files = ModelFiles.load(folder)
    files = replace(files, settings=files.settings.model_copy(update={"epochs": 1}))
    model, texts = Sponge.from_files(files), [note.text for note in notes]
    (table := work / "notes.jsonl").write_text("\n".join(json.dumps({"text": t}) for t in texts))

    def encode() -> None:
        shutil.rmtree(work / "cache", ignore_errors=True)
        EncodingCache(work / "cache", model.encoder).fill(texts, silent)

    return {
        "plain": lambda: plain_forward(model.backbone, notes),
        "first encoding": encode,
        f"predict, Hydra of {len(files.heads) - 1}": lambda: sponge.predict(folder, table),
        "predict, one head": lambda: sponge.predict(folder, table, head=model.newest_head),
        "an epoch": lambda: finetune(
            model, model.newest_head, notes, EncodingCache(work / "cache", model.encoder), seed=0
        ),
    }


def print_cost_of_int8(files: ModelFiles, notes: Sequence[Note]) -> None:
    """Print the macro AP that int8 frozen layers cost the same weights, scored with Hydra."""
    texts, scored = [note.text for note in notes], []
    for precision in ("reduced", "full"):
        settings = files.settings.model_copy(update={"precision": precision})
        model = Sponge.from_files(replace(files, settings=settings))
        logits = score_notes(model, texts, [None], model.encoder.note)[None].logits
        scored.append(MacroAp.of(model.labels.targets([n.categories for n in notes]), [logits]))
    print(f"Macro AP of {len(notes)} test notes, int8 less fp32: {scored[0].minus(scored[1])}")


def seconds(task: Callable[[], object]) -> float:
    """Return how long `task` takes."""
    started = time.perf_counter()
    task()
    return time.perf_counter() - started


def main() -> None:
    """Print the median time of each task, and its speed against the plain forward pass."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the run whose latest checkpoint is used")
    parser.add_argument("notes", type=Path)
    parser.add_argument("--count", type=int, default=64, help="how many notes are timed")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    usable = [note for note in read_notes(args.notes) if note.usable]
    notes = usable[: args.count]
    with tempfile.TemporaryDirectory() as work, using_threads(args.threads):
        sponge.export(args.run, "latest", folder := Path(work, "model"))
        timed = tasks(folder, notes, Path(work))
        rounds = [{name: seconds(task) for name, task in timed.items()} for _ in range(args.rounds)]
        medians = {name: statistics.median(times[name] for times in rounds) for name in timed}
        backbone = load_backbone((files := ModelFiles.load(folder)).settings.backbone)
        medians["full fine-tuning"] = seconds(full_fine_tuning(backbone, notes))
        print_cost_of_int8(files, [note for note in usable if note.split == "test"])
    rows = [(name, f"{s:.1f}", f"{medians['plain'] / s:.2f}") for name, s in medians.items()]
    print_table([(f"{len(notes)} notes", "s", "times plain's speed"), *rows])


if __name__ == "__main__":
    main()
