"""The node's private folder."""

import traceback
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from clinic_node.training_records import TrainingRecords
from protocol.checkpoints.store import FileStore
from protocol.errors import RefusedError
from protocol.files import remove_partial_files, write_atomically
from protocol.jobs.results import Result
from protocol.records import Digest, Record
from protocol.signing.ledger import RECEIPTS_FILE, ReceiptLog
from protocol.signing.signatures import Signer


class _Pin(Record):
    format_version: Literal[1] = 1
    notes: Digest


class NodeState:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files = FileStore(folder / "files")
        self.encodings = folder / "encodings"
        self.log = folder / "node.log"
        self.receipts = ReceiptLog(folder / RECEIPTS_FILE)
        self.trainings = TrainingRecords(folder / "trainings")
        self.audits = folder / "audits"
        self._results = folder / "results"
        self._pins = folder / "studies"

    def prepare(self) -> None:
        """Make the folder, closed to all but its owner, and tidy up after a kill."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.chmod(0o700)
        remove_partial_files(
            self.folder, self.files.folder, self.encodings, self._results, self._pins
        )
        remove_partial_files(self.trainings.folder, self.audits)

    def signer(self) -> Signer:
        return Signer.of_folder(self.folder)

    def require_same_notes(self, study: str, fingerprint: str, data: Path) -> None:
        """Once a job is finished the notes must stay, or one study would mix two data sets."""
        pin = self._pins / f"{study}.json"
        if pin.exists() and _Pin.parse(pin.read_bytes(), pin).notes != fingerprint:
            raise RefusedError(
                f"{data}: the notes have changed since this study used them, or their `privacy` "
                "settings have. Put them back as they were, or start a new study."
            )

    def keep(self, study: str, result: Result, fingerprint: str) -> None:
        """Keep a result, so that work which never reached the coordinator is not done twice."""
        write_atomically(self._pins / f"{study}.json", _Pin(notes=fingerprint).canonical())
        write_atomically(self._results / f"{result.job}.json", result.canonical())

    def kept(self, job: str) -> Result | None:
        try:
            return Result.parse((self._results / f"{job}.json").read_bytes(), job)
        except (FileNotFoundError, RefusedError):
            return None

    def log_crash(self, error: BaseException) -> None:
        """Log where a crash happened. Its message is left out, since it might quote a note."""
        frames = "".join(traceback.format_tb(error.__traceback__))
        with self.log.open("a", encoding="utf-8") as log:
            log.write(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} {type(error).__name__}\n{frames}")

    def share_encodings(self, other: "NodeState") -> None:
        """Link to those that `other` has made, where the disk allows it."""
        self.encodings.mkdir(exist_ok=True)
        for path in other.encodings.glob("*.safetensors"):
            with suppress(OSError):
                (self.encodings / path.name).hardlink_to(path)

    def encoded_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.encodings.glob("*.safetensors"))
