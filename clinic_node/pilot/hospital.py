"""What a hospital does with its node."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

from clinic_node.pilot.agent import Agent
from clinic_node.pilot.checks import Checks
from clinic_node.pilot.folder import NodeFolder
from clinic_node.pilot.settings import HospitalSettings
from clinic_node.privacy.approval import PendingRelease, Verdict
from clinic_node.privacy.leakage import Leakage, stored_leakage
from protocol.checkpoints.manifest import FileRef
from protocol.config.yaml_file import validate_settings, write_settings
from protocol.errors import RefusedError
from protocol.jobs.results import Result
from protocol.rpc.address import proxy_for
from protocol.rpc.diagnostics import CheckResult
from protocol.rpc.enrolment import enrol, read_token
from protocol.signing.certificates import fingerprint
from protocol.signing.release import trained_checkpoint
from protocol.study.clinic import DataSettings
from sponge_core.data.read_options import PATH_OPTIONS, ReadOptions


@dataclass(frozen=True)
class Review:
    """A result that has not left. If it is released, `result`, `files` and `pulled` do."""

    job: str
    study: str
    title: str
    verdict: Verdict | None
    result: Result
    files: tuple[FileRef, ...]
    pulled: int
    leakage: Leakage | None = None
    """What the checkpoint gives away. This stays here."""


@dataclass(frozen=True)
class Enrolment:
    clinic: str
    coordinator: str
    fingerprint: str
    """Of the authority that is pinned. The operator can confirm it by another channel."""
    signing_key: str
    """Its fingerprint, which an auditor should have from the hospital itself."""


@dataclass(frozen=True, repr=False)
class NoteUse:
    """One note in one checkpoint's training."""

    checkpoint: str
    sequence: str
    trained: str
    sent: bool
    """Whether the checkpoint has left the node, or leaves without approval."""
    id: str
    patient_id: str | None
    text_sha256: str


class Hospital:
    def __init__(self, folder: str | PathLike[str]) -> None:
        self._folder = NodeFolder(Path(folder))

    @classmethod
    def init(
        cls,
        folder: str | PathLike[str],
        *,
        data: str | PathLike[str],
        studies: Sequence[str],
        **settings: object,
    ) -> Self:
        """Write `node.yaml`, with any other `settings`. A different one is never replaced."""
        node = NodeFolder(Path(folder))
        if not Path(data).exists():
            raise RefusedError(f"{data}: there is no such file. Check the path.")
        reading = ReadOptions.of(
            **{k: settings[k] for k in settings.keys() & DataSettings.model_fields}
        )
        paths = {key: getattr(reading, key) for key in PATH_OPTIONS}
        settings |= {key: str(path.absolute()) for key, path in paths.items() if path}
        settings["diagnoses"] = [str(path.absolute()) for path in reading.diagnoses] or None
        if (backbone := settings.get("backbone")) and Path(str(backbone)).is_dir():
            settings["backbone"] = str(Path(str(backbone)).absolute())
        given = {"data": str(Path(data).absolute()), "studies": studies, **settings}
        chosen = validate_settings(HospitalSettings, given)
        proxy_for("", chosen.proxy or "")
        if not node.settings_file.exists():
            node.state.prepare()
            write_settings(node.settings_file, chosen)
        elif node.settings != chosen:
            raise RefusedError(f"{node.settings_file} exists. To change a setting, edit it.")
        return cls(folder)

    def enroll(self, token: str) -> Enrolment:
        """Make a key here, and get its certificate. `token` may be the name of a file."""
        folder = self._folder
        proxy = folder.settings.proxy if folder.settings_file.exists() else None
        own = enrol(folder.path, read_token(token), ("node",), proxy)
        folder.state.prepare()
        folder.egress_log.add("enrolled", to=own.address)
        authority = fingerprint(own.parsed_authority)
        return Enrolment(
            own.identity.name, own.address, authority, folder.state.signer().fingerprint
        )

    @property
    def fingerprint(self) -> str:
        """Of the node's signing key."""
        self._folder.require_node()
        return self._folder.state.signer().fingerprint

    def check(self) -> list[CheckResult]:
        return list(Checks(self._folder).findings())

    def run(self, until: threading.Event | None = None) -> None:
        """Do the coordinator's jobs until `until` is set, or for ever."""
        with self._folder.client() as link, self._folder.running():
            link.credentials.require_valid()
            agent = Agent(self._folder, link)
            if until:
                threading.Thread(target=_stop_at, args=(until, agent), daemon=True).start()
            agent.run()

    def review(self) -> list[Review]:
        """Every result that has not left, oldest first."""
        return [self._review(parcel) for parcel in self._parcels(None)]

    def release(self, job: str, *, by: str | None = None) -> Review:
        """Let the result of `job`, an id or its start, leave. The running node then sends it.

        The name `by`, or else the user's login name, goes with it into the coordinator's ledger.
        """
        return self._decide(job, "released", by)

    def reject(self, job: str) -> Review:
        """Keep it here. The coordinator learns only that it was rejected."""
        return self._decide(job, "rejected")

    def log(self) -> list[dict[str, Any]]:
        """All that has left, oldest first."""
        self._folder.require_node()
        return self._folder.egress_log.entries()

    def record(self, ref: str | None = None) -> list[NoteUse]:
        """Which notes went into each checkpoint that was trained here, or into `ref`."""
        trainings = self._folder.state.trainings
        sent = {entry.get("job") for entry in self.log() if entry["event"] == "sending"}
        automatic = self._folder.settings.release == "automatic"
        uses = []
        for one in trainings.listed() if ref is None else [trainings.find(ref)]:
            made, time = one.checkpoint, one.time.isoformat(timespec="seconds")
            about = (made.id, made.name, time, automatic or bool(made.job and made.job.id in sent))
            uses += [NoteUse(*about, n.id, n.patient_id, n.text_sha256) for n in one.notes]
        return uses

    def _parcels(self, start: str | None) -> list[PendingRelease]:
        self._folder.require_node()
        parcels = self._folder.outbox.pending()
        return [one for one in parcels if start is None or (start and one.job.startswith(start))]

    def _review(self, parcel: PendingRelease) -> Review:
        verdict, child = self._folder.verdict(parcel), trained_checkpoint(parcel.result)
        return Review(
            parcel.job,
            parcel.study,
            parcel.title,
            verdict,
            parcel.result,
            parcel.files,
            parcel.pulled,
            stored_leakage(self._folder.state, child) if child else None,
        )

    def _decide(self, job: str, verdict: Verdict, by: str | None = None) -> Review:
        if len(matches := self._parcels(job.lower())) != 1:
            raise RefusedError(
                f"{len(matches)} waiting results have a job that starts with '{job}'. Copy one id "
                f"from `sponge node review {self._folder.path}`."
            )
        sent = (entry.get("job") for entry in self.log() if entry["event"] == "sending")
        if verdict == "rejected" and matches[0].job in sent:
            raise RefusedError("That result was released and has begun to leave. It is too late.")
        self._folder.outbox.decide(matches[0], verdict, by)
        return self._review(matches[0])


def _stop_at(until: threading.Event, agent: Agent) -> None:
    until.wait()
    agent.stop()
