"""Reads what an audit examines, a ledger and its files, and checks the content of the files."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import IO, Literal, Protocol

import numpy as np
from pydantic import AwareDatetime
from sqlalchemy import func, select

from coordinator.registry.acceptance import raw_header
from coordinator.registry.database import LEDGER, DamagedError
from coordinator.registry.ledger import LedgerRow, count_records
from coordinator.run_folder import RunFolder
from protocol.checkpoints.manifest import FileRef, Manifest
from protocol.errors import RunError
from protocol.records import Record

_BYTES_AT_ONCE = 2**20
_ROUNDING = 1e-5
"""The error allowed in a float32 mean, as a share of the mean magnitude of the parents' values."""


class VerificationError(Exception):
    """A check of an audit failed. The message says which, and why."""


class Snapshot(Record):
    """The content of `bundle.json`: how long the ledger was, and when. Format 1 says neither."""

    format_version: Literal[1, 2] = 2
    entries: int | None = None
    time: AwareDatetime | None = None
    """When the bundle was begun, by the coordinator's clock."""


class Evidence(Protocol):
    """A ledger and the files that it names, in a run folder or in a bundle."""

    snapshot: Snapshot | None
    """What a bundle says of itself. None for a run folder, whose ledger is the current one."""

    def rows(self) -> Iterator[LedgerRow]:
        """Yield the ledger's rows as they are stored."""

    def size(self, digest: str) -> int | None:
        """Return a file's size in bytes, or None if the file is not there."""

    def open(self, digest: str) -> AbstractContextManager[IO[bytes]]:
        """Open a file for reading."""

    def check_no_surplus(self, named: Collection[str]) -> None:
        """Raise `VerificationError` for anything beside the ledger and the files `named` in it."""


class RunEvidence:
    """The ledger and files of a run folder, read without the registry's own checks."""

    snapshot: Snapshot | None = None

    def __init__(self, run: RunFolder) -> None:
        run.require_run()
        self._run = run

    def rows(self) -> Iterator[LedgerRow]:
        """Yield the ledger's rows. A database that cannot be read fails the audit."""
        try:
            yield from self._run.registry.rows()
        except DamagedError as error:
            raise VerificationError(str(error)) from None
        except RunError as error:
            raise VerificationError(f"The ledger cannot be read. {error}") from None

    def size(self, digest: str) -> int | None:
        """Return a stored file's size in bytes, or None if the file is not there."""
        path = self._run.registry.files.path(digest)
        return path.stat().st_size if path.is_file() else None

    def open(self, digest: str) -> IO[bytes]:
        """Open a stored file for reading."""
        return self._run.registry.files.path(digest).open("rb", buffering=0)

    def check_no_surplus(self, named: Collection[str]) -> None:
        """Refuse records that have no entry. Spare files pass, since a kill can leave them."""
        with self._run.registry.database.transaction() as connection:
            entries = connection.scalar(select(func.count()).select_from(LEDGER)) or 0
            if surplus := count_records(connection) - entries:
                raise VerificationError(
                    f"The registry has {surplus} more records than the ledger has entries."
                )


def file_fault(evidence: Evidence, file: FileRef) -> str | None:
    """Return how a file differs from its size and digest in a manifest, or None if it does not."""
    if (size := evidence.size(file.sha256)) is None:
        return "is missing"
    if size != file.size:
        return f"has {size} bytes, and should have {file.size}"
    with evidence.open(file.sha256) as stream:
        digest = hashlib.file_digest(stream, "sha256")  # type: ignore[call-overload]
    return None if digest.hexdigest() == file.sha256 else "does not have its digest"


def is_mean(evidence: Evidence, parents: Sequence[Manifest], average: Manifest) -> bool:
    """Return whether an average is its parents' mean, weighted by their numbers of notes."""
    notes = np.array([parent.train_notes or 1 for parent in parents], dtype=np.float64)
    inputs = [manifest.inputs for manifest in (*parents, average)]
    heads = [manifest.heads[-1].file for manifest in (*parents, average)]
    return all(_last_is_mean(evidence, files, notes / notes.sum()) for files in (inputs, heads))


def _last_is_mean(evidence: Evidence, files: Sequence[FileRef], shares: np.ndarray) -> bool:
    """Return whether the last tensor file is the mean of the others.

    `safetensors` needs a file on disk or whole in memory, and a bundle's files are neither. Files
    with equal headers have their values in the same places, so they are compared as streams.
    """
    with ExitStack() as stack:
        streams = [stack.enter_context(evidence.open(file.sha256)) for file in files]
        if len({file.size for file in files}) > 1 or len(set(map(raw_header, streams))) > 1:
            return False
        while any(chunks := [stream.read(_BYTES_AT_ONCE) for stream in streams]):
            *parents, average = (np.frombuffer(chunk, "<f4") for chunk in chunks)
            allowed = _ROUNDING * (shares @ np.abs(parents)) + 1e-30
            if not (np.abs(shares @ parents - average) <= allowed).all():
                return False
    return True
