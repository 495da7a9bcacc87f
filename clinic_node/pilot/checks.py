"""`sponge node check`: tests all that could stop a node, and gives a fix for each failure."""

import json
import logging
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.metadata import version

from clinic_node.checkpoints import pin_of
from clinic_node.first_rules import first_label_spaces, reading_warnings
from clinic_node.jobs.node import DataSizes
from clinic_node.notes import ClinicNotes, read_file
from clinic_node.overlap import overlap_warnings
from clinic_node.pilot.folder import NodeFolder
from clinic_node.pilot.ledger_view import TOO_OLD_TO_LIST, LedgerView, unrecorded_warning
from clinic_node.privacy.approval import reason_not_to_train
from protocol.checkpoints.manifest import Manifest
from protocol.errors import RefusedError, TransportError
from protocol.jobs.offer import ANY_STUDY, STUCK_REASONS, StudyRequirements
from protocol.logs import log_event
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.client import Client
from protocol.rpc.diagnostics import CheckResult, diagnose_connection
from protocol.rpc.listing import list_checkpoints
from sponge_core.backbone.hub import find_backbone
from sponge_core.codes.ccsr import CcsrMap, ccsr_map
from sponge_core.codes.labels import CUSTOM_LABELS, LabelSpace, require_same_map
from sponge_core.errors import InputError
from sponge_core.model.settings import ModelSettings
from sponge_core.reading_rules import FIRST_RULES

_MOST_SKEW_SECONDS = 300
_BYTES_FOR_CHECKPOINTS_AND_TITLES = 1_000_000_000


class Notice(CheckResult):
    """A finding that does not stop the node, but that the hospital should read."""


class NodeChecks:
    """Runs the checks in order, since later checks use what earlier checks learn."""

    def __init__(self, folder: NodeFolder) -> None:
        self.folder = folder
        self.settings = folder.settings
        self.studies: list[StudyRequirements] = []  # The running studies that the node accepts.
        self.latest: dict[str, Manifest] = {}  # The latest checkpoint of each, by the study's id.
        self.hidden_size = 768
        self.sizes: DataSizes | None = None

    def run(self) -> Iterator[CheckResult]:
        """Yield each check's result. The local checks run even if the coordinator is down."""
        try:
            with self.folder.client() as client:
                client.credentials.require_valid()
                yield from self._check_coordinator(client)
        except RefusedError as error:
            yield CheckResult("identity", False, str(error))
        # Each local check returns what it found, or raises an error that names the fix.
        for name, check in (
            ("backbone", self._check_backbone),
            ("label space", self._check_label_space),
            ("data", self._check_data),
            ("disk", self._check_disk),
        ):
            try:
                yield CheckResult(name, True, check())
            except (InputError, RefusedError) as error:
                yield CheckResult(name, False, str(error))
        yield from self._check_scored_notes()
        yield from self._check_ledger()

    def _check_coordinator(self, client: Client) -> Iterator[CheckResult]:
        credentials = client.credentials
        name, expiry = credentials.identity.name, credentials.parsed_certificate.not_valid_after_utc
        yield CheckResult("identity", True, f"'{name}', with a certificate until {expiry:%Y-%m-%d}")
        for result in diagnose_connection(credentials, client.proxy):
            yield result
            if not result.passed:
                return
        try:
            greeting = client.stub.Hello(wire.Empty())
            skew = time.time() - greeting.unix_time
            offered = [StudyRequirements.parse(study, "A study") for study in greeting.studies]
        except (RefusedError, TransportError) as error:
            check = "versions" if "version" in str(error) else "access"
            yield CheckResult(check, False, str(error))
            return
        offset = f"{skew:+.0f} s from the coordinator's"
        if abs(skew) <= _MOST_SKEW_SECONDS:
            yield CheckResult("clock", True, offset)
        else:
            yield CheckResult("clock", False, f"It is {offset}. Set it, and turn on NTP.")
        software = f"Sponge {version('sponge-fleet')} here, and {greeting.software} there"
        yield CheckResult("versions", True, f"{software}, with the same protocol")
        self.studies = [study for study in offered if self.settings.accepts(study.name)]
        yield self._check_studies([study.name for study in offered])
        try:
            yield from self._ask_for_checkpoints(client)
        except (RefusedError, TransportError, OSError) as error:
            yield Notice("ledger", True, f"It could not be compared with the record. {error}")

    def _ask_for_checkpoints(self, client: Client) -> Iterator[Notice]:
        if (checkpoints := list_checkpoints(client)) is None:
            yield Notice("ledger", True, f"{TOO_OLD_TO_LIST} Ask the operator about withdrawals.")
        else:
            LedgerView.of(checkpoints).save(self.folder.state)
        for study in self.studies:
            reply = client.stub.Describe(wire.CheckpointQuery(study=study.name, ref="latest"))
            self.latest[reply.study] = Manifest.parse(reply.manifest, "A checkpoint")

    def _check_ledger(self) -> Iterator[Notice]:
        """Report from the last view of the ledger, which is fresh if the coordinator answered."""
        state = self.folder.state
        if view := LedgerView.last(state):
            yield from (Notice("withdrawn", True, text) for text in view.withdrawal_warnings(state))
            if unrecorded := view.unrecorded(state):
                yield Notice("record", True, unrecorded_warning(unrecorded))

    def _check_scored_notes(self) -> Iterator[Notice]:
        node = self.folder.node("any", threads=1)
        for study in self.studies if self.sizes else ():
            if latest := self.latest.get(study.id):
                notes = ClinicNotes.read(node.settings, _labels_of(study, self.folder))
                for warning in overlap_warnings(node.state, notes, latest, study.id):
                    yield Notice("scored notes", True, f"In '{study.name}', {warning}")

    def _check_studies(self, offered: Sequence[str]) -> CheckResult:
        fix = f"If the hospital agrees, change {self.folder.settings_file}."
        for study in self.studies:
            if study.trains and (reason := reason_not_to_train(study.epochs, self.settings)):
                demand = f"'{study.name}' asks for {study.epochs} epochs of training"
                return CheckResult("studies", False, f"{demand}: {STUCK_REASONS[reason]}. {fix}")
        absent = [name for name in self.settings.studies if name not in [*offered, ANY_STUDY]]
        groups = {
            "taking part in": [study.name for study in self.studies],
            "asked for, and not accepted": [n for n in offered if not self.settings.accepts(n)],
            "accepted, and not running": absent,
        }
        parts = [f"{title}: {', '.join(names)}" for title, names in groups.items() if names]
        return CheckResult("studies", True, "; ".join(parts) or "none is running")

    def _check_backbone(self) -> str:
        name, pins = self.folder.backbone, {s.name: pin_of(s.backbone) for s in self.studies}
        revisions = dict.fromkeys(pin.revision for pin in pins.values()) or [None]
        copies = {revision: find_backbone(name, revision) for revision in revisions}
        files = next(iter(copies.values()))
        try:
            config = json.loads((files.folder / "config.json").read_bytes())
            self.hidden_size = int(config["hidden_size"])
        except (ValueError, KeyError, TypeError):
            raise InputError("Its config.json is damaged. Copy the model again.") from None
        for study in self.studies:
            pin = pins[study.name]
            try:
                pin.require_match(copies[pin.revision].pin, name, f"'{study.name}'")
            except InputError as error:
                fix = f"It is {study.backbone.name}. Name the copy as `backbone` in node.yaml."
                raise InputError(f"{error} {fix}") from None
        return f"{name}, weights {files.pin.weights[:12]}"

    def _check_label_space(self) -> str:
        ccsr = _ccsr(self.folder)
        for pin in (study.label_space for study in self.studies):
            if pin.code_map != CUSTOM_LABELS:
                # The version of a study's own labels is their digest, and not a version of CCSR.
                release = "categories" if pin.name == CUSTOM_LABELS else pin.version
                require_same_map(release, pin.code_map, ccsr)
        return f"CCSR {ccsr.version} ({ccsr.name})"

    def _check_data(self) -> str:
        node = self.folder.node("any", threads=1)
        by_study = {s.name: node.check(_labels_of(s, self.folder), s.id) for s in self.studies}
        readings = list(by_study.values()) or [
            node.check(LabelSpace.of_ccsr(None, _ccsr(self.folder)))
        ]
        self.sizes = max(readings, key=lambda sizes: sizes.characters)
        details = [
            " ".join([f"{sizes.notes} usable notes.", *sizes.warnings]) for sizes in readings
        ]
        if len(set(details)) == 1:
            return details[0]
        return " ".join(
            f"For '{name}': {text}" for name, text in zip(by_study, details, strict=True)
        )

    def _check_disk(self) -> str:
        width = self.hidden_size + ModelSettings().dimensions
        encodings = self.sizes.bytes_to_encode(width) if self.sizes else 0
        needed = _BYTES_FOR_CHECKPOINTS_AND_TITLES + encodings
        free = shutil.disk_usage(self.folder.path).free
        space = f"{free / 1e9:.1f} GB are free, and about {needed / 1e9:.1f} GB are needed"
        if free < needed:
            fix = f"Free some space, or move {self.folder.path} to a larger disk."
            raise RefusedError(f"{space}. {fix}")
        return space


def log_kept_readings(folder: NodeFolder, client: Client) -> None:
    """Log where today's rules would read the notes otherwise than a running study does.

    Each job says so too, and reports any fault, so a failure to find out is passed over here.
    """
    if folder.settings.simulated or not any(first_label_spaces(folder.state)):
        return
    settings = folder.node("any", threads=1).settings
    with suppress(InputError, RefusedError, TransportError, OSError):
        for content in client.stub.Hello(wire.Empty()).studies:
            study = StudyRequirements.parse(content, "A study")
            if folder.settings.accepts(study.name) and study.label_space.rules == FIRST_RULES:
                labels = _labels_of(study, folder)
                kept = read_file(settings, labels, keep_texts=False)
                for warning in reading_warnings(kept, settings, labels):
                    log_event("notes_warning", logging.WARNING, study=study.name, text=warning)


def _ccsr(folder: NodeFolder) -> CcsrMap:
    name = folder.settings.ccsr_file
    return ccsr_map(folder.resolve(name) if name else None)


def _labels_of(study: StudyRequirements, folder: NodeFolder) -> LabelSpace:
    pin = study.label_space
    if pin.name == CUSTOM_LABELS:
        ccsr = None if pin.code_map == CUSTOM_LABELS else _ccsr(folder)
        labels = LabelSpace.of_custom(dict.fromkeys(study.categories or (), ""), ccsr)
    else:
        labels = LabelSpace.of_ccsr(study.categories, _ccsr(folder))
    return labels.with_rules(pin.rules)
