"""The entry for every job, whether Flower or gRPC brought it: `Node.run_job`."""

import logging
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from clinic_node.checkpoints import model_files
from clinic_node.first_rules import reading_warnings
from clinic_node.notes import ClinicNotes, labelled_notes
from clinic_node.overlap import overlap_warnings
from clinic_node.privacy.disclosure import quotable_failure, require_frozen_backbone
from clinic_node.settings import NodeSettings
from clinic_node.state import NodeState
from protocol.errors import ChainError, RefusedError
from protocol.jobs.offer import Files, JobOffer, MissingFiles
from protocol.jobs.results import Evaluation, Failure, Result, Training
from protocol.logs import log_event
from protocol.signing.chain import SignedCheckpoint, chain_fault
from sponge_core.codes.labels import LabelSpace
from sponge_core.errors import InputError
from sponge_core.model.settings import ModelSettings
from sponge_core.progress import Progress, silent
from sponge_core.split_names import Split

# Measured on Spanish, English, Italian and Russian clinical text with the default tokenizer.
TOKENS_PER_CHARACTER = 0.33


def encoded_size(characters: int, width: int) -> float:
    """Estimate the bytes that cache a text's encoding, with `width` 16-bit values per token."""
    return characters * TOKENS_PER_CHARACTER * width * 2


@dataclass(frozen=True)
class DataSizes:
    """The sizes of a node's notes and cache, from which a study's disk and time are estimated."""

    notes: int
    characters: int
    encoded_bytes: int
    warnings: list[str]
    most_encoded_bytes: float
    splits: dict[Split, tuple[int, int]]
    """Each split's numbers of notes and of characters."""

    def bytes_to_encode(self, width: int) -> float:
        """Estimate the cache's growth. `width` is the hidden size plus the model's dimensions."""
        needed = min(encoded_size(self.characters, width), self.most_encoded_bytes)
        return max(0, needed - self.encoded_bytes)


class Node:
    """Runs jobs on one clinic's notes."""

    def __init__(self, settings: NodeSettings) -> None:
        self.settings = settings
        self.state = NodeState(settings.folder)

    def run_job(
        self,
        offer: JobOffer,
        files: Files,
        chain: Sequence[SignedCheckpoint] = (),
        progress: Progress = silent,
    ) -> tuple[Result, Files]:
        """Run a job, and return all that may leave the clinic: the result and the new files.

        `files` are the parent's missing files. Training needs the parent's signed `chain`.
        """
        self._require_valid(offer, chain)
        self.state.prepare()
        for content in files:
            self.state.files.put(content)
        labels = self.state.labels_of(offer.parent)
        notes = ClinicNotes.read(self.settings, labels, offer.job.study)
        self._record_job(offer, notes, labels)
        if saved := self.state.saved_result(offer.job.id):
            with suppress(RefusedError):  # If one of its files is damaged, compute it again.
                return saved, self._new_files(saved, offer)
        started = time.monotonic()
        outcome = self._compute(offer, notes, progress)
        if isinstance(outcome, Training):
            ancestry, used = [ancestor.manifest for ancestor in chain], notes.splits["train"]
            self.state.record_training(outcome.manifest, ancestry, used, self.settings.threads)
        result = Result(job=offer.job.id, seconds=time.monotonic() - started, outcome=outcome)
        self.state.save_result(offer.job.study, result, notes.fingerprint)
        return result, self._new_files(result, offer)

    def missing_files(self, offer: JobOffer) -> MissingFiles:
        """Return the parent's files that the node lacks, or holds damaged."""
        digests = dict.fromkeys(file.sha256 for file in offer.parent.files)
        return MissingFiles(files=tuple(d for d in digests if not self.state.files.contains(d)))

    def check(self, labels: LabelSpace, study: str | None = None) -> DataSizes:
        """Raise any fault in the notes that would stop a job later. This writes nothing."""
        notes = ClinicNotes.read(self.settings, labels, study)
        split: Split = "train" if self.settings.role == "train" else "test"
        if not any(note.categories & labels.titles.keys() for note in notes.splits[split]):
            raise InputError(
                f"{self.settings.data}: no note of the {split} split has a category in the study's "
                "labels. Widen the labels, or take the clinic out of the study."
            )
        texts = {note.text for note in notes.all}
        sizes = {s: (len(part), sum(n.length for n in part)) for s, part in notes.splits.items()}
        warnings = notes.file.warnings() if notes.file else []
        return DataSizes(
            notes=len(texts),
            characters=sum(map(len, texts)),
            encoded_bytes=self.state.encoded_bytes(),
            warnings=warnings + reading_warnings(notes.file, self.settings, labels),
            most_encoded_bytes=self.settings.max_cache_gb * 1e9,
            splits=sizes,
        )

    def failure(self, error: Exception) -> Failure:
        """Describe a job's error without quoting a note. Of a crash, only the type is named."""
        if failure := quotable_failure(error, self.state.encodings):
            return failure
        # A crash's message might quote a note, so even the node's own log gets only its place.
        frames = "".join(traceback.format_tb(error.__traceback__))
        with suppress(OSError), self.state.log.open("a", encoding="utf-8") as log:
            log.write(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} {type(error).__name__}\n{frames}")
        message = f"Its node crashed with {type(error).__name__}. See {self.state.log}."
        return Failure(message=message, bad_input=False)

    def _require_valid(self, offer: JobOffer, chain: Sequence[SignedCheckpoint]) -> None:
        """Refuse a job that is not for this clinic, or whose parent cannot be trusted."""
        job, settings = offer.job, self.settings
        if job.clinic != settings.clinic:
            raise RefusedError(f"The job is for '{job.clinic}', not for '{settings.clinic}'.")
        if job.parent != offer.parent.id:
            raise RefusedError("The manifest that came with the job is not that of its parent.")
        if job.kind != "train":
            return
        if settings.role != "train":
            raise RefusedError("This clinic only evaluates, and was given a job to train.")
        require_frozen_backbone(ModelSettings.from_stored(job.settings), settings.simulated)
        if fault := chain_fault(chain, job.parent, settings.authority, settings.peers):
            raise ChainError(
                f"The chain of the checkpoint {offer.parent.name} does not verify: {fault}. "
                "Nothing was trained. Have the operator run `sponge audit verify`."
            )

    def _record_job(self, offer: JobOffer, notes: ClinicNotes, labels: LabelSpace) -> None:
        """Record which notes the job uses, and log what the hospital should know of them."""
        if self.settings.simulated:
            return  # A simulation has no review, and gives the researcher its warnings itself.
        warnings = reading_warnings(notes.file, self.settings, labels)
        if offer.job.kind == "evaluate":
            warnings += overlap_warnings(self.state, notes, offer.parent, offer.job.study)
        for warning in warnings:
            log_event("notes_warning", logging.WARNING, job=offer.job.id, text=warning)
        # Dev notes calibrate a trained checkpoint, and choose the heads of a scored one.
        splits = ("dev", "train" if offer.job.kind == "train" else "test")
        used = labelled_notes(note for note in notes.all if note.split in splits)
        self.state.record_job(offer, used, warnings)

    def _compute(
        self, offer: JobOffer, notes: ClinicNotes, progress: Progress
    ) -> Training | Evaluation:
        """Load the parent model, and train or evaluate it."""
        # These bring in torch, which a check of the notes should not have to wait for.
        from clinic_node.jobs.evaluate import evaluate
        from clinic_node.jobs.train import train
        from sponge_core.backbone.cache import EncodingCache
        from sponge_core.backbone.hardware import using_threads
        from sponge_core.model.sponge import Sponge

        settings, state = self.settings, self.state
        parent = model_files(offer.parent, state.files.get)
        parent = replace(parent, settings=ModelSettings.from_stored(offer.job.settings))
        for member in settings.pool:
            state.link_encodings(NodeState(member.folder))
        with using_threads(settings.threads):
            model = Sponge.from_files(parent, settings.backbone)
            cache = EncodingCache(state.encodings, model.encoder, settings.max_cache_gb * 1e9)
            if offer.job.kind == "evaluate":
                return evaluate(model, offer, notes, cache, progress)
            training, files = train(model, offer, notes, cache, progress)
        for content in files:
            state.files.put(content)
        return training

    def _new_files(self, result: Result, offer: JobOffer) -> Files:
        """Return the files of the trained checkpoint that its parent does not have."""
        if not isinstance(result.outcome, Training):
            return []
        new = [file for file in result.outcome.manifest.files if file not in offer.parent.files]
        return [self.state.files.get(file.sha256) for file in new]
