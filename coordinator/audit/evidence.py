"""What is verified: a ledger and the files that it names, wherever they are kept."""

import hashlib
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager
from typing import IO, Protocol

from coordinator.registry import ledger
from coordinator.registry.database import DamagedError
from coordinator.run_folder import RunFolder
from protocol.checkpoints.manifest import FileRef
from protocol.errors import RunError

LONGEST_RECORD = 16 * 2**20


class VerificationError(Exception):
    """A link does not hold. The message says which, and why."""


class Evidence(Protocol):
    def rows(self) -> Iterator[ledger.LedgerRow]: ...

    def size(self, digest: str) -> int | None:
        """None if the file is not there."""

    def open(self, digest: str) -> AbstractContextManager[IO[bytes]]: ...

    def surplus(self, named: Collection[str]) -> str | None:
        """Something that is here, and that the ledger does not vouch for."""


def file_fault(evidence: Evidence, file: FileRef) -> str | None:
    if (size := evidence.size(file.sha256)) is None:
        return "is missing"
    if size != file.size:
        return f"has {size} bytes, and should have {file.size}"
    with evidence.open(file.sha256) as stream:
        content = hashlib.sha256()
        while chunk := stream.read(2**18):
            content.update(chunk)
    return None if content.hexdigest() == file.sha256 else "does not have its digest"


class RunEvidence:
    """It reads the tables as they are, and never through the registry's own checks."""

    def __init__(self, run: RunFolder) -> None:
        run.require_run()
        self._run = run

    def rows(self) -> Iterator[ledger.LedgerRow]:
        try:
            yield from self._run.registry.rows()
        except DamagedError as error:
            raise VerificationError(str(error)) from None
        except RunError as error:
            raise VerificationError(f"The ledger cannot be read. {error}") from None

    def size(self, digest: str) -> int | None:
        path = self._run.registry.files.path(digest)
        return path.stat().st_size if path.is_file() else None

    def open(self, digest: str) -> IO[bytes]:
        return self._run.registry.files.path(digest).open("rb", buffering=0)

    def surplus(self, named: Collection[str]) -> str | None:
        # A file is stored before its entry, so a kill may leave one that nothing names.
        with self._run.registry.database.transaction() as connection:
            extra = ledger.count_records(connection) - ledger.count_entries(connection)
        return (
            f"The registry has {extra} more records than the ledger has entries" if extra else None
        )
