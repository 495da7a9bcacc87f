"""Measure a step of the `paper` profile, beside one that keeps all 90 subnetworks in the graph.

python -m benchmarks.paper_step
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch.nn import functional

from benchmarks.processes import resident_bytes, run_measured
from deploy.cli.printing import print_table
from sponge_core.backbone.hardware import using_threads
from sponge_core.backbone.loading import load_backbone
from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.titles import Titles
from sponge_core.model.heads.base import Head, to_logits
from sponge_core.model.routing import rank_subnetworks
from sponge_core.model.settings import ModelSettings
from sponge_core.model.sponge import Sponge
from sponge_core.training.genesis import GenesisBuilder
from sponge_core.training.trainer import Example, Trainer

_STEPS = 3


def untrained(backbone: str) -> tuple[Sponge, Head]:
    """Return a model of the `paper` profile with random weights, and its head."""
    settings = ModelSettings(profile="paper", backbone=backbone)
    labels, titles = LabelSpace.of_ccsr(), Titles(by_category={})
    model = GenesisBuilder(settings, load_backbone(backbone), labels, titles, 0).build()
    return model, model.heads[model.newest_head]


def example_of(model: Sponge) -> Example:
    """Return a note of 512 tokens, with every fiftieth category as a target."""
    encoding = model.encoder.note(" ".join(model.labels.titles.values()))
    return Example(encoding, np.arange(len(model.labels)) % 50 == 0, 1)


def all_in_the_graph(model: Sponge, head: Head, example: Example) -> None:
    """Add one note's gradients the naive way, with every losing subnetwork in the graph too."""
    psi = model.inputs.all_token_vectors(example.encoding, example.encoding.text_tokens())
    distances = head.distances(psi, head.every_category)
    nearest = distances[rank_subnetworks(distances)[0]].amin(dim=0)
    targets = torch.from_numpy(example.targets).to(nearest)
    logits = to_logits(nearest, head.bias, head.scale)
    functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum").backward()


def step(way: str, backbone: str, out: Path) -> None:
    """Run one backward pass, and save its gradients, time and starting memory in `out`."""
    model, head = untrained(backbone)
    example = example_of(model)
    trainer = Trainer(model, head, 1, False, np.random.default_rng(0))
    with torch.no_grad():
        # The backbone's weights are read from disk only when they are first used.
        model.inputs.token_vectors(example.encoding, example.encoding.text_tokens(), 0)
    before, started = resident_bytes(os.getpid()), time.perf_counter()
    trainer.backward(example) if way == "winner alone" else all_in_the_graph(model, head, example)
    about = torch.tensor([time.perf_counter() - started, before])
    tensors = model.trained_tensors(head)
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in tensors]
    safetensors.torch.save_file(
        {"about": about, "all": torch.cat([g.flatten() for g in gradients])}, out
    )


def train(backbone: str) -> None:
    """Run whole steps, with Adam, on batches of two notes. A note's graph is freed at once."""
    model, head = untrained(backbone)
    trainer = Trainer(model, head, _STEPS, True, np.random.default_rng(0))
    batch = [example_of(model)] * 2
    for _ in range(_STEPS):
        trainer.step(batch)


def main() -> None:
    """Measure each way in a process of its own, and print its time and peak memory."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", default="FacebookAI/xlm-roberta-base")
    parser.add_argument("--only", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.only:
        with using_threads(1):
            way, out = args.only
            train(args.backbone) if way == "train" else step(way, args.backbone, Path(out))
        return
    command = [sys.executable, "-m", "benchmarks.paper_step", "--backbone", args.backbone, "--only"]
    rows, gradients = [], []
    for way in ("all in the graph", "winner alone"):
        with tempfile.TemporaryDirectory() as work:
            out = f"{work}/step"
            peak = run_measured([*command, way, out]).peak_bytes
            saved = safetensors.torch.load_file(out)
            seconds, before = saved["about"].tolist()
            gradients.append(saved["all"].clone())
        rows.append((way, f"{seconds:.1f}", f"{peak / 1e9:.2f}", f"{(peak - before) / 1e9:.2f}"))
    print_table([("", "s", "peak GB", "of which the step's"), *rows])
    dense, sparse = gradients
    print(f"The gradients differ by {torch.dist(dense, sparse) / dense.norm():.1e} of their norm.")
    whole = run_measured([*command, "train", "-"])
    print(
        f"{_STEPS} whole steps: {whole.seconds:.0f} s with loading, {whole.peak_bytes / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    main()
