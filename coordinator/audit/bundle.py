"""One zip archive with a ledger and its files. It is verified where it lies, and never unpacked."""

import json
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal

from pydantic import ConfigDict, TypeAdapter

from coordinator.audit.evidence import LONGEST_RECORD, VerificationError
from coordinator.audit.trust import Trust
from coordinator.audit.verification import Verification, verify
from coordinator.planning.history import FinishedJob
from coordinator.registry.ledger import LedgerRow
from protocol.checkpoints.manifest import Manifest
from protocol.errors import RefusedError, RunError
from protocol.files import fsync_path, temporary_folder_beside
from protocol.records import Record
from protocol.rpc.limits import LARGEST_FILE
from protocol.signing.ledger import LedgerEntry
from protocol.signing.release import trained_checkpoint
from protocol.study.sequences import contributors

LARGEST_BUNDLE = 2**38
MOST_MEMBERS = 2_000_000
MOST_EXPANSION = 100
"""Weights do not compress, so an archive that unpacks to more times its size is not a bundle."""

Fetch = Callable[[str], Iterable[bytes]]
"""A file's content in chunks, by its digest."""

_MARKER, _LEDGER = "bundle.json", "ledger.jsonl"
_NAMES = re.compile(r"bundle\.json|ledger\.jsonl|files/([0-9a-f]{64})?")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError)
_ROW = TypeAdapter(LedgerRow, config=ConfigDict(strict=True))


class _Marker(Record):
    format_version: Literal[1] = 1


def write_bundle(rows: Iterable[LedgerRow], fetch: Fetch, out: Path) -> Verification:
    """A withdrawn checkpoint's weights are left out. Nothing is written unless it verifies."""
    if out.is_dir() or (out.exists() and not _is_bundle(out)):
        raise RefusedError(f"{out} exists, and is not an earlier bundle. Name another file.")
    with temporary_folder_beside(out) as work:
        with zipfile.ZipFile(work / "bundle", "w") as packed:
            packed.writestr(_MARKER, _Marker().canonical())
            with packed.open(_LEDGER, "w", force_zip64=True) as stream:
                wanted = _Wanted()
                for row in rows:
                    stream.write(json.dumps(row._asdict(), ensure_ascii=False).encode() + b"\n")
                    wanted.note(row)
            for digest in wanted.digests(fetch):
                with packed.open(f"files/{digest}", "w") as stream:
                    stream.writelines(fetch(digest))
        with opened_bundle(work / "bundle") as evidence:
            if not (found := verify(evidence, Trust())).ok:
                raise RunError(f"No bundle was written. {found.broken}")
        fsync_path(work / "bundle")
        (work / "bundle").replace(out)
    return found


class _Wanted:
    """The files that a ledger's checkpoints name."""

    def __init__(self) -> None:
        self._geneses: list[str] = []
        self._children: list[tuple[str, str, tuple[str, ...], list[str]]] = []
        self._withdrawn: set[tuple[str, str | None]] = set()

    def note(self, row: LedgerRow) -> None:
        try:
            entry = LedgerEntry.model_validate_json(row.entry)
            child = entry.event == "train" and trained_checkpoint(
                FinishedJob.parse(row.record, "").result
            )
            if entry.event == "average":
                child = Manifest.parse(row.record, "")
        except ValueError:
            return  # The check of the whole archive names it.
        if child:
            own = [child.inputs.sha256, child.heads[-1].file.sha256]
            self._children.append(
                (entry.study, entry.checkpoint, contributors(child.sequence), own)
            )
        elif entry.event == "study":
            self._geneses.append(entry.checkpoint)
        elif entry.event == "withdraw":
            self._withdrawn.add((entry.study, entry.clinic))

    def digests(self, fetch: Fetch) -> Iterable[str]:
        digests = list(self._geneses)
        for genesis in self._geneses:
            manifest = Manifest.parse(b"".join(fetch(genesis)), f"The manifest {genesis}")
            digests += [file.sha256 for file in manifest.files]
        for study, checkpoint, clinics, own in self._children:
            withdrawn = any((study, clinic) in self._withdrawn for clinic in clinics)
            digests += [checkpoint, *([] if withdrawn else own)]
        return dict.fromkeys(digests)


class BundleEvidence:
    def __init__(self, packed: zipfile.ZipFile) -> None:
        self._packed = packed

    def rows(self) -> Iterator[LedgerRow]:
        with self._packed.open(_LEDGER) as stream:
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
        member = self._packed.NameToInfo.get(f"files/{digest}")
        return member.file_size if member else None

    @contextmanager
    def open(self, digest: str) -> Iterator[IO[bytes]]:
        with self._packed.open(f"files/{digest}") as stream:
            try:
                yield stream
            except (zipfile.BadZipFile, zlib.error):
                raise VerificationError(f"The bundle's file {digest} is damaged.") from None

    def surplus(self, named: Collection[str]) -> str | None:
        digests = (name[6:] for name in self._packed.NameToInfo if name.startswith("files/"))
        extra = next((digest for digest in digests if digest and digest not in named), None)
        return extra and f"The bundle holds the file {extra}, which no checkpoint names"


class _OversizedError(Exception):
    pass


@contextmanager
def opened_bundle(path: Path) -> Iterator[BundleEvidence]:
    """Refuses, with the cause, an archive that is not whole or not within the limits."""
    try:
        if path.stat().st_size > LARGEST_BUNDLE:
            raise _OversizedError(f"it has over {LARGEST_BUNDLE >> 30} GiB")
        with zipfile.ZipFile(path) as packed:
            _require_plain_names(packed, path)
            _require_within_limits(packed.infolist(), path.stat().st_size)
            with packed.open(_MARKER) as marker:
                _Marker.parse(marker.read(4096), path)
            yield BundleEvidence(packed)
    except _OversizedError as error:
        raise RefusedError(f"The bundle {path} is oversized: {error}.") from None
    except (*_DAMAGE, OSError) as error:
        # A damaged offset makes a seek fail, with no file's name.
        if isinstance(error, OSError) and error.filename:
            raise
        with path.open("rb") as stream:
            begins_well = stream.read(2) == b"PK"
        cause = "is damaged or cut off" if begins_well else "is damaged, or is not a bundle"
        raise RefusedError(f"{path} {cause}. Ask for another copy.") from None


def _require_plain_names(packed: zipfile.ZipFile, path: Path) -> None:
    names = [member.orig_filename for member in packed.infolist()]
    for name in names:
        if re.search(r"^[/\\]|^[A-Za-z]:|(^|[/\\])\.\.([/\\]|$)", name):
            raise RefusedError(
                f"The bundle {path} is refused: the name {name[:100]!r} points outside its folder."
            )
    if not {_MARKER, _LEDGER} <= set(names):
        raise RefusedError(
            f"{path} is damaged, or is not a bundle. Make one with `sponge audit bundle`."
        )
    for member in packed.infolist():
        is_link, is_encrypted = member.external_attr >> 28 == 0o12, member.flag_bits & 1
        plain = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if is_link or is_encrypted or not plain or not _NAMES.fullmatch(member.orig_filename):
            what = "a link that may point outside its folder" if is_link else "no part of a bundle"
            raise RefusedError(
                f"The bundle {path} is damaged: {member.orig_filename[:100]!r} is {what}."
            )
    if len(set(names)) < len(names):
        raise RefusedError(f"The bundle {path} is damaged: it has two files of one name.")


def _require_within_limits(members: list[zipfile.ZipInfo], packed_size: int) -> None:
    if len(members) > MOST_MEMBERS:
        raise _OversizedError(f"it has over {MOST_MEMBERS:,} files")
    if any(one.file_size > LARGEST_FILE for one in members if one.filename != _LEDGER):
        raise _OversizedError(f"it has a file of over {LARGEST_FILE >> 30} GiB")
    if sum(one.file_size for one in members) > min(MOST_EXPANSION * packed_size, LARGEST_BUNDLE):
        raise _OversizedError(f"it unpacks to over {MOST_EXPANSION} times its size")


def _is_bundle(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as packed:
            return _MARKER in packed.NameToInfo
    except _DAMAGE:
        return False
