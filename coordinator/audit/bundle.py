"""Writes and reads a bundle: a zip of a ledger and its files, verified without unpacking it."""

import json
import re
import stat
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from pydantic import ConfigDict, TypeAdapter

from coordinator.audit.evidence import VerificationError
from coordinator.audit.signatures import TrustAnchors
from coordinator.audit.verify import Verification, verify
from coordinator.planning.history import FinishedJob
from coordinator.registry.ledger import LONGEST_RECORD, LedgerRow
from coordinator.run_folder import FormatMarker
from protocol.checkpoints.manifest import Manifest
from protocol.errors import RefusedError, RunError
from protocol.files import fsync_path, temporary_folder_beside
from protocol.jobs.results import trained_checkpoint
from protocol.rpc.limits import LARGEST_FILE
from protocol.signing.ledger import LedgerEntry
from protocol.study.sequences import contributors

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


def write_bundle(rows: Iterable[LedgerRow], fetch: Fetch, out: Path) -> Verification:
    """Write a bundle without withdrawn checkpoints' weights. Write nothing unless it verifies."""
    if out.is_dir() or (out.exists() and not _is_bundle(out)):
        raise RefusedError(f"{out} exists, and is not an earlier bundle. Name another file.")
    with temporary_folder_beside(out) as work:
        with zipfile.ZipFile(work / "bundle", "w") as archive:
            archive.writestr(_MARKER, FormatMarker().canonical())
            with archive.open(_LEDGER, "w", force_zip64=True) as stream:
                digests = _write_ledger(rows, stream, fetch)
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


def _write_ledger(rows: Iterable[LedgerRow], stream: IO[bytes], fetch: Fetch) -> Iterable[str]:
    """Write the rows, and return the digests of the files that the bundle must hold, each once."""
    geneses, children, withdrawn = [], [], set()
    for row in rows:
        stream.write(json.dumps(row._asdict(), ensure_ascii=False).encode() + b"\n")
        try:
            entry = LedgerEntry.model_validate_json(row.entry)
            child = Manifest.parse(row.record, "") if entry.event == "average" else None
            if entry.event == "train":
                child = trained_checkpoint(FinishedJob.parse(row.record, "").result)
        except ValueError:
            continue  # Verifying the finished archive will report this row.
        if child:
            new_files = [child.inputs.sha256, child.heads[-1].file.sha256]
            children.append((entry, contributors(child.sequence), new_files))
        elif entry.event == "study":
            geneses.append(entry.checkpoint)
        elif entry.event == "withdraw":
            withdrawn.add((entry.study, entry.clinic))

    digests = list(geneses)
    for genesis in geneses:
        manifest = Manifest.parse(b"".join(fetch(genesis)), f"The manifest {genesis}")
        digests += [file.sha256 for file in manifest.files]
    for entry, clinics, new_files in children:
        digests.append(entry.checkpoint)  # A withdrawn checkpoint keeps only its manifest.
        if not any((entry.study, clinic) in withdrawn for clinic in clinics):
            digests += new_files
    return dict.fromkeys(digests)


class BundleEvidence:
    """The ledger and files in an open bundle."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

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
                FormatMarker.parse(marker.read(4096), path)
            yield BundleEvidence(archive)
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
            return _MARKER in archive.NameToInfo
    except _DAMAGE:
        return False
