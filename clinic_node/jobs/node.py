"""A node does a job with one function, whichever way the job arrived."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from clinic_node.checkpoints import model_files
from clinic_node.notes import ClinicNotes
from clinic_node.settings import NodeSettings
from clinic_node.state import NodeState
from protocol.checkpoints.manifest import Manifest
from protocol.errors import RefusedError, describe_os_error
from protocol.jobs.offer import Files, JobOffer, MissingFiles
from protocol.jobs.results import Evaluation, Failure, Result, Training
from protocol.signing.chain import SignedCheckpoint, chain_fault
from sponge_core.codes.labels import LabelSpace
from sponge_core.errors import InputError, TrainingError
from sponge_core.model.settings import ModelSettings
from sponge_core.progress import Progress, silent
from sponge_core.split_names import Split

# Measured on Spanish, English, Italian and Russian clinical text with the default tokenizer.
TOKENS_PER_CHARACTER = 0.33


def encoded_size(characters: int, width: int) -> float:
    return characters * TOKENS_PER_CHARACTER * width * 2


@dataclass(frozen=True)
class Readiness:
    """What a node can say before a study starts."""

    notes: int
    characters: int
    encoded_bytes: int
    warnings: list[str]
    most_encoded_bytes: float
    splits: dict[Split, tuple[int, int]]
    """The notes of each, and their characters."""

    def bytes_to_encode(self, width: int) -> float:
        """An estimate. `width` is the backbone's hidden size plus the model's dimensions."""
        needed = min(encoded_size(self.characters, width), self.most_encoded_bytes)
        return max(0, needed - self.encoded_bytes)


class Node:
    def __init__(self, settings: NodeSettings) -> None:
        self.settings = settings
        self.state = NodeState(settings.folder)

    def check(self, labels: LabelSpace, study: str | None = None) -> Readiness:
        """Find any fault in the notes that would stop a job later. This writes nothing.

        `study` is the id of a study that may have used the notes already.
        """
        notes = self.notes(study, labels)
        notes.require_some_of(labels, self.settings)
        characters = sum(map(len, notes.texts))
        encoded, most = self.state.encoded_bytes(), self.settings.max_cache_gb * 1e9
        sizes = {s: (len(own), sum(n.length for n in own)) for s, own in notes.splits.items()}
        return Readiness(len(notes.texts), characters, encoded, notes.warnings, most, sizes)

    def missing_files(self, offer: JobOffer) -> MissingFiles:
        """The parent's files that are not here, or are damaged."""
        digests = dict.fromkeys(file.sha256 for file in offer.parent.files)
        return MissingFiles(files=tuple(d for d in digests if not self.state.files.holds(d)))

    def run_job(
        self,
        offer: JobOffer,
        files: Files,
        chain: Sequence[SignedCheckpoint] = (),
        progress: Progress = silent,
    ) -> tuple[Result, Files]:
        """Do the job, given the files that were lacking. Returns all that leaves the clinic.

        A job to train needs the parent's `chain`.
        """
        self._require_own(offer)
        if offer.job.kind == "train":
            self._require_sound(offer, chain)
        self.state.prepare()
        for content in files:
            self.state.files.put(content)
        notes = self.notes(offer.job.study, self.labels_of(offer.parent))
        if kept := self.state.kept(offer.job.id):
            with suppress(RefusedError):
                return kept, self._new_files(kept, offer)
        started = time.monotonic()
        outcome = self._work(offer, notes, progress)
        if isinstance(outcome, Training):
            ancestry = [step.manifest for step in chain]
            self.state.trainings.add(
                outcome.manifest, ancestry, notes.splits["train"], self.settings.threads
            )
        result = Result(job=offer.job.id, seconds=time.monotonic() - started, outcome=outcome)
        self.state.keep(offer.job.study, result, notes.fingerprint)
        return result, self._new_files(result, offer)

    def failure(self, error: Exception) -> Failure:
        """What the coordinator may be told of `error`: only messages known to quote no note."""
        if isinstance(error, InputError | RefusedError | TrainingError):
            return Failure(message=str(error), bad_input=not isinstance(error, TrainingError))
        if isinstance(error, OSError) and error.errno:
            # A cache file's name is a digest of a note, so the folder stands in for it.
            vague = OSError(error.errno, error.strerror, str(self.state.encodings))
            private = str(error.filename).startswith(str(self.state.encodings))
            return Failure(message=describe_os_error(vague if private else error), bad_input=False)
        with suppress(OSError):
            self.state.log_crash(error)
        message = f"Its node crashed with {type(error).__name__}. See {self.state.log}."
        return Failure(message=message, bad_input=False)

    def _require_own(self, offer: JobOffer) -> None:
        job = offer.job
        if job.clinic != self.settings.clinic:
            raise RefusedError(f"The job is for '{job.clinic}', not for '{self.settings.clinic}'.")
        if job.kind == "train" and self.settings.role != "train":
            raise RefusedError("This clinic only evaluates, and was given a job to train.")
        trains_backbone = job.kind == "train" and ModelSettings.stored(job.settings).trains_backbone
        if trains_backbone and not self.settings.simulated:
            raise RefusedError(
                "The job trains the backbone, whose changes would show the notes' words. That is "
                "for simulation only. Ask the operator for a method with adapters."
            )
        if job.parent != offer.parent.id:
            raise RefusedError("The manifest that came with the job is not that of its parent.")

    def _require_sound(self, offer: JobOffer, chain: Sequence[SignedCheckpoint]) -> None:
        own = self.settings
        if fault := chain_fault(chain, offer.job.parent, own.authority, own.peers):
            raise RefusedError(
                f"The chain of the checkpoint {offer.parent.name} does not verify: {fault}. "
                "Nothing was trained. Have the operator run `sponge audit verify`."
            )

    def labels_of(self, checkpoint: Manifest) -> LabelSpace:
        return LabelSpace.model_validate_json(self.state.files.get(checkpoint.labels.sha256))

    def notes(self, study: str | None, labels: LabelSpace) -> ClinicNotes:
        notes = ClinicNotes.read(self.settings, labels)
        if study:
            self.state.require_same_notes(study, notes.fingerprint, self.settings.data)
        return notes

    def _work(
        self, offer: JobOffer, notes: ClinicNotes, progress: Progress
    ) -> Training | Evaluation:
        # These bring in torch, which a check of the notes should not have to wait for.
        from clinic_node.jobs.evaluate import evaluate
        from clinic_node.jobs.train import train
        from sponge_core.backbone.cache import EncodingCache
        from sponge_core.backbone.hardware import using_threads
        from sponge_core.model.sponge import Sponge

        parent = model_files(offer.parent, self.state.files.get)
        settings = ModelSettings.stored(offer.job.settings)
        for member in self.settings.pool:
            self.state.share_encodings(NodeState(member.folder))
        with using_threads(self.settings.threads):
            model = Sponge.from_files(replace(parent, settings=settings), self.settings.backbone)
            cache = EncodingCache(
                self.state.encodings, model.encoder, self.settings.max_cache_gb * 1e9
            )
            if offer.job.kind == "evaluate":
                return evaluate(model, offer, self.settings, notes, cache, progress)
            training, files = train(model, offer, self.settings.privacy, notes, cache, progress)
        for content in files:
            self.state.files.put(content)
        return training

    def _new_files(self, result: Result, offer: JobOffer) -> Files:
        if not isinstance(result.outcome, Training):
            return []
        new = [file for file in result.outcome.manifest.files if file not in offer.parent.files]
        return [self.state.files.get(file.sha256) for file in new]
