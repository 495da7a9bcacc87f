"""Walks a ledger from its first entry, and stops at the first link that is broken."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeVar

from coordinator.audit.averages import is_mean
from coordinator.audit.evidence import LONGEST_RECORD, Evidence, VerificationError, file_fault
from coordinator.audit.trust import Trust, Vouching
from coordinator.planning.history import FinishedJob
from coordinator.registry import ledger
from coordinator.registry.acceptance import genesis_fault
from coordinator.registry.ledger import Adoption, AuthorityRecord, Membership
from protocol.checkpoints.derivation import average_fault, child_fault
from protocol.checkpoints.manifest import FileRef, Manifest
from protocol.records import Record, sha256, short_id
from protocol.signing.ledger import LedgerEntry
from protocol.signing.release import Release, trained_checkpoint
from protocol.study.amendments import Amendment
from protocol.study.job import job_seed
from protocol.study.sequences import contributors
from protocol.study.study import Submission

Parsed = TypeVar("Parsed", bound=Record)


@dataclass
class Study:
    """The little that is kept of a study on the way. Manifests are read again when needed."""

    submission: Submission
    checkpoints: set[str] = field(default_factory=set)
    turns: set[tuple[str, str, str]] = field(default_factory=set)
    """The kind, the parent and the clinic of each job."""
    withdrawn: set[str] = field(default_factory=set)
    held: set[tuple[str, ...]] = field(default_factory=set)


class Verifier:
    """`seen` is shown each checkpoint that has passed, with its study."""

    def __init__(
        self, evidence: Evidence, trust: Trust, seen: Callable[[Study, Manifest], None]
    ) -> None:
        self.evidence = evidence
        self.vouching = Vouching(trust)
        self.seen = seen
        self.studies: dict[str, Study] = {}
        self.sizes: dict[str, int] = {}
        """Of each file that has passed."""
        self.entries = 0
        self._awaited: tuple[LedgerEntry, str] | None = None
        """The entry whose release must come next, and the digest that it must approve."""
        self._leaving: defaultdict[str, set[str]] = defaultdict(set)
        self._manifest = lru_cache(maxsize=64)(self._stored_manifest)

    def run(self) -> None:
        """Raises `VerificationError` at the first fault."""
        self._look_ahead()
        last = None
        for row in self.evidence.rows():
            where = f"Entry {self.entries + 1}"
            try:
                entry = ledger.entry_of(row, last)
                where += f" ({' '.join(filter(None, (entry.event, entry.clinic)))})"
                self._check(entry, row)
            except ValueError as fault:
                raise VerificationError(f"{where} of the ledger is broken: {fault}.") from None
            self.entries, last = self.entries + 1, row
        if fault_at_end := self.vouching.fault_at_end(self.entries) or self._fault_at_end():
            raise VerificationError(f"{fault_at_end}.")

    def _fault_at_end(self) -> str | None:
        if self._awaited:
            return f"The ledger was cut short: entry {self.entries} lacks its release"
        return self.evidence.surplus(self.sizes)

    def _look_ahead(self) -> None:
        """A withdrawn checkpoint's weights may be gone. Each withdrawal is checked in its turn."""
        for row in self.evidence.rows():
            if '"withdraw"' in row.entry:
                with suppress(ValueError):
                    entry = LedgerEntry.model_validate_json(row.entry)
                    if entry.event == "withdraw" and entry.clinic:
                        self._leaving[entry.study].add(entry.clinic)

    def _check(self, entry: LedgerEntry, row: ledger.LedgerRow) -> None:
        _require(sha256(row.record.encode()) == entry.record, "its record is missing or changed")
        if entry.event == "authority":
            self.vouching.found(_parsed(AuthorityRecord, row).certificate)
        self.vouching.check_entry(entry, row)
        awaited, self._awaited = self._awaited, None
        if awaited or entry.event == "release":
            _require(awaited and entry.event == "release", "each result must have one release")
            assert awaited is not None
            self._release(entry, _parsed(Release, row), *awaited)
        elif entry.event in ("enrol", "revoke"):
            _require(_parsed(Membership, row).name == entry.clinic, "its record is of another")
            self.vouching.membership(entry)
        elif entry.event == "study":
            self._study(entry, _parsed(Submission, row))
        elif entry.event != "authority":
            _require(entry.study in self.studies, "its study is not in the ledger")
            self._within(self.studies[entry.study], entry, row)

    def _within(self, study: Study, entry: LedgerEntry, row: ledger.LedgerRow) -> None:
        if entry.event in ("train", "evaluate"):
            self._job(study, entry, _parsed(FinishedJob, row))
            return
        if entry.event == "average":
            self._average(study, entry, _parsed(Manifest, row))
            return
        _require(entry.checkpoint in study.checkpoints, "its checkpoint is not in the study")
        if entry.event == "adopt":
            _require(_parsed(Adoption, row).checkpoint == entry.checkpoint, "it adopts another")
            return
        change = _parsed(Amendment, row)
        _require((change.action, change.clinic) == (entry.event, entry.clinic), _ANOTHER_EVENT)
        if change.action == "withdraw":
            study.withdrawn.add(str(change.clinic))
        elif change.sequence:
            (study.held.add if change.action == "hold" else study.held.discard)(change.sequence)

    def _study(self, entry: LedgerEntry, submission: Submission) -> None:
        _require(entry.study == entry.record and entry.clinic is None, _ANOTHER_EVENT)
        _require(entry.study not in self.studies, "its study is in the ledger twice")
        genesis = self._manifest(entry.checkpoint)
        _refute(genesis_fault(submission, genesis))
        study = self.studies[entry.study] = Study(submission)
        self._checkpoint(study, entry, genesis)
        self._await_release(entry, entry.study)

    def _job(self, study: Study, entry: LedgerEntry, finished: FinishedJob) -> None:
        job, result, child = finished.job, finished.result, trained_checkpoint(finished.result)
        said = (entry.study, entry.event, entry.event, entry.clinic, entry.checkpoint, result.job)
        made = child.id if child else job.parent
        found = (job.study, job.kind, result.outcome.kind, job.clinic, made, job.id)
        _require(said == found, _ANOTHER_EVENT)
        _require(job.parent in study.checkpoints, "its parent is not in the study")
        _require((job.kind, job.parent, job.clinic) not in study.turns, "its job was done before")
        study.turns.add((job.kind, job.parent, job.clinic))
        parent, terms = self._manifest(job.parent), study.submission.study
        seed = job_seed(terms.seed, parent.weights, job.clinic)
        asked = job.clinic in terms.clinics and (job.settings, job.seed) == (terms.model, seed)
        _require(
            asked and (terms.analyses or not job.analyse), "its job does not follow from the study"
        )
        _require_not_withdrawn(study, (*parent.sequence, job.clinic))
        if child:
            _refute(child_fault(job, parent, child))
            self._checkpoint(study, entry, child)
        self._await_release(entry, result.digest)

    def _average(self, study: Study, entry: LedgerEntry, child: Manifest) -> None:
        _require((entry.checkpoint, entry.clinic) == (entry.record, None), _ANOTHER_EVENT)
        _require(study.submission.study.schedule.averages, "its study averages nothing")
        _require(entry.checkpoint not in study.checkpoints, "it was made before")
        _require(study.checkpoints.issuperset(child.parents), "its parents are not in the study")
        _refute(average_fault(parents := [*map(self._manifest, child.parents)], child))
        _require_not_withdrawn(study, child.sequence)
        self._checkpoint(study, entry, child)
        if all(file.sha256 in self.sizes for one in (*parents, child) for file in one.files):
            _require(is_mean(self.evidence, parents, child), "it is not the mean of its parents")
        self._await_release(entry, entry.checkpoint)

    def _checkpoint(self, study: Study, entry: LedgerEntry, manifest: Manifest) -> None:
        own = FileRef.of(manifest.canonical())
        _require(own.sha256 == entry.checkpoint, "its manifest is not in canonical form")
        may_be_gone = not self._leaving[entry.study].isdisjoint(contributors(manifest.sequence))
        for what, file in (("manifest", own), *_named_files(manifest)):
            gone = may_be_gone and file != own and self.evidence.size(file.sha256) is None
            if self.sizes.get(file.sha256) != file.size and not gone:
                if fault := file_fault(self.evidence, file):
                    where = f"checkpoint {manifest.name} ({short_id(own.sha256)})"
                    raise ValueError(f"the {what} of {where}, in the file {file.sha256}, {fault}")
                self.sizes[file.sha256] = file.size
        study.checkpoints.add(own.sha256)
        self.seen(study, manifest)

    def _await_release(self, entry: LedgerEntry, subject: str) -> None:
        if entry.format_version > 1:
            self._awaited = entry, subject
        else:
            self.vouching.unsigned(entry)

    def _release(
        self, entry: LedgerEntry, release: Release, released: LedgerEntry, subject: str
    ) -> None:
        about = [(e.study, e.clinic, e.checkpoint, e.signer) for e in (entry, released)]
        _require(about[0] == about[1] and entry.signer == release.signer, _ANOTHER_EVENT)
        _refute(release.fault(subject, None if released.event == "evaluate" else entry.checkpoint))
        self.vouching.check_signer(entry.clinic, release)

    def _stored_manifest(self, digest: str) -> Manifest:
        where = f"the manifest in the file {digest}"
        size = self.evidence.size(digest) if digest else None
        _require(size is not None, f"{where} is missing")
        with self.evidence.open(digest) as stream:
            content = stream.read(min(size or 0, LONGEST_RECORD))
        _require(sha256(content) == digest, f"{where} does not have its digest")
        try:
            return Manifest.model_validate_json(content)
        except ValueError:
            raise ValueError(f"{where} cannot be read") from None


_ANOTHER_EVENT = "its record is of another event"


def _require_not_withdrawn(study: Study, sequence: tuple[str, ...]) -> None:
    clean = not study.withdrawn or study.withdrawn.isdisjoint(contributors(sequence))
    _require(clean, "it comes after the withdrawal of a clinic that shaped it")


def _named_files(manifest: Manifest) -> Sequence[tuple[str, FileRef]]:
    parts = [
        (part, getattr(manifest, part)) for part in ("labels", "titles", "whitening", "inputs")
    ]
    return [*parts, *((f"head '{head.name}'", head.file) for head in manifest.heads)]


def _parsed(kind: type[Parsed], row: ledger.LedgerRow) -> Parsed:
    try:
        return kind.model_validate_json(row.record)
    except ValueError:
        raise ValueError("its record cannot be read, or is from a newer Sponge") from None


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def _refute(fault: str | None) -> None:
    if fault:
        raise ValueError(fault)
