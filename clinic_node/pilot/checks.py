"""`node check`: all that could stop a node, each with its fix."""

import json
import shutil
import time
from collections.abc import Iterator, Sequence
from importlib.metadata import version

from clinic_node.jobs.node import Readiness
from clinic_node.pilot.folder import NodeFolder
from protocol.errors import RefusedError, TransportError
from protocol.jobs.assignments import ANY_STUDY, STUCK_REASONS, StudyRequirements
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.client import Client
from protocol.rpc.diagnostics import CheckResult, diagnose_connection
from sponge_core.backbone.hub import find_backbone
from sponge_core.codes.ccsr import CcsrMap, ccsr_map
from sponge_core.codes.labels import CUSTOM_LABELS, LabelSpace, require_same_map
from sponge_core.errors import InputError
from sponge_core.model.settings import ModelSettings

MOST_SKEW_SECONDS = 300

_CHECKPOINTS_AND_TITLES = 1_000_000_000


class Checks:
    """What needs the coordinator is left out if it cannot be reached. The rest is still checked."""

    def __init__(self, folder: NodeFolder) -> None:
        self.folder = folder
        self.settings = folder.settings
        self.terms: list[StudyRequirements] = []
        self.hidden = 768
        self.readiness: Readiness | None = None

    def findings(self) -> Iterator[CheckResult]:
        try:
            with self.folder.client() as link:
                link.credentials.require_valid()
                yield from self._remote(link)
        except RefusedError as error:
            yield CheckResult("identity", False, str(error))
        yield self._backbone()
        yield self._label_space()
        yield self._data()
        yield self._disk()

    def _remote(self, link: Client) -> Iterator[CheckResult]:
        own = link.credentials
        until = f"{own.parsed.not_valid_after_utc:%Y-%m-%d}"
        yield CheckResult(
            "identity", True, f"'{own.identity.name}', with a certificate until {until}"
        )
        for finding in diagnose_connection(own, link.proxy):
            yield finding
            if not finding.passed:
                return
        try:
            greeting = link.call("Hello", wire.Empty())
            skew = time.time() - greeting.unix_time
            offered = [StudyRequirements.parse(study, "A study") for study in greeting.studies]
        except (RefusedError, TransportError) as error:
            yield CheckResult(
                "versions" if "version" in str(error) else "access", False, str(error)
            )
            return
        fine, off = abs(skew) <= MOST_SKEW_SECONDS, f"{skew:+.0f} s from the coordinator's"
        yield CheckResult("clock", fine, off if fine else f"It is {off}. Set it, and turn on NTP.")
        software = f"Sponge {version('sponge-fleet')} here, and {greeting.software} there"
        yield CheckResult("versions", True, f"{software}, with the same protocol")
        self.terms = [terms for terms in offered if self.settings.accepts(terms.name)]
        yield self._studies(offered)

    def _studies(self, offered: Sequence[StudyRequirements]) -> CheckResult:
        change = f"If the hospital agrees, change {self.folder.settings_file}."
        for terms in self.terms:
            if terms.trains and (obstacle := self.settings.obstacle_to_training(terms.epochs)):
                asks = f"'{terms.name}' asks for {terms.epochs} epochs of training"
                return CheckResult("studies", False, f"{asks}: {STUCK_REASONS[obstacle]}. {change}")
        names = [terms.name for terms in offered]
        groups = {
            "taking part in": [terms.name for terms in self.terms],
            "asked for, and not accepted": [n for n in names if not self.settings.accepts(n)],
            "accepted, and not running": [
                n for n in self.settings.studies if n not in [*names, ANY_STUDY]
            ],
        }
        said = "; ".join(f"{what}: {', '.join(group)}" for what, group in groups.items() if group)
        return CheckResult("studies", True, said or "none is running")

    def _backbone(self) -> CheckResult:
        try:
            files = find_backbone(self.folder.backbone)
            self.hidden = int(
                json.loads((files.folder / "config.json").read_bytes())["hidden_size"]
            )
        except InputError as error:
            return CheckResult("backbone", False, str(error))
        except (ValueError, KeyError, TypeError):
            return CheckResult(
                "backbone", False, "Its config.json is damaged. Copy the model again."
            )
        for terms in self.terms:
            if (pin := terms.backbone).weights != files.digest:
                return CheckResult(
                    "backbone",
                    False,
                    f"'{terms.name}' needs {pin.name}, with the weights {pin.weights[:12]}, not "
                    f"{files.digest[:12]}. Name a copy of it as `backbone` in node.yaml.",
                )
        return CheckResult("backbone", True, f"{self.folder.backbone}, weights {files.digest[:12]}")

    def _ccsr(self) -> CcsrMap:
        name = self.settings.ccsr_file
        return ccsr_map(self.folder.beside(name) if name else None)

    def _label_space(self) -> CheckResult:
        try:
            own = self._ccsr()
            for pin in (terms.label_space for terms in self.terms):
                if pin.code_map != CUSTOM_LABELS:
                    require_same_map(pin.version, pin.code_map, own)
        except InputError as error:
            return CheckResult("label space", False, str(error))
        return CheckResult("label space", True, f"CCSR {own.version} ({own.name})")

    def _labels(self, terms: StudyRequirements) -> LabelSpace:
        if terms.label_space.code_map == CUSTOM_LABELS:
            return LabelSpace.of_own(dict.fromkeys(terms.categories or (), ""))
        return LabelSpace.of_ccsr(terms.categories, self._ccsr())

    def _data(self) -> CheckResult:
        node = self.folder.node("any", threads=1)
        try:
            each = [node.check(self._labels(terms), terms.id) for terms in self.terms]
            self.readiness = each[0] if each else node.check(LabelSpace.of_ccsr(None, self._ccsr()))
        except (InputError, RefusedError) as error:
            return CheckResult("data", False, str(error))
        said = " ".join([f"{self.readiness.notes} usable notes.", *self.readiness.warnings])
        return CheckResult("data", True, said)

    def _disk(self) -> CheckResult:
        width = self.hidden + ModelSettings().dimensions
        needed = _CHECKPOINTS_AND_TITLES + (
            self.readiness.bytes_to_encode(width) if self.readiness else 0
        )
        free = shutil.disk_usage(self.folder.path).free
        said = f"{free / 1e9:.1f} GB are free, and about {needed / 1e9:.1f} GB are needed"
        fix = f". Free some space, or move {self.folder.path} to a larger disk."
        return CheckResult("disk", free >= needed, said if free >= needed else said + fix)
