"""A step at the paper's size, beside one that keeps all 90 subnetworks in the graph.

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
from sponge_core.codes.labels import LabelSpace
from sponge_core.codes.titles import Titles
from sponge_core.model.backbone import load_backbone
from sponge_core.model.hardware import using_threads
from sponge_core.model.head import Head, logits
from sponge_core.model.sponge import Sponge
from sponge_core.model.whitening import Whitening
from sponge_core.model.winners import ranked_subnetworks
from sponge_core.settings import ModelSettings
from sponge_core.training.trainer import Example, Trainer

_SIZE = {"recipe": 1, "adapters": 6, "projections": 3, "prototypes": 5, "adapter_layers": 12}


def untrained(backbone: str) -> tuple[Sponge, Head]:
    settings = ModelSettings.model_validate(
        {**_SIZE, "backbone": backbone, "window": 510, "token_dropout": 0}
    )
    frozen, labels = load_backbone(backbone), LabelSpace.of_ccsr()
    torch.manual_seed(0)
    whitening = Whitening(frozen.hidden, settings.dimensions)
    whitening.matrix.normal_(std=frozen.hidden**-0.5)
    model = Sponge(settings, frozen, labels, Titles(by_category={}), whitening)
    model.inputs.seed_apart(0)
    head = model.blank_head()
    for matrix in (head.attention, head.prototypes):
        torch.nn.init.normal_(matrix, std=settings.dimensions**-0.5)
    return model, head


def all_in_the_graph(model: Sponge, head: Head, example: Example) -> None:
    psi = model.inputs.every(example.encoding, example.encoding.words())
    distances = head.distances(psi, head.every_category)
    nearest = distances[ranked_subnetworks(distances)[0]].amin(dim=0)
    targets = torch.from_numpy(example.targets).to(nearest)
    found = logits(nearest, head.bias, head.scale)
    functional.binary_cross_entropy_with_logits(found, targets, reduction="sum").backward()


def step(way: str, backbone: str, out: Path) -> None:
    """On one note of 512 tokens. It leaves its gradients, time and starting memory in `out`."""
    model, head = untrained(backbone)
    encoding = model.encoder.titles([" ".join(model.labels.titles.values())])
    example = Example(encoding, np.arange(len(model.labels)) % 50 == 0, 1)
    trainer = Trainer(model, head, 1, False, np.random.default_rng(0))
    with torch.no_grad():
        # The backbone's weights are read from disk only when they are first used.
        model.inputs.one(encoding, encoding.words(), 0)
    before, started = resident_bytes(os.getpid()), time.perf_counter()
    trainer.backward(example) if way == "winner alone" else all_in_the_graph(model, head, example)
    about = torch.tensor([time.perf_counter() - started, before])
    tensors = [*model.inputs.tensors().values(), *head.parameters()]
    gradients = [torch.zeros_like(one) if one.grad is None else one.grad for one in tensors]
    safetensors.torch.save_file(
        {"about": about, "all": torch.cat([g.flatten() for g in gradients])}, out
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", default="FacebookAI/xlm-roberta-base")
    parser.add_argument("--only", nargs=2, help=argparse.SUPPRESS)
    given, rows, gradients = parser.parse_args(), [], []
    if given.only:
        with using_threads(1):
            step(given.only[0], given.backbone, Path(given.only[1]))
        return
    for way in ("all in the graph", "winner alone"):
        with tempfile.TemporaryDirectory() as work:
            options = ["--backbone", given.backbone, "--only", way, out := f"{work}/step"]
            peak = run_measured(
                [sys.executable, "-m", "benchmarks.paper_step", *options]
            ).peak_bytes
            found = safetensors.torch.load_file(out)
            seconds, before = found["about"].tolist()
            gradients.append(found["all"].clone())
        rows.append((way, f"{seconds:.1f}", f"{peak / 1e9:.2f}", f"{(peak - before) / 1e9:.2f}"))
    print_table([("", "s", "peak GB", "of which the step's"), *rows])
    every, winner = gradients
    print(f"The gradients differ by {torch.dist(every, winner) / every.norm():.1e} of their norm.")


if __name__ == "__main__":
    main()
