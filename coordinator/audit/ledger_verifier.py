"""Verifies every checkpoint of a ledger, from the first entry on, and stops at the first fault.

A ledger *row* holds an *entry* (which event, by whom), its hash and signature, and the event's
*record* (its details as JSON). The entry has the record's digest. A checkpoint is verified when:
1. Its entry names the hash of the entry before, and is signed by the certificate authority.
2. Its job has the study's settings and seed, and was done once, on a parent that is verified.
3. Its manifest is its parent's, but for new input subnetworks, its clinic's head and its origin.
4. Each of its files has the size and digest in the manifest. An average is its parents' mean.
5. The next entry is its *release*: the signature of its maker, by the key enrolled just then.

Withdrawn weights may be missing, and entries from before Sponge signed give a warning.
Nothing here proves honest training, or that the schedule and the judges' scores were obeyed.

`signatures.py` checks the keys and `evidence.py` the files. `withdrawals.py` follows a withdrawal
to later studies, and `earlier.py` to other ledgers. `verify.py` is the entry point, and can also
check an exported model with no ledger. Apart from audits, the coordinator checks each result on
arrival (`registry/acceptance.py`), and a node each parent (`protocol/signing/chain.py`).
"""

from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter

from coordinator.audit.evidence import Evidence, VerificationError, file_fault, is_mean
from coordinator.audit.signatures import SignatureVerifier, TrustAnchors
from coordinator.audit.withdrawals import Withdrawals
from coordinator.planning.events import FinishedJob
from coordinator.registry import ledger
from coordinator.registry.acceptance import genesis_fault
from coordinator.registry.ledger import Adoption, AuthorityRecord, LedgerRow, Membership
from protocol.checkpoints.manifest import FileRef, Inheritance, Manifest, average_fault, child_fault
from protocol.config.validation import Model
from protocol.jobs.results import trained_checkpoint
from protocol.records import sha256, short_id
from protocol.signing.ledger import LedgerEntry
from protocol.signing.signatures import Release
from protocol.study.job import job_seed
from protocol.study.sequences import ClinicSequence, contributors
from protocol.study.study import Amendment, Study, Submission

_MISMATCH = "its record is of another event"
_AFTER_WITHDRAWAL = "it comes after the withdrawal of a clinic that shaped it"


@dataclass
class VerifiedStudy:
    """What is verified of a study so far. To save memory, manifests are read again when needed."""

    id: str
    definition: Study
    inherits: Inheritance | None
    checkpoints: set[str] = field(default_factory=set)
    jobs: set[tuple[str, str, str]] = field(default_factory=set)
    withdrawn: set[str] = field(default_factory=set)
    held: set[ClinicSequence] = field(default_factory=set)
    marks: list[Amendment] = field(default_factory=list)
    stop_recorded: bool = False

    def may_use(self, sequence: ClinicSequence) -> bool:
        """Return whether no entry so far has withdrawn the study, or a clinic of `sequence`."""
        return not self.stop_recorded and self.withdrawn.isdisjoint(contributors(sequence))


class LedgerVerifier:
    """Checks a ledger entry by entry, and finds the checkpoints that are the same as `model`."""

    def __init__(
        self, evidence: Evidence, trust: TrustAnchors, model: Manifest | None = None
    ) -> None:
        self.evidence = evidence
        self.signatures = SignatureVerifier(trust)
        self.model = model
        self.matches: list[tuple[VerifiedStudy, Manifest]] = []
        self.studies: dict[str, VerifiedStudy] = {}
        self.file_sizes: dict[str, int] = {}  # Of each verified file, by digest.
        self.entries = 0
        self._unreleased: tuple[LedgerEntry, str] | None = None
        """The entry whose release must come next, and the digest that the release must approve."""
        self._manifest = lru_cache(maxsize=64)(self._read_manifest)
        self.withdrawals = Withdrawals(self._manifest)

    def run(self) -> None:
        """Verify the whole ledger, and raise `VerificationError` at the first fault."""
        self.signatures.check_receipts()
        for row in self.evidence.rows():  # Looks ahead, since withdrawn weights may be deleted.
            self.withdrawals.add(row)
        previous = None
        for row in self.evidence.rows():
            where = f"Entry {self.entries + 1}"
            try:
                entry = ledger.linked_entry(row, previous)
                where += f" ({' '.join(filter(None, (entry.event, entry.clinic)))})"
                self._check_entry(entry, row)
            except ValueError as fault:
                raise VerificationError(f"{where} of the ledger is broken: {fault}.") from None
            self.entries += 1
            previous = row
        self.signatures.check_end(self.entries, self.evidence.snapshot)
        if self._unreleased:
            raise VerificationError(
                f"The ledger was cut short: entry {self.entries} lacks its release."
            )
        self.evidence.check_no_surplus(self.file_sizes)

    def _check_entry(self, entry: LedgerEntry, row: LedgerRow) -> None:
        """Check an entry's record and signature, and then the rules for its kind of event."""
        _require(sha256(row.record.encode()) == entry.record, "its record is missing or changed")
        if entry.event == "authority":
            self.signatures.set_authority(_parse(AuthorityRecord, row).certificate)
        self.signatures.check_entry(entry, row)
        unreleased, self._unreleased = self._unreleased, None
        _require(
            (entry.event == "release") == bool(unreleased), "each result must have one release"
        )
        if unreleased:
            self._check_release(entry, _parse(Release, row), *unreleased)
        elif entry.event in ("enrol", "revoke"):
            _require(_parse(Membership, row).name == entry.clinic, "it names another member")
            self.signatures.note_membership(entry)
        elif entry.event == "study":
            self._check_study(entry, _parse(Submission, row))
        elif entry.event != "authority":
            _require(entry.study in self.studies, "its study is not in the ledger")
            if entry.event in ("train", "evaluate"):
                self._check_job(entry, _parse(FinishedJob, row))
            elif entry.event == "average":
                self._check_average(entry, _parse(Manifest, row))
            else:
                self._check_adoption_or_amendment(entry, row)

    def _check_study(self, entry: LedgerEntry, submission: Submission) -> None:
        _require(entry.study == entry.record and entry.clinic is None, _MISMATCH)
        _require(entry.study not in self.studies, "its study is in the ledger twice")
        genesis = self._manifest(entry.checkpoint)
        _raise_if(genesis_fault(submission, genesis))
        self.studies[entry.study] = VerifiedStudy(entry.study, submission.study, genesis.inherits)
        self._check_files(entry, genesis)
        self._expect_release(entry, entry.study)

    def _check_job(self, entry: LedgerEntry, finished: FinishedJob) -> None:
        study, job, result = self.studies[entry.study], finished.job, finished.result
        child = trained_checkpoint(result)
        _require((entry.study, entry.clinic) == (job.study, job.clinic), _MISMATCH)
        _require(entry.event == job.kind == result.outcome.kind, _MISMATCH)
        _require(entry.checkpoint == (child.id if child else job.parent), _MISMATCH)
        _require(result.job == job.id, _MISMATCH)
        _require(job.parent in study.checkpoints, "its parent is not in the study")
        _require((job.kind, job.parent, job.clinic) not in study.jobs, "its job was done before")
        study.jobs.add((job.kind, job.parent, job.clinic))
        parent, definition = self._manifest(job.parent), study.definition
        unplanned = "its job does not follow from the study"
        _require(job.clinic in definition.clinics, unplanned)
        _require(job.settings == definition.model, unplanned)
        _require(job.seed == job_seed(definition.seed, parent.weights, job.clinic), unplanned)
        _require(definition.analyses or not job.analyse, unplanned)
        _require(study.may_use((*parent.sequence, job.clinic)), _AFTER_WITHDRAWAL)
        if child:
            _raise_if(child_fault(job, parent, child))
            self._check_files(entry, child)
        self._expect_release(entry, result.digest)

    def _check_average(self, entry: LedgerEntry, child: Manifest) -> None:
        study = self.studies[entry.study]
        _require((entry.checkpoint, entry.clinic) == (entry.record, None), _MISMATCH)
        _require(study.definition.schedule.averages, "its study averages nothing")
        _require(entry.checkpoint not in study.checkpoints, "it was made before")
        _require(study.checkpoints.issuperset(child.parents), "its parents are not in the study")
        parents = [self._manifest(parent) for parent in child.parents]
        _raise_if(average_fault(parents, child))
        _require(study.may_use(child.sequence), _AFTER_WITHDRAWAL)
        self._check_files(entry, child)
        # The mean cannot be checked once a withdrawal has deleted some of the weights.
        if all(file.sha256 in self.file_sizes for m in (*parents, child) for file in m.files):
            _require(is_mean(self.evidence, parents, child), "it is not the mean of its parents")
        self._expect_release(entry, entry.checkpoint)

    def _check_adoption_or_amendment(self, entry: LedgerEntry, row: LedgerRow) -> None:
        study = self.studies[entry.study]
        _require(entry.checkpoint in study.checkpoints, "its checkpoint is not in the study")
        if entry.event == "adopt":  # The authority vouches for a checkpoint that no one signed.
            _require(_parse(Adoption, row).checkpoint == entry.checkpoint, "it adopts another")
            return
        amendment = _parse(Amendment, row)
        _require(amendment.action == entry.event and amendment.clinic == entry.clinic, _MISMATCH)
        if amendment.is_stop:
            _require(study.inherits, "it withdraws a genesis that no clinic has shaped")
            study.stop_recorded = True
        elif amendment.action == "withdraw":
            study.withdrawn.add(str(amendment.clinic))
        elif amendment.action == "mark":
            study.marks.append(amendment)
        elif amendment.action == "hold" and amendment.sequence:
            study.held.add(amendment.sequence)
        elif amendment.action in ("pass", "admit"):
            study.held.discard(amendment.sequence)

    def _check_files(self, entry: LedgerEntry, manifest: Manifest) -> None:
        """Check each file of a checkpoint that is not checked yet, and add it to its study."""
        manifest_file = FileRef.of(manifest.canonical())
        _require(manifest_file.sha256 == entry.checkpoint, "its manifest is not in canonical form")
        withdrawn = self.withdrawals.cause(entry.study, manifest.sequence)
        heads = [f"head '{head.name}'" for head in manifest.heads]
        parts = ("manifest", "labels", "titles", "whitening", "inputs", *heads)
        for part, file in zip(parts, (manifest_file, *manifest.files), strict=True):
            may_be_gone = withdrawn and file != manifest_file
            deleted = may_be_gone and self.evidence.size(file.sha256) is None
            if self.file_sizes.get(file.sha256) != file.size and not deleted:
                if fault := file_fault(self.evidence, file):
                    where = f"checkpoint {manifest.name} ({short_id(entry.checkpoint)})"
                    raise ValueError(f"the {part} of {where}, in the file {file.sha256}, {fault}")
                self.file_sizes[file.sha256] = file.size
        self.studies[entry.study].checkpoints.add(entry.checkpoint)
        if self.model and manifest.same_model_as(self.model):
            self.matches.append((self.studies[entry.study], manifest))

    def _expect_release(self, entry: LedgerEntry, subject: str) -> None:
        if entry.format_version > 1:  # Entries of version 1 are not signed.
            self._unreleased = entry, subject
        else:
            self.signatures.note_unsigned()

    def _check_release(
        self, entry: LedgerEntry, release: Release, released: LedgerEntry, subject: str
    ) -> None:
        about = attrgetter("study", "clinic", "checkpoint", "signer")
        _require(about(entry) == about(released) and entry.signer == release.signer, _MISMATCH)
        checkpoint = None if released.event == "evaluate" else entry.checkpoint
        _raise_if(release.fault(subject, checkpoint))
        self.signatures.check_signer(entry.clinic, release)

    def _read_manifest(self, digest: str) -> Manifest:
        where = f"the manifest in the file {digest}"
        size = self.evidence.size(digest) if digest else None
        _require(size is not None, f"{where} is missing")
        with self.evidence.open(digest) as stream:
            content = stream.read(min(size or 0, ledger.LONGEST_RECORD))
        _require(sha256(content) == digest, f"{where} does not have its digest")
        try:
            return Manifest.model_validate_json(content)
        except ValueError:
            raise ValueError(f"{where} cannot be read") from None


def _parse(record_type: type[Model], row: LedgerRow) -> Model:
    try:
        return record_type.model_validate_json(row.record)
    except ValueError:
        raise ValueError("its record cannot be read, or is from a newer Sponge") from None


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _raise_if(fault: str | None) -> None:
    if fault:
        raise ValueError(fault)
