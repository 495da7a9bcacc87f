"""The trainings of one seed, as nodes would do them, and the logits that each gives."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from clinic_node.checkpoints import genesis_checkpoint
from clinic_node.notes import ClinicNotes
from clinic_node.settings import NodeSettings
from deploy.study.study_file import StudyFile
from deploy.study.submission import PreparedStudy
from protocol.study.job import job_seed
from sponge_core.backbone.cache import EncodingCache
from sponge_core.backbone.hardware import using_threads
from sponge_core.data.notes import Note
from sponge_core.evaluation.metrics import ranking_metrics
from sponge_core.files import atomic_write
from sponge_core.inference.calibration import fit_calibration
from sponge_core.inference.scores import score_notes
from sponge_core.model.files import ModelFiles
from sponge_core.model.sponge import Sponge
from sponge_core.split_names import Split
from sponge_core.training.finetune import calibrate, finetune

Logits = NDArray[np.floating]
Found = Iterator[tuple[str, Logits]]
"""Of a clinic's test notes, under `trial/clinic`."""


class Bench:
    def __init__(self, study: Path, seed: int, cache: Path) -> None:
        self.file, self._seed, self._cache = StudyFile.read(study, seed), seed, cache
        self.order = self.file.study.order_of(self.file.study.schedule)
        self.notes = {clinic: self._read(clinic) for clinic in self.file.study.clinics}

    def genesis(self) -> ModelFiles:
        return PreparedStudy.of(self.file, threads=1).builder.obtain()

    def targets(self, clinic: str, split: Split) -> NDArray[np.bool_]:
        return self.file.labels.targets([note.categories for note in self.notes[clinic][split]])

    def trained(self, parent: ModelFiles, clinic: str) -> ModelFiles:
        """With the seed that a study would give this job."""
        model, own = Sponge.from_files(parent), self.notes[clinic]
        cache = EncodingCache(self._cache, model.encoder)
        seed = job_seed(self._seed, genesis_checkpoint(parent)[0].weights, clinic)
        finetune(model, clinic, own["train"], cache, seed)
        calibrate(model, own["dev"], np.ones(len(model.labels), dtype=np.bool_), cache)
        return model.to_files()

    def pooled(self, genesis: ModelFiles) -> ModelFiles:
        model, notes = Sponge.from_files(genesis), [self.notes[c]["train"] for c in self.order]
        every = [note for own in notes for note in own]
        finetune(model, "pooled", every, EncodingCache(self._cache, model.encoder), self._seed)
        return model.to_files()

    def best(self, files: ModelFiles, clinic: str) -> Logits:
        """Read and calibrated as the clinic's dev split chooses."""
        heads = [*([clinic] if clinic in files.heads else []), [*files.heads][-1], None]
        on_dev, targets = self.logits(files, clinic, "dev", heads), self.targets(clinic, "dev")
        best = max(heads, key=lambda head: ranking_metrics(targets, on_dev[head]).macro_ap or 0)
        return fit_calibration(targets, on_dev[best]).scaled(self.test(files, clinic, best))

    def test(self, files: ModelFiles, clinic: str, head: str | None) -> Logits:
        return self.logits(files, clinic, "test", [head])[head]

    def logits(
        self, files: ModelFiles, clinic: str, split: Split, heads: Sequence[str | None]
    ) -> dict[str | None, Logits]:
        model, texts = Sponge.from_files(files), [note.text for note in self.notes[clinic][split]]
        found = score_notes(
            model, texts, set(heads), EncodingCache(self._cache, model.encoder).note
        )
        return {head: scores.logits for head, scores in found.items()}

    def _read(self, clinic: str) -> dict[Split, list[Note]]:
        data, reading = self.file.data_of(clinic), self.file.reading_of(clinic)
        own = NodeSettings(clinic=clinic, data=data, reading=reading, folder=self._cache, threads=1)
        return ClinicNotes.read(own, self.file.labels).splits


def kept(study: Path, seed: int, out: Path, run: Callable[[Bench], Found]) -> Path:
    if not (path := out / f"{study.stem}-{seed}.npz").exists():
        with using_threads(1):
            found = dict(run(Bench(study, seed, out / "encodings")))
        with atomic_write(path) as stream:
            np.savez(stream, allow_pickle=False, **found)
    return path


def one_clinic(bench: Bench) -> Found:
    (clinic,), genesis = bench.order, bench.genesis()
    yield f"genesis/{clinic}", bench.test(genesis, clinic, None)
    yield f"alone/{clinic}", bench.best(bench.trained(genesis, clinic), clinic)


def fleet(bench: Bench, absent: str) -> Found:
    """`absent` is also left out of a chain of its own."""
    chain = [genesis := bench.genesis()]
    for clinic in bench.order:
        chain.append(bench.trained(chain[-1], clinic))
    for place, clinic in enumerate(bench.order, start=1):
        yield f"genesis/{clinic}", bench.test(genesis, clinic, None)
        yield (
            f"alone/{clinic}",
            bench.best(bench.trained(genesis, clinic) if place > 1 else chain[1], clinic),
        )
        yield f"turn/{clinic}", (turn := bench.best(chain[place], clinic))
        yield f"fleet/{clinic}", bench.best(chain[-1], clinic) if place < len(bench.order) else turn
    without = chain[place := bench.order.index(absent)]
    for clinic in bench.order[place + 1 :]:
        without = bench.trained(without, clinic)
    yield f"absent/{absent}", bench.best(without, absent)
    yield f"absent, Hydra/{absent}", bench.test(without, absent, None)
    yield f"absent, last head/{absent}", bench.test(without, absent, [*without.heads][-1])
    pooled = bench.pooled(genesis)
    for clinic in bench.order:
        yield f"pooled/{clinic}", bench.test(pooled, clinic, "pooled")
