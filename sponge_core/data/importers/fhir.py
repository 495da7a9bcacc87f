"""The importer for FHIR R4, as bulk NDJSON or Bundles. No URL is ever fetched."""

import base64
import io
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any

from sponge_core.codes.parsing import ANOTHER_SYSTEM, UNKNOWN_VERSION, Code
from sponge_core.data.importers.base import ImportedNote, ImportRequest
from sponge_core.errors import InputError
from sponge_core.tables.files import InputFile, read_chunks, read_text
from sponge_core.tables.json_records import json_objects
from sponge_core.tables.rows import LONGEST_ROW, TableInfo

Resource = dict[str, Any]

_SYSTEMS = {
    10: re.compile(r"(icd|cie|cim)-?10(?!.*pcs)|2\.16\.840\.1\.113883\.6\.(3|90)$", re.IGNORECASE),
    9: re.compile(r"icd-?9|2\.16\.840\.1\.113883\.6\.(2|103)$", re.IGNORECASE),
}
_TEXT_TYPES = ("text/plain", "text/html", "application/xhtml+xml")
_BLOCK_TAG = re.compile(r"^(p|div|br|li|tr|h[1-6]|pre|table|section|blockquote|d[dt]|hr)$")


def fhir(request: ImportRequest) -> Iterator[ImportedNote]:
    """Yield each DocumentReference as a note, with the codes of its encounters' Conditions."""
    export, documents = _Export(request), 0
    for where, resource, _ in _resources(request):
        if resource["resourceType"] == "DocumentReference":
            documents += 1
            with _expecting_r4(where):
                note = export.note(resource, where)
            if note:
                yield note
    if not documents:
        raise InputError(
            f"{request.place}: there is no DocumentReference. Name an export's folder or a Bundle."
        )


class _Export:
    """An index of an export, made in a first pass so that resources may come in any order."""

    def __init__(self, request: ImportRequest) -> None:
        self.request, self.left_out = request, request.left_out
        self._names: dict[str, str] = {}
        """The `Type/id` that each fullUrl in a Bundle stands for."""
        self._binaries: dict[str, Resource] = {}
        self._codes: defaultdict[str, list[Code]] = defaultdict(list)
        conditions, listed = [], defaultdict(list)
        for where, resource, url in _resources(request):
            kind = resource["resourceType"]
            name = f"{kind}/{resource['id']}" if "id" in resource else url
            if url and kind in ("Patient", "Encounter", "Condition", "Binary"):
                self._names[url] = name
            with _expecting_r4(where):
                if kind == "Condition" and (codes := self._condition_codes(resource)):
                    conditions.append((name, _reference(resource.get("encounter")), codes))
                elif kind == "Encounter":
                    for diagnosis in resource.get("diagnosis", ()):
                        listed[_reference(diagnosis.get("condition"))].append(name)
                elif kind == "Binary" and _media_type(resource) in _TEXT_TYPES:
                    self._binaries[name] = resource
        in_encounters = {self._resolve(reference): names for reference, names in listed.items()}
        for name, encounter, codes in conditions:
            encounters = [self._resolve(encounter)] if encounter else in_encounters.get(name, [])
            self.left_out["Conditions with no encounter"] += not encounters
            for key in encounters:
                self._codes[key] += codes

    def note(self, document: Resource, where: str) -> ImportedNote | None:
        """Return a DocumentReference as a note, or count it as left out and return None."""
        for status in {document.get("status"), document.get("docStatus")}:
            if status in ("entered-in-error", "superseded"):
                self.left_out[f"Documents that are {status}"] += 1
                return None
        attachments = [self._with_binary(content["attachment"]) for content in document["content"]]
        readable = [
            a for t in _TEXT_TYPES for a in attachments if _media_type(a) == t and "data" in a
        ]
        if not readable:
            self.left_out["Documents with no plain text or HTML in the export"] += 1
            return None
        references = map(_reference, document.get("context", {}).get("encounter", ()))
        codes = [c for name in map(self._resolve, references) for c in self._codes.get(name, ())]
        patient = self._resolve(_reference(document.get("subject"))).removeprefix("Patient/")
        language = (readable[0].get("language") or document.get("language") or "")[:2].lower()
        text = self._text(readable[0], where)
        return ImportedNote(document.get("id", ""), patient, text, codes, language=language)

    def _with_binary(self, attachment: Resource) -> Resource:
        return self._binaries.get(self._resolve(attachment.get("url", "")), {}) | attachment

    def _resolve(self, reference: str) -> str:
        """Return `Type/id` for a reference that is relative, absolute, versioned or a URN."""
        reference = re.sub(r"/_history/[^/]*$", "", reference)
        return self._names.get(reference) or re.sub(r"^.*/(?=[A-Z]\w+/[^/?]+$)", "", reference)

    def _condition_codes(self, condition: Resource) -> list[Code]:
        for coding in condition.get("verificationStatus", {}).get("coding", ()):
            if (status := coding.get("code")) in ("entered-in-error", "refuted"):
                self.left_out[f"Conditions that are {status}"] += 1
                return []
        by_version = defaultdict[int, list[Code]](list)
        for coding in condition.get("code", {}).get("coding", ()):
            system = coding.get("system")
            fitting = (version for version, pattern in _SYSTEMS.items() if pattern.search(system))
            version = next(fitting, ANOTHER_SYSTEM) if system else self.request.reading.icd_version
            codes = self.request.codes(coding.get("code", ""), version)
            ruled_out = _is_ruled_out(coding)
            by_version[version] += [c._replace(ruled_out=c.ruled_out or ruled_out) for c in codes]
        # The codings are one diagnosis in several systems, so only the best system counts.
        best = next((v for v in (10, 9, UNKNOWN_VERSION) if by_version[v]), ANOTHER_SYSTEM)
        self.left_out["Conditions with no code"] += not by_version[best]
        return by_version[best]

    def _text(self, attachment: Resource, where: str) -> str:
        content = base64.b64decode("".join(attachment["data"].split()), validate=True)
        charset = re.search(r'charset="?([\w-]+)', attachment.get("contentType", ""), re.IGNORECASE)
        file, info = InputFile(where, PurePosixPath(), lambda: io.BytesIO(content)), TableInfo()
        encoding = charset[1] if charset else self.request.reading.encoding
        text = read_text(file, encoding, info, LONGEST_ROW)
        self.request.record_guess(info)
        return text if _media_type(attachment) == "text/plain" else _html_to_text(text)


def _resources(request: ImportRequest) -> Iterator[tuple[str, Resource, str]]:
    """Yield each resource's place for messages, the resource, and its fullUrl in a Bundle."""
    for file in request.files:
        if file.suffix in (".json", ".ndjson", ".jsonl") or len(request.files) == 1:
            info = TableInfo()
            for number, record in json_objects(file, read_chunks(file, None, info), info):
                with _expecting_r4(where := f"{file}, {info.unit} {number}"):
                    inner = list(_unbundle(record, where))
                yield from inner


def _unbundle(record: Resource, where: str) -> Iterator[tuple[str, Resource, str]]:
    """Yield the resources in a resource or a Bundle's entry. A bulk export's manifest has none."""
    resource = record.get("resource", record)
    if resource.get("resourceType") == "Bundle":
        for number, entry in enumerate(resource.get("entry", ()), start=1):
            yield from _unbundle(entry, f"{where}, entry {number}")
    elif isinstance(resource.get("resourceType"), str):
        yield where, resource, str(record.get("fullUrl", ""))


@contextmanager
def _expecting_r4(where: str) -> Iterator[None]:
    """Turn any error that a malformed resource causes into a message that does not quote it."""
    try:
        yield
    except InputError:
        raise
    except (AttributeError, TypeError, KeyError, ValueError):
        raise InputError(
            f"{where}: the resource does not have the shape that FHIR R4 gives it, or its data is "
            "not base64. Export it again as R4."
        ) from None


def _reference(reference: Resource | None) -> str:
    if not reference:
        return ""
    identifier = reference.get("identifier", {})
    by_value = f"{identifier.get('system', '')}|{identifier['value']}" if identifier else ""
    return str(reference.get("reference") or by_value)


def _media_type(attachment: Resource) -> str:
    return str(attachment.get("contentType", "text/plain")).partition(";")[0].strip().lower()


def _is_ruled_out(coding: Resource) -> bool:
    """Return whether the German profile's extension for certainty rules a diagnosis out."""
    return any(
        "diagnosesicherheit" in item.get("url", "")
        and item.get("valueCoding", {}).get("code") == "A"
        for item in coding.get("extension", ())
    )


def _html_to_text(html: str) -> str:
    """Return the text that a browser would show, with a line for each block."""
    from bs4 import BeautifulSoup, UnusualUsageWarning

    with warnings.catch_warnings(action="ignore", category=UnusualUsageWarning):
        # A browser breaks the line at a stray </br> or </p>, which the parser would drop.
        page = BeautifulSoup(re.sub(r"(?i)</(br|p)>", r"\g<0><br>", html), "html.parser")
    # A line break in HTML is only a space, except in <pre>. So a zero marks where a line ends.
    for tags, gap in ((_BLOCK_TAG, "\0"), (["td", "th"], " ")):
        for tag in page(tags):
            tag.insert(0, gap)
            tag.append(gap)
    for tag in page(["pre", "title"]):
        tag.string = tag.get_text().replace("\n", "\0") if tag.name == "pre" else ""
    lines = (" ".join(line.split()) for line in page.get_text().split("\0"))
    return "\n".join(filter(None, lines))
