"""Writes and reads a bundle: a zip of a ledger and its files, verified without unpacking it."""

import json
import re
import stat
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import IO, NamedTuple

from pydantic import ConfigDict, TypeAdapter

from coordinator.audit.evidence import Snapshot, VerificationError
from coordinator.audit.signatures import TrustAnchors
from coordinator.audit.verify import Verification, verify
from coordinator.audit.withdrawals import Withdrawals
from coordinator.planning.events import FinishedJob
from coordinator.registry.ledger import LONGEST_RECORD, LedgerRow
from protocol.checkpoints.manifest import FileRef, Manifest
from protocol.errors import RefusedError, RunError
from protocol.files import fsync_path, temporary_folder_beside
from protocol.jobs.results import trained_checkpoint
from protocol.rpc.limits import LARGEST_FILE
from protocol.signing.ledger import LedgerEntry
from protocol.study.sequences import ClinicSequence

LARGEST_BUNDLE = 2**38
MOST_MEMBERS = 2_000_000
MOST_EXPANSION = 100
"""Weights do not compress, so an archive that unpacks to more times its size is not a bundle."""

Fetch = Callable[[str], Iterable[bytes]]
"""Returns a file's content in chunks, given its digest."""

_MARKER, _LEDGER = "bundle.json", "ledger.jsonl"
_NAMES = re.compile(r"bundle\.json|ledger\.jsonl|files/([0-9a-f]{64})?")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError)
_ROW = TypeAdapter(LedgerRow, config=ConfigDict(strict=True))


class _CheckpointFiles(NamedTuple):
    """A checkpoint's entry and sequence, and those of its files that its parent lacks."""

    entry: LedgerEntry
    sequence: ClinicSequence
    files: tuple[FileRef, ...]


def write_bundle(rows: Iterable[LedgerRow], fetch: Fetch, out: Path, now: datetime) -> Verification:
    """Write a bundle without withdrawn checkpoints' weights. Write nothing unless it verifies.

    `now` is the coordinator's time, from before the first of `rows` is read.
    """
    if (out.exists() or out.is_symlink()) and not (out.is_file() and _is_bundle(out)):
        raise RefusedError(f"{out} exists, and is not an earlier bundle. Name another file.")
    with temporary_folder_beside(out) as work:
        with zipfile.ZipFile(work / "bundle", "w") as archive:
            with archive.open(_LEDGER, "w", force_zip64=True) as stream:
                entries, digests = _write_ledger(rows, stream, fetch)
            archive.writestr(_MARKER, Snapshot(entries=entries, time=now).canonical())
            for digest in digests:
                with archive.open(f"files/{digest}", "w") as stream:
                    stream.writelines(fetch(digest))
        with open_bundle(work / "bundle") as evidence:
            verification = verify(evidence, TrustAnchors())
        if not verification.ok:
            raise RunError(f"No bundle was written. {verification.broken}")
        fsync_path(work / "bundle")
        (work / "bundle").replace(out)
    return verification


def _write_ledger(
    rows: Iterable[LedgerRow], stream: IO[bytes], fetch: Fetch
) -> tuple[int, Iterable[str]]:
    """Write the rows. Return their number, and the digest of each file that the bundle needs."""

    def read_manifest(digest: str) -> Manifest:
        return Manifest.parse(b"".join(fetch(digest)), f"The manifest {digest}")

    count, made, withdrawals = 0, list[_CheckpointFiles](), Withdrawals(read_manifest)
    for row in rows:
        stream.write(json.dumps(row._asdict(), ensure_ascii=False).encode() + b"\n")
        count += 1
        if not (entry := withdrawals.add(row)):
            continue
        if entry.event == "study":
            made.append(_CheckpointFiles(entry, (), read_manifest(entry.checkpoint).files))
        elif child := _child_in(entry, row):
            changed = (child.inputs, child.heads[-1].file)
            made.append(_CheckpointFiles(entry, child.sequence, changed))

    digests = []
    for entry, sequence, new_files in made:
        digests.append(entry.checkpoint)  # A withdrawn checkpoint keeps only its manifest.
        if not withdrawals.cause(entry.study, sequence):
            digests += [file.sha256 for file in new_files]
    return count, dict.fromkeys(digests)


def _child_in(entry: LedgerEntry, row: LedgerRow) -> Manifest | None:
    with suppress(ValueError):  # Verifying the finished archive will report a broken row.
        if entry.event == "train":
            return trained_checkpoint(FinishedJob.parse(row.record, "").result)
        if entry.event == "average":
            return Manifest.parse(row.record, "")
    return None


class BundleEvidence:
    """The ledger and files in an open bundle."""

    def __init__(self, archive: zipfile.ZipFile, snapshot: Snapshot) -> None:
        self._archive = archive
        self.snapshot: Snapshot | None = snapshot

    def rows(self) -> Iterator[LedgerRow]:
        """Yield the ledger's rows, which are one line of JSON each."""
        with self._archive.open(_LEDGER) as stream:
            for number, line in enumerate(iter(lambda: stream.readline(LONGEST_RECORD), b""), 1):
                if len(line) == LONGEST_RECORD:
                    raise _OversizedError(f"line {number} of its ledger is too long")
                try:
                    yield _ROW.validate_json(line)
                except ValueError:
                    raise VerificationError(
                        f"Entry {number} of the ledger cannot be read."
                    ) from None

    def size(self, digest: str) -> int | None:
        """Return a file's unpacked size in bytes, or None if the bundle lacks the file."""
        member = self._archive.NameToInfo.get(f"files/{digest}")
        return member.file_size if member else None

    @contextmanager
    def open(self, digest: str) -> Iterator[IO[bytes]]:
        """Open a file of the bundle as a stream."""
        with self._archive.open(f"files/{digest}") as stream:
            try:
                yield stream
            except (zipfile.BadZipFile, zlib.error):
                raise VerificationError(f"The bundle's file {digest} is damaged.") from None

    def check_no_surplus(self, named: Collection[str]) -> None:
        """Refuse a file that no checkpoint names, since anything could be smuggled in one."""
        for name in self._archive.NameToInfo:
            digest = name.partition("files/")[2]
            if digest and digest not in named:
                raise VerificationError(
                    f"The bundle holds the file {digest}, which no checkpoint names."
                )


class _OversizedError(Exception):
    """An archive is over one of the limits on a bundle's size."""


@contextmanager
def open_bundle(path: Path) -> Iterator[BundleEvidence]:
    """Open a bundle. Refuse, with the cause, an archive that is damaged or over the limits."""
    try:
        if path.stat().st_size > LARGEST_BUNDLE:
            raise _OversizedError(f"it has over {LARGEST_BUNDLE >> 30} GiB")
        with zipfile.ZipFile(path) as archive:
            _require_plain_names(archive, path)
            _require_within_limits(archive.infolist(), path.stat().st_size)
            with archive.open(_MARKER) as marker:
                snapshot = Snapshot.parse(marker.read(4096), path)
            yield BundleEvidence(archive, snapshot)
    except _OversizedError as error:
        raise RefusedError(f"The bundle {path} is oversized: {error}.") from None
    except (*_DAMAGE, OSError) as error:
        # A damaged offset makes a seek fail, with no file's name.
        if isinstance(error, OSError) and error.filename:
            raise
        with path.open("rb") as stream:
            is_zip = stream.read(2) == b"PK"
        cause = "is damaged or cut off" if is_zip else "is damaged, or is not a bundle"
        raise RefusedError(f"{path} {cause}. Ask for another copy.") from None


def _require_plain_names(archive: zipfile.ZipFile, path: Path) -> None:
    """Refuse an archive that holds anything but a bundle's files, each under its own name."""
    names = [member.orig_filename for member in archive.infolist()]
    for name in names:
        if re.search(r"^[/\\]|^[A-Za-z]:|(^|[/\\])\.\.([/\\]|$)", name):
            raise RefusedError(
                f"The bundle {path} is refused: the name {name[:100]!r} points outside its folder."
            )
    if not {_MARKER, _LEDGER} <= set(names):
        raise RefusedError(
            f"{path} is damaged, or is not a bundle. Make one with `sponge audit bundle`."
        )
    for member in archive.infolist():
        is_link = stat.S_ISLNK(member.external_attr >> 16)
        is_encrypted = member.flag_bits & 1
        plain = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if is_link or is_encrypted or not plain or not _NAMES.fullmatch(member.orig_filename):
            what = "a link that may point outside its folder" if is_link else "no part of a bundle"
            raise RefusedError(
                f"The bundle {path} is damaged: {member.orig_filename[:100]!r} is {what}."
            )
    if len(set(names)) < len(names):
        raise RefusedError(f"The bundle {path} is damaged: it has two files of one name.")


def _require_within_limits(members: list[zipfile.ZipInfo], archive_size: int) -> None:
    if len(members) > MOST_MEMBERS:
        raise _OversizedError(f"it has over {MOST_MEMBERS:,} files")
    if any(info.file_size > LARGEST_FILE for info in members if info.filename != _LEDGER):
        raise _OversizedError(f"it has a file of over {LARGEST_FILE >> 30} GiB")
    if sum(info.file_size for info in members) > min(MOST_EXPANSION * archive_size, LARGEST_BUNDLE):
        raise _OversizedError(f"it unpacks to over {MOST_EXPANSION} times its size")


def _is_bundle(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except _DAMAGE:
        return False
    return {_MARKER, _LEDGER} <= set(names) and all(map(_NAMES.fullmatch, names))
