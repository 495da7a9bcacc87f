"""Finding each FHIR document's diagnoses, along every link that R4 has between the two."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from sponge_core.codes.certainty import with_mark
from sponge_core.codes.parsing import ANOTHER_SYSTEM, UNKNOWN_VERSION, Code
from sponge_core.data.importers.base import ImportRequest
from sponge_core.data.importers.fhir.references import Index, Link, Patient, kind_of, link_of
from sponge_core.data.importers.fhir.resources import Element, Resource, Version

Relation = Literal["takes from", "gives to", "is part of"]
"""How diagnoses pass along a link. A visit and its parts share theirs, but two parts do not."""


class _Join(NamedTuple):
    path: str
    relation: Relation
    targets: tuple[str, ...]


_CONDITION, _DOCUMENT = ("Condition",), ("DocumentReference",)
_VISIT = ("Encounter", "EpisodeOfCare")
_CLAIM_JOINS = (
    _Join("diagnosis.diagnosisReference", "takes from", _CONDITION),
    _Join("item.encounter", "gives to", _VISIT),
    _Join("supportingInfo.valueReference", "gives to", _DOCUMENT),
)
JOINS: Mapping[str, tuple[_Join, ...]] = {
    "DocumentReference": (
        _Join("context.encounter", "takes from", _VISIT),
        _Join("context.related", "takes from", (*_CONDITION, *_VISIT, "Procedure", "Claim")),
    ),
    "Condition": (
        _Join("encounter", "gives to", _VISIT),
        _Join("evidence.detail", "gives to", _DOCUMENT),
    ),
    "Encounter": (
        _Join("diagnosis.condition", "takes from", _CONDITION),
        _Join("reasonReference", "takes from", _CONDITION),
        _Join("partOf", "is part of", _VISIT),
        _Join("episodeOfCare", "is part of", _VISIT),
    ),
    "EpisodeOfCare": (_Join("diagnosis.condition", "takes from", _CONDITION),),
    "Procedure": (
        _Join("reasonReference", "takes from", _CONDITION),
        _Join("report", "gives to", _DOCUMENT),
    ),
    "Claim": _CLAIM_JOINS,
    "ExplanationOfBenefit": _CLAIM_JOINS,
}
_CODED_AT = {
    "Condition": "code",
    "Encounter": "reasonCode",
    "Procedure": "reasonCode",
    "Claim": "diagnosis.diagnosisCodeableConcept",
    "ExplanationOfBenefit": "diagnosis.diagnosisCodeableConcept",
    "DocumentReference": "context.event",
}
NOT_JOINED = {
    "DiagnosticReport": "conclusionCode",
    "ServiceRequest": "reasonCode",
    "MedicationRequest": "reasonCode",
    "FamilyMemberHistory": "condition.code",
}
"""The elements whose ICD codes are only listed, since they need not be a visit's diagnoses."""
_VOID = ("entered-in-error", "refuted")
_UNCONFIRMED = {"unconfirmed", "provisional", "differential"}


@dataclass(slots=True)
class _Holder:
    """The codes and links of one resource that holds diagnoses or passes them on."""

    key: str
    version: Version
    subject: Link
    links: list[tuple[_Join, Link]]
    codes: list[Code]
    statuses: tuple[str, ...]
    used: bool = False
    is_of_another_patient: bool = False


class Diagnoses:
    """The links between an export's documents, visits and diagnoses."""

    def __init__(self, request: ImportRequest, index: Index) -> None:
        self._request, self._tally, self._index = request, request.tally, index
        self._added: list[_Holder] = []
        self._holders = defaultdict[str, list[_Holder]](list)
        self._sources = defaultdict[str, list[str]](list)
        self._parts = defaultdict[str, list[str]](list)
        self._wholes = defaultdict[str, list[str]](list)

    def add(self, resource: Resource) -> None:
        """Keep the codes and links of a resource whose kind is in `JOINS`."""
        if resource.kind in _DOCUMENT and isinstance(resource.content.get("context"), list):
            raise TypeError("R5 has a list here, and keeps its diagnoses in other elements.")
        links = [
            (join, link)
            for join in JOINS[resource.kind]
            for reference in resource.at(join.path)
            if (link := link_of(reference, resource))
        ]
        if resource.kind == "Condition" and resource.container and not links:
            links.append((_Join("", "gives to", _DOCUMENT), (resource.container.key,)))
        concepts = resource.at(_CODED_AT[resource.kind]) if resource.kind in _CODED_AT else []
        codes = [code for concept in concepts for code in self._best_codes(concept, resource.kind)]
        subjects = [link_of(r, resource) for r in resource.at("subject") + resource.at("patient")]
        statuses = tuple(resource.at("status") + resource.at("verificationStatus.coding.code"))
        subject = next(iter(subjects), ())
        self._added.append(_Holder(resource.key, resource.version, subject, links, codes, statuses))

    def list_not_joined(self, resource: Resource) -> None:
        """List the ICD codes of a resource whose kind is in `NOT_JOINED`."""
        path = NOT_JOINED[resource.kind]
        for concept in resource.at(path):
            codes = self._best_codes(concept, resource.kind)
            self._tally.leave_out(f"Codes in {resource.kind}.{path}", codes, count=len(codes))

    def connect(self) -> None:
        """Resolve the links, once all resources have been added."""
        for holder in self._added:
            kind = kind_of(holder.key)
            void = next((f"{kind}s that are {s}" for s in holder.statuses if s in _VOID), None)
            if reason := self._index.fault_of(holder.key, holder.version) or void:
                # A document is counted when its turn to be a note comes.
                self._tally.leave_out(reason, holder.codes, count=kind not in _DOCUMENT)
                continue
            self._holders[holder.key].append(holder)
            self._tally.leave_out(
                "Conditions with no code", count=kind in _CONDITION and not holder.codes
            )
            for join, link in holder.links:
                self._connect(holder.key, join, link)
        self._added.clear()

    def patient_of(self, document: Resource) -> Patient | None:
        """Return a document's subject, or else that of the visit or diagnosis that it names."""
        keys = _reach([document.key], self._sources)
        subjects = (holder.subject for key in keys for holder in self._holders.get(key, ()))
        return self._index.patient(next(filter(None, subjects), ()))

    def codes_of(self, document: Resource, patient: Patient | None) -> list[Code]:
        """Return the codes that a document is joined to, and mark them as used."""
        direct = _reach([document.key], self._sources)
        keys = _reach(_reach(direct, self._parts) + _reach(direct, self._wholes), self._sources)
        codes: list[Code] = []
        for holder in (h for key in keys for h in self._holders.get(key, ()) if h.codes):
            # A newborn's encounter may be part of the mother's.
            if _are_two_people(patient, self._index.patient(holder.subject)):
                holder.is_of_another_patient = True
            else:
                holder.used = True
                codes += holder.codes
        return codes

    def count_unused(self) -> None:
        """List the codes that no note took, each with the reason."""
        joined = {key for keys in self._sources.values() for key in keys}
        for holder in (h for holders in self._holders.values() for h in holders if h.codes):
            kind = kind_of(holder.key)
            if holder.used:
                self._tally.guess(
                    "Conditions that are unconfirmed, provisional or differential, and were taken "
                    "as diagnoses: {}.",
                    not _UNCONFIRMED.isdisjoint(holder.statuses),
                )
            elif holder.is_of_another_patient:
                self._tally.leave_out(
                    "Diagnoses of another patient than their note's", holder.codes
                )
            elif kind in _CONDITION and holder.key not in joined:
                self._tally.leave_out("Conditions with no encounter", holder.codes)
            else:
                self._tally.leave_out(f"{kind}s that reach no imported note", holder.codes)

    def _connect(self, key: str, join: _Join, link: Link) -> None:
        targets = self._index.resolve(link, join.targets)
        if any(kind_of(t) in _CONDITION and not self._index.has(t) for t in targets):
            self._tally.leave_out("References to a Condition that the export lacks")
        for target in targets:
            if join.relation == "takes from":
                self._sources[key].append(target)
            elif join.relation == "gives to":
                self._sources[target].append(key)
            else:
                self._wholes[key].append(target)
                self._parts[target].append(key)

    def _best_codes(self, concept: Element, kind: str) -> list[Code]:
        """Return a diagnosis in one system, since its codings all say the same thing.

        That is the first of ICD-10, ICD-9 and the other systems to give a category. If none does,
        all codings are kept, since the clinic's own table may map any of them.
        """
        by_version: dict[int, list[Code]] = {10: [], 9: [], UNKNOWN_VERSION: [], ANOTHER_SYSTEM: []}
        for coding in concept.get("coding") or ():
            text, system = str(coding.get("code") or ""), coding.get("system")
            request, mark = self._request, _certainty(coding)
            for code in request.codes_in_system(text, system) if system else request.codes(text):
                by_version[code.version].append(with_mark(code, mark) if mark else code)
        if kind in _DOCUMENT or kind in NOT_JOINED:
            # These elements hold procedures and findings too, so only ICD marks a diagnosis.
            return by_version[10] or by_version[9]
        choices = [codes for codes in by_version.values() if codes]
        mapped = (codes for codes in choices if any(map(self._is_understood, codes)))
        best = next(mapped, [code for codes in choices for code in codes])
        repeats = sum(map(len, choices)) - len(best)
        self._tally.leave_out("Codings that repeat a diagnosis in another system", count=repeats)
        return best

    def _is_understood(self, code: Code) -> bool:
        return code.ruled_out or bool(self._request.resolver.by_version(code))


def _reach(starts: Iterable[str], edges: Mapping[str, list[str]]) -> list[str]:
    """Return the keys that `edges` lead to from `starts`, with these and the nearest first."""
    keys = list(dict.fromkeys(starts))
    seen = set(keys)
    for key in keys:
        for target in edges.get(key, ()):
            if target not in seen:
                seen.add(target)
                keys.append(target)
    return keys


def _are_two_people(one: Patient | None, other: Patient | None) -> bool:
    return bool(one and other and one.is_literal and other.is_literal and one.id != other.id)


def _certainty(coding: Element) -> str:
    """Return the letter in Germany's extension for certainty, unless it confirms the diagnosis."""
    letters = (
        item.get("valueCoding", {}).get("code")
        for item in coding.get("extension") or ()
        if "diagnosesicherheit" in item.get("url", "")
    )
    return next((letter for letter in letters if letter in ("A", "V", "Z")), "")
