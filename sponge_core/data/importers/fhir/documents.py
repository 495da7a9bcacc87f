"""Turning each DocumentReference of a FHIR export into a note with its patient and codes."""

import tempfile
from collections.abc import Iterator
from typing import IO

from sponge_core.data.importers.base import ImportedNote, ImportRequest
from sponge_core.data.importers.fhir.attachments import Attachments
from sponge_core.data.importers.fhir.diagnoses import JOINS, NOT_JOINED, Diagnoses
from sponge_core.data.importers.fhir.references import Index, Link, link_of
from sponge_core.data.importers.fhir.resources import (
    DELETION,
    Resource,
    expecting_r4,
    read_resources,
)
from sponge_core.errors import InputError

_DOCUMENT = "DocumentReference"
_INDEXED = (*JOINS, "Patient", "Binary", DELETION)
# Other resources that hold a text, with the element that has it.
_OTHER_TEXTS = {"DiagnosticReport": "presentedForm", "Composition": "section"}


def fhir(request: ImportRequest) -> Iterator[ImportedNote]:
    """Yield each DocumentReference as a note, with the codes of the diagnoses joined to it."""
    with tempfile.TemporaryFile() as spool:
        export, documents = _Export(request, spool), 0
        for resource in read_resources(request):
            if resource.kind == _DOCUMENT:
                documents += 1
                with expecting_r4(resource.where):
                    note = export.note(resource)
                if note:
                    yield note
    if not documents:
        raise InputError(
            f"{request.place}: there is no DocumentReference. Name an export's folder or a Bundle, "
            "in JSON."
        )
    export.count_unused()


class _Export:
    """An index of the resources that documents may refer to, built in a first pass."""

    def __init__(self, request: ImportRequest, spool: IO[bytes]) -> None:
        self._tally, self._index = request.tally, Index()
        self._diagnoses = Diagnoses(request, self._index)
        self._attachments = Attachments(request, self._index, spool)
        self._replacements: list[tuple[str, Link]] = []
        self._marked_superseded: set[str] = set()
        for resource in read_resources(request):
            with expecting_r4(resource.where):
                self._add(resource)
        self._index.merge_patients()
        self._diagnoses.connect()
        self._replaced = set(self._replaced_documents())

    def note(self, document: Resource) -> ImportedNote | None:
        """Return a DocumentReference as a note, or count it as left out and return None."""
        if reason := self._reason_to_leave_out(document):
            self._tally.leave_out(reason)
            return None
        if not (text := self._attachments.text(document)):
            return None
        self._tally.guess(
            "Documents that are marked superseded, and were kept since nothing in the export "
            "replaces them: {}.",
            document.content.get("status") == "superseded",
        )
        patient = self._diagnoses.patient_of(document)
        codes = self._diagnoses.codes_of(document, patient)
        patient_id = patient.id if patient else None
        return ImportedNote(document.id, patient_id, text.words, codes, language=text.language)

    def count_unused(self) -> None:
        """Count the diagnoses and files that no note took, once all documents have been read."""
        self._diagnoses.count_unused()
        self._attachments.count_unread()

    def _add(self, resource: Resource) -> None:
        kind = resource.kind
        if kind in _INDEXED:
            self._index.add(resource)
        if kind in JOINS:
            self._diagnoses.add(resource)
        if kind in NOT_JOINED:
            self._diagnoses.list_not_joined(resource)
        if kind == "Binary":
            self._attachments.add_binary(resource)
        if kind in _OTHER_TEXTS and resource.at(_OTHER_TEXTS[kind]):
            self._tally.leave_out(f"Texts in a {kind}, which is not a DocumentReference")
        if kind == _DOCUMENT and resource.content.get("status") == "superseded":
            self._marked_superseded.add(resource.key)
        if kind == _DOCUMENT and not _is_in_error(resource):
            self._replacements += [
                (resource.key, link_of(relation.get("target") or {}, resource))
                for relation in resource.at("relatesTo")
                if relation.get("code") == "replaces"
            ]

    def _replaced_documents(self) -> Iterator[str]:
        for new, link in self._replacements:
            targets = self._index.resolve(link, [_DOCUMENT])
            # All versions of a document may share the identifier by which one names another.
            old = targets if len(targets) == 1 else self._marked_superseded.intersection(targets)
            yield from (key for key in old if key != new)

    def _reason_to_leave_out(self, document: Resource) -> str | None:
        if _is_in_error(document):
            return "Documents that are entered-in-error"
        if document.key in self._replaced:
            return "Documents that are superseded"
        return self._index.fault_of(document.key, document.version)


def _is_in_error(document: Resource) -> bool:
    return "entered-in-error" in document.at("status") + document.at("docStatus")
