"""The `sponge node` commands, with which a hospital sets up, runs and oversees its node."""

import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from clinic_node.notes import ClinicNotes
from clinic_node.overlap import overlap_warnings
from clinic_node.pilot.agent import Agent
from clinic_node.pilot.checks import NodeChecks, log_kept_readings
from clinic_node.pilot.folder import NodeFolder
from clinic_node.pilot.ledger_view import TOO_OLD_TO_LIST, LedgerView
from clinic_node.pilot.note_uses import Lookup, NoteUse, NoteUses
from clinic_node.pilot.review import Review, WaitingResults
from clinic_node.privacy.leakage import Leakage, audit_leakage
from clinic_node.settings import HospitalSettings
from protocol.checkpoints.manifest import Manifest
from protocol.config.validation import validate_settings
from protocol.config.yaml_file import write_settings
from protocol.errors import RefusedError, RunError
from protocol.files import StrPath, folder_lock
from protocol.rpc.credentials import proxy_for
from protocol.rpc.diagnostics import CheckResult
from protocol.rpc.enrolment import enrol, read_token
from protocol.rpc.listing import ListedCheckpoint, list_checkpoints
from protocol.signing.certificates import fingerprint
from protocol.study.clinic import DataSettings
from sponge_core.codes.labels import LabelSpace
from sponge_core.data.read_options import PATH_OPTIONS, ReadOptions
from sponge_core.errors import InputError
from sponge_core.progress import Progress, silent

_log = logging.getLogger("sponge")


@dataclass(frozen=True)
class Enrolment:
    """The identity that a node gets by enrolling with a coordinator."""

    clinic: str
    coordinator: str
    fingerprint: str
    """The coordinator's fingerprint, which the operator can confirm by another channel."""
    signing_key: str
    """The fingerprint of the node's key, which an auditor should get from the hospital itself."""


class HospitalNode:
    """A hospital's node in a pilot, opened from its folder."""

    def __init__(self, folder: StrPath) -> None:
        self._folder = NodeFolder(Path(folder))

    @cached_property
    def _waiting_results(self) -> WaitingResults:
        return WaitingResults(self._folder)

    @classmethod
    def init(
        cls,
        folder: StrPath,
        *,
        data: StrPath,
        studies: Sequence[str],
        **settings: object,
    ) -> Self:
        """Write `node.yaml`, with any other `settings`. A file that differs is never replaced."""
        node = NodeFolder(Path(folder))
        if not Path(data).exists():
            raise RefusedError(f"{data}: there is no such file. Check the path.")
        options = ReadOptions.of(
            **{key: settings[key] for key in settings.keys() & DataSettings.model_fields}
        )
        # Paths are given relative to the working directory, but read relative to the node's folder.
        paths = {key: getattr(options, key) for key in PATH_OPTIONS} | {"data": Path(data)}
        settings |= {key: str(path.absolute()) for key, path in paths.items() if path}
        settings["diagnoses"] = [str(path.absolute()) for path in options.diagnoses] or None
        if (backbone := settings.get("backbone")) and Path(str(backbone)).is_dir():
            settings["backbone"] = str(Path(str(backbone)).absolute())
        chosen = validate_settings(HospitalSettings, {"studies": studies, **settings})
        proxy_for("", chosen.proxy or "")  # Refuses a malformed proxy.
        if not node.settings_file.exists():
            node.state.prepare()
            write_settings(node.settings_file, chosen)
        elif node.settings != chosen:
            raise RefusedError(f"{node.settings_file} exists. To change a setting, edit it.")
        return cls(folder)

    def enroll(self, token: str) -> Enrolment:
        """Make the node's key, and get its certificate. `token` may be the name of a file."""
        folder = self._folder
        proxy = folder.settings.proxy if folder.settings_file.exists() else None
        credentials = enrol(folder.path, read_token(token), ("node",), proxy)
        folder.state.prepare()
        folder.egress_log.add("enrolled", to=credentials.address)
        authority = fingerprint(credentials.parsed_authority)
        signing_key = folder.state.signer().fingerprint
        return Enrolment(credentials.identity.name, credentials.address, authority, signing_key)

    @property
    def fingerprint(self) -> str:
        """The fingerprint of the node's signing key."""
        self._folder.require_node()
        return self._folder.state.signer().fingerprint

    def check(self) -> list[CheckResult]:
        """Test all that could stop the node, and give a fix for each failure."""
        return list(NodeChecks(self._folder).run())

    def run(self, until: threading.Event | None = None) -> None:
        """Run the coordinator's jobs until the event `until` is set, or for ever."""
        folder = self._folder
        already_running = f"A node is running in {folder.path} already."
        with folder.client() as client, folder_lock(folder.path, already_running):
            folder.state.prepare()
            client.credentials.require_valid()
            log_kept_readings(folder, client)
            Agent(folder, client).run(until)

    def review(self) -> list[Review]:
        """Return every result that has not left, oldest first."""
        return self._waiting_results.show()

    def release(self, job: str, *, by: str | None = None) -> Review:
        """Approve the result of `job`, an id or its start. The running node then sends it.

        The result must be as `review` last showed it, with any change in its notes. The name `by`,
        or else the user's login name, goes with it into the coordinator's ledger.
        """
        return self._waiting_results.release(job, by)

    def reject(self, job: str) -> Review:
        """Keep the result of `job` at the node. The coordinator learns only of the rejection."""
        return self._waiting_results.reject(job)

    def log(self) -> list[dict[str, Any]]:
        """Return the log of all that has left the node, oldest first, and warn of withdrawals."""
        self._folder.require_node()
        view = LedgerView.last(self._folder.state)
        self._warn_of_withdrawals(view)
        if view and view.unrecorded(self._folder.state):
            _log.warning(
                "This log is incomplete: `sponge node record` lists checkpoints that it lacks."
            )
        return self._folder.egress_log.entries()

    def record(
        self, ref: str | None = None, *, note: str | None = None, patient: str | None = None
    ) -> list[NoteUse]:
        """List the notes that went into each checkpoint trained here, or only into `ref`.

        `note` and `patient` are ids to look for. The record is compared with the ledger, and a
        checkpoint that it lacks is always listed, with `recorded` false.
        """
        self._folder.require_node()
        lookup = Lookup.typed(note, patient)
        view = self._ask_ledger(
            "If this folder is an older copy, or a new one, its record may lack checkpoints, and "
            "which notes and patients went into those is unknown."
        )
        self._warn_of_withdrawals(view)
        uses = NoteUses(self._folder, view, ref)
        for warning in uses.warnings(lookup):
            _log.warning(warning)
        return uses.find(lookup)

    def _ask_ledger(self, consequence: str) -> LedgerView | None:
        """Return a fresh view of the ledger, or warn with `consequence` and return the last."""
        state = self._folder.state
        try:
            checkpoints, cause = self._list_checkpoints(), TOO_OLD_TO_LIST
        except (RefusedError, RunError) as error:
            checkpoints, cause = None, str(error)
        if checkpoints is None:
            last = LedgerView.last(state)
            since = f" since {last.time:%Y-%m-%d %H:%M} UTC" if last else ""
            _log.warning("The ledger could not be read%s. %s %s", since, consequence, cause)
            return last
        view = LedgerView.of(checkpoints)
        with suppress(OSError):  # The answer holds even if the folder is a read-only copy.
            view.save(state)
        return view

    def _list_checkpoints(self) -> list[ListedCheckpoint] | None:
        with self._folder.client() as client:
            return list_checkpoints(client)

    def _warn_of_trained_notes(self, checkpoint: Manifest, study: str, labels: LabelSpace) -> None:
        """Warn if `sponge evaluate` would score a checkpoint on notes that it was trained on."""
        node = self._folder.node("any", threads=1)
        with suppress(InputError):  # A model may be exported after the notes are gone.
            notes = ClinicNotes.read(node.settings, labels)
            for warning in overlap_warnings(node.state, notes, checkpoint, study):
                _log.warning(warning)

    def _warn_of_withdrawals(self, view: LedgerView | None) -> None:
        for warning in view.withdrawal_warnings(self._folder.state) if view else ():
            _log.warning(warning)


def audit_privacy(node: StrPath, ref: str = "latest", *, progress: Progress = silent) -> Leakage:
    """Measure what a checkpoint gives away about the notes of the node in the folder `node`.

    `ref` names a checkpoint that the node trained, or `genesis`, which has seen no note.
    """
    path = Path(node)
    if (path / "run.json").exists():
        raise RefusedError(
            f"{path} is a run folder, and this needs a clinic's notes. Name a node's folder: in a "
            f"simulation, {path / 'nodes' / 'CLINIC'}."
        )
    folder = NodeFolder(path)
    folder.require_node()
    training = folder.state.find_training("latest" if ref == "genesis" else ref)
    job = training.checkpoint.job
    assert job is not None
    settings = folder.node(job.clinic, training.threads).settings
    if ref == "genesis":
        return audit_leakage(settings, job.study, training.ancestors[0], None, progress)
    return audit_leakage(settings, job.study, training.checkpoint, training.ancestors[-1], progress)
