"""Encoding, `predict` and an epoch, beside a plain forward pass and full fine-tuning.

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
from benchmarks.quality.intervals import Scored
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
    """Batches of windows, sorted by length."""
    tokenizer, windows = backbone.tokenizer, []
    for ids in tokenizer(
        [n.text for n in notes], add_special_tokens=False, verbose=False
    ).input_ids:
        edges = even_edges(len(ids), _WINDOW)
        windows += [
            tokenizer.build_inputs_with_special_tokens(ids[a:b]) for a, b in pairwise(edges)
        ]
    windows.sort(key=len)
    batches = (windows[n : n + _WINDOWS_AT_ONCE] for n in range(0, len(windows), _WINDOWS_AT_ONCE))
    return [tokenizer.pad({"input_ids": own}, return_tensors="pt") for own in batches]


@torch.inference_mode()
def plain(backbone: Backbone, notes: Sequence[Note]) -> None:
    for batch in padded_windows(backbone, notes):
        backbone.model(**batch)


def full_fine_tuning(backbone: Backbone, notes: Sequence[Note]) -> Callable[[], None]:
    """It has no head, and its word embeddings are frozen. Both only make it quicker."""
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
    files = ModelFiles.load(folder)
    files = replace(files, settings=files.settings.model_copy(update={"epochs": 1}))
    model, texts = Sponge.from_files(files), [note.text for note in notes]
    (table := work / "notes.jsonl").write_text("\n".join(json.dumps({"text": t}) for t in texts))

    def encode() -> None:
        shutil.rmtree(work / "cache", ignore_errors=True)
        EncodingCache(work / "cache", model.encoder).fill(texts, silent)

    return {
        "plain": lambda: plain(model.backbone, notes),
        "first encoding": encode,
        f"predict, Hydra of {len(files.heads) - 1}": lambda: sponge.predict(folder, table),
        "predict, one head": lambda: sponge.predict(folder, table, head=model.newest),
        "an epoch": lambda: finetune(
            model, model.newest, notes, EncodingCache(work / "cache", model.encoder), seed=0
        ),
    }


def print_cost_of_int8(files: ModelFiles, notes: Sequence[Note]) -> None:
    """The same weights on frozen layers of each precision, read with Hydra."""
    found = []
    for precision in ("reduced", "full"):
        settings = files.settings.model_copy(update={"precision": precision})
        model = Sponge.from_files(replace(files, settings=settings))
        logits = score_notes(model, [note.text for note in notes], [None], model.encoder.note)[
            None
        ].logits
        found.append(Scored.of(model.labels.targets([n.categories for n in notes]), [logits]))
    print(f"Macro AP of {len(notes)} test notes, int8 less fp32: {found[0].less(found[1])}")


def seconds(task: Callable[[], object]) -> float:
    started = time.perf_counter()
    task()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="its latest checkpoint is used")
    parser.add_argument("notes", type=Path)
    parser.add_argument("--count", type=int, default=64, help="of notes")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=1)
    given = parser.parse_args()
    every = [note for note in read_notes(given.notes) if note.usable]
    notes = every[: given.count]
    with tempfile.TemporaryDirectory() as work, using_threads(given.threads):
        sponge.export(given.run, "latest", folder := Path(work, "model"))
        each = tasks(folder, notes, Path(work))
        rounds = [{name: seconds(task) for name, task in each.items()} for _ in range(given.rounds)]
        found = {name: statistics.median(one[name] for one in rounds) for name in each}
        backbone = load_backbone((files := ModelFiles.load(folder)).settings.backbone)
        found["full fine-tuning"] = seconds(full_fine_tuning(backbone, notes))
        print_cost_of_int8(files, [note for note in every if note.split == "test"])
    rows = [(name, f"{own:.1f}", f"{found['plain'] / own:.2f}") for name, own in found.items()]
    print_table([(f"{len(notes)} notes", "s", "times plain's speed"), *rows])


if __name__ == "__main__":
    main()
