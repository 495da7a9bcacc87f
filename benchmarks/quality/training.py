"""The trainings of one seed, done as nodes would do them, and the test logits that each gives."""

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
from sponge_core.evaluation.probabilities import Logits
from sponge_core.files import atomic_write
from sponge_core.inference.calibration import fit_calibration
from sponge_core.inference.scores import score_notes
from sponge_core.model.files import ModelFiles
from sponge_core.model.sponge import Sponge
from sponge_core.split_names import Split
from sponge_core.training.finetune import calibrate, finetune

NamedLogits = Iterator[tuple[str, Logits]]
"""The logits of a clinic's test notes, each under the name `model/clinic`."""


class LocalStudy:
    """Trains and scores a study's models in this process, without nodes or a coordinator."""

    def __init__(self, study: Path, seed: int, cache: Path) -> None:
        self.file, self._seed, self._cache = StudyFile.read(study, seed), seed, cache
        self.order = self.file.study.order_of(self.file.study.schedule)
        self.notes = {clinic: self._read_notes(clinic) for clinic in self.file.study.clinics}

    def genesis(self) -> ModelFiles:
        """Build the genesis, or load it from the cache."""
        return PreparedStudy.of(self.file, threads=1).builder.load_or_build()

    def targets(self, clinic: str, split: Split) -> NDArray[np.bool_]:
        """Return the true labels `[notes, categories]` of a clinic's split."""
        return self.file.labels.targets([note.categories for note in self.notes[clinic][split]])

    def train(self, parent: ModelFiles, clinic: str) -> ModelFiles:
        """Train and calibrate at a clinic, with the seed that a study would give the job."""
        model, notes = Sponge.from_files(parent), self.notes[clinic]
        cache = EncodingCache(self._cache, model.encoder)
        seed = job_seed(self._seed, genesis_checkpoint(parent)[0].weights, clinic)
        finetune(model, clinic, notes["train"], cache, seed)
        calibrate(model, notes["dev"], np.ones(len(model.labels), dtype=np.bool_), cache)
        return model.to_files()

    def train_pooled(self, genesis: ModelFiles) -> ModelFiles:
        """Train on all the clinics' notes at once."""
        model = Sponge.from_files(genesis)
        notes = [note for clinic in self.order for note in self.notes[clinic]["train"]]
        finetune(model, "pooled", notes, EncodingCache(self._cache, model.encoder), self._seed)
        return model.to_files()

    def best_logits(self, files: ModelFiles, clinic: str) -> Logits:
        """Return test logits with the head and the calibration that the dev split chooses."""
        heads = [*([clinic] if clinic in files.heads else []), [*files.heads][-1], None]
        on_dev, targets = self._logits(files, clinic, "dev", heads), self.targets(clinic, "dev")
        best = max(heads, key=lambda head: ranking_metrics(targets, on_dev[head]).macro_ap or 0)
        return fit_calibration(targets, on_dev[best]).scaled(self.test_logits(files, clinic, best))

    def test_logits(self, files: ModelFiles, clinic: str, head: str | None) -> Logits:
        """Return the logits of a clinic's test notes with one head, or with Hydra for None."""
        return self._logits(files, clinic, "test", [head])[head]

    def _logits(
        self, files: ModelFiles, clinic: str, split: Split, heads: Sequence[str | None]
    ) -> dict[str | None, Logits]:
        model, texts = Sponge.from_files(files), [note.text for note in self.notes[clinic][split]]
        encode = EncodingCache(self._cache, model.encoder).note
        return {head: s.logits for head, s in score_notes(model, texts, set(heads), encode).items()}

    def _read_notes(self, clinic: str) -> dict[Split, list[Note]]:
        data, options = self.file.data_of(clinic), self.file.read_options_of(clinic)
        node = NodeSettings(
            clinic=clinic, data=data, reading=options, folder=self._cache, threads=1
        )
        return ClinicNotes.read(node, self.file.labels).splits


def save_logits(study: Path, seed: int, out: Path, run: Callable[..., NamedLogits]) -> Path:
    """Save the logits that `run` yields for a seed, unless their file exists. Return its path."""
    if not (path := out / f"{study.stem}-{seed}.npz").exists():
        with using_threads(1):
            logits = dict(run(LocalStudy(study, seed, out / "encodings")))
        with atomic_write(path) as stream:
            np.savez(stream, allow_pickle=False, **logits)
    return path


def run_one_clinic(study: LocalStudy) -> NamedLogits:
    """Score a study of one clinic before and after training."""
    (clinic,), genesis = study.order, study.genesis()
    yield f"genesis/{clinic}", study.test_logits(genesis, clinic, None)
    yield f"alone/{clinic}", study.best_logits(study.train(genesis, clinic), clinic)


def run_fleet(study: LocalStudy, absent: str) -> NamedLogits:
    """Score each clinic alone, in the chain and pooled, and `absent` in a chain without it."""
    chain = [genesis := study.genesis()]
    for clinic in study.order:
        chain.append(study.train(chain[-1], clinic))
    pooled = study.train_pooled(genesis)
    for turn, clinic in enumerate(study.order, start=1):
        alone = study.train(genesis, clinic) if turn > 1 else chain[1]
        for name, model in (("alone", alone), ("turn", chain[turn]), ("fleet", chain[-1])):
            yield f"{name}/{clinic}", study.best_logits(model, clinic)
        yield f"genesis/{clinic}", study.test_logits(genesis, clinic, None)
        yield f"pooled/{clinic}", study.test_logits(pooled, clinic, "pooled")
    without = chain[place := study.order.index(absent)]
    for clinic in study.order[place + 1 :]:
        without = study.train(without, clinic)
    yield f"absent/{absent}", study.best_logits(without, absent)
    yield f"absent, Hydra/{absent}", study.test_logits(without, absent, None)
    yield f"absent, last head/{absent}", study.test_logits(without, absent, [*without.heads][-1])
