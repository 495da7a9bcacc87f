"""FHIR R4, as bulk NDJSON or Bundles: each DocumentReference, with its encounter's Conditions."""

import base64
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from html.parser import HTMLParser
from pathlib import PurePosixPath
from typing import Any

from sponge_core.codes.parsing import ANOTHER_SYSTEM, UNKNOWN_VERSION, Code, parse_codes
from sponge_core.data.importers.base import Imported, Request
from sponge_core.errors import InputError
from sponge_core.tables.files import InputFile
from sponge_core.tables.json_records import json_objects
from sponge_core.tables.limits import LONGEST_ROW
from sponge_core.tables.rows import TableInfo
from sponge_core.tables.text import whole_text

Resource = dict[str, Any]

_SYSTEMS = {
    10: re.compile(r"(icd|cie|cim)-?10(?!.*pcs)|2\.16\.840\.1\.113883\.6\.(3|90)$", re.IGNORECASE),
    9: re.compile(r"icd-?9|2\.16\.840\.1\.113883\.6\.(2|103)$", re.IGNORECASE),
}
_TEXT_KINDS = ("text/plain", "text/html", "application/xhtml+xml")


def fhir(request: Request) -> Iterator[Imported]:
    """The export is read twice, so its resources may come in any order. No URL is fetched."""
    export, documents = _Export(request), 0
    for where, resource, _ in _resources(request):
        if resource["resourceType"] == "DocumentReference":
            documents += 1
            with _as_r4(where):
                note = export.note(resource, where)
            if note:
                yield note
    if not documents:
        raise InputError(
            f"{request.place}: there is no DocumentReference. Name an export's folder or a Bundle."
        )


class _Export:
    def __init__(self, request: Request) -> None:
        self.request, self.left_out = request, request.left_out
        self._names: dict[str, str] = {}
        """What each Bundle's fullUrl stands for."""
        self._binaries: dict[str, Resource] = {}
        self._codes: defaultdict[str, list[Code]] = defaultdict(list)
        conditions, listed = [], defaultdict(list)
        for where, resource, url in _resources(request):
            kind = resource["resourceType"]
            name = f"{kind}/{resource['id']}" if "id" in resource else url
            if url and kind in ("Patient", "Encounter", "Condition", "Binary"):
                self._names[url] = name
            with _as_r4(where):
                if kind == "Condition" and (codes := self._condition(resource)):
                    conditions.append((name, _reference(resource.get("encounter")), codes))
                elif kind == "Encounter":
                    for diagnosis in resource.get("diagnosis", ()):
                        listed[_reference(diagnosis.get("condition"))].append(name)
                elif kind == "Binary" and _kind(resource) in _TEXT_KINDS:
                    self._binaries[name] = resource
        in_encounters = {self._named(reference): own for reference, own in listed.items()}
        for name, encounter, codes in conditions:
            encounters = [self._named(encounter)] if encounter else in_encounters.get(name, [])
            self.left_out["Conditions with no encounter"] += not encounters
            for one in encounters:
                self._codes[one] += codes

    def note(self, document: Resource, where: str) -> Imported | None:
        for status in {document.get("status"), document.get("docStatus")}:
            if status in ("entered-in-error", "superseded"):
                self.left_out[f"Documents that are {status}"] += 1
                return None
        attachments = [content["attachment"] for content in document["content"]]
        whole = [
            self._binaries.get(self._named(one.get("url", "")), {}) | one for one in attachments
        ]
        readable = [
            one for kind in _TEXT_KINDS for one in whole if _kind(one) == kind and "data" in one
        ]
        if not readable:
            self.left_out["Documents with no plain text or HTML in the export"] += 1
            return None
        encounters = document.get("context", {}).get("encounter", ())
        codes = [c for one in encounters for c in self._codes.get(self._named(_reference(one)), ())]
        patient = self._named(_reference(document.get("subject"))).removeprefix("Patient/")
        language = (readable[0].get("language") or document.get("language") or "")[:2].lower()
        text = self._text(readable[0], where)
        return Imported(
            document.get("id", ""), patient or None, text, codes, None, language or None
        )

    def _named(self, reference: str) -> str:
        """`Type/id`, of a reference that may be relative, absolute, versioned or a Bundle's URN."""
        reference = re.sub(r"/_history/[^/]*$", "", reference)
        return self._names.get(reference) or re.sub(r"^.*/(?=[A-Z]\w+/[^/?]+$)", "", reference)

    def _condition(self, condition: Resource) -> list[Code]:
        for coding in condition.get("verificationStatus", {}).get("coding", ()):
            if (status := coding.get("code")) in ("entered-in-error", "refuted"):
                self.left_out[f"Conditions that are {status}"] += 1
                return []
        by_version = defaultdict[int, list[Code]](list)
        for coding in condition.get("code", {}).get("coding", ()):
            system, reading = coding.get("system"), self.request.reading
            fitting = (version for version, own in _SYSTEMS.items() if own.search(system))
            version = next(fitting, ANOTHER_SYSTEM) if system else reading.icd_version
            codes = parse_codes(coding.get("code", ""), version, self.request.resolver.is_own)
            ruled_out = _is_ruled_out(coding)
            by_version[version] += [c._replace(ruled_out=c.ruled_out or ruled_out) for c in codes]
        # The codings are one diagnosis in several systems.
        found = (
            by_version[10]
            or by_version[9]
            or by_version[UNKNOWN_VERSION]
            or by_version[ANOTHER_SYSTEM]
        )
        self.left_out["Conditions with no code"] += not found
        return found

    def _text(self, attachment: Resource, where: str) -> str:
        content = base64.b64decode("".join(attachment["data"].split()), validate=True)
        charset = re.search(r'charset="?([\w-]+)', attachment.get("contentType", ""), re.IGNORECASE)
        file, facts = InputFile(where, PurePosixPath(), lambda: io.BytesIO(content)), TableInfo()
        encoding = charset[1] if charset else self.request.reading.encoding
        text = whole_text(file, encoding, facts, LONGEST_ROW)
        self.request.note_facts(facts)
        return text if _kind(attachment) == "text/plain" else text_of_html(text)


def _resources(request: Request) -> Iterator[tuple[str, Resource, str]]:
    """Each with its place, and its fullUrl if it is in a Bundle."""
    for file in request.files:
        if file.suffix in (".json", ".ndjson", ".jsonl") or len(request.files) == 1:
            facts = TableInfo()
            for number, found in json_objects(file, None, facts):
                with _as_r4(where := f"{file}, {facts.unit} {number}"):
                    inner = list(_within(found, where))
                yield from inner


def _within(found: Resource, where: str) -> Iterator[tuple[str, Resource, str]]:
    """`found` is a resource or a Bundle's entry. A bulk export's manifest is neither."""
    resource = found.get("resource", found)
    if resource.get("resourceType") == "Bundle":
        for number, entry in enumerate(resource.get("entry", ()), start=1):
            yield from _within(entry, f"{where}, entry {number}")
    elif isinstance(resource.get("resourceType"), str):
        yield where, resource, str(found.get("fullUrl", ""))


@contextmanager
def _as_r4(where: str) -> Iterator[None]:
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


def _kind(attachment: Resource) -> str:
    return str(attachment.get("contentType", "text/plain")).partition(";")[0].strip().lower()


def _is_ruled_out(coding: Resource) -> bool:
    """By the German profile's extension for how sure a diagnosis is."""
    return any(
        "diagnosesicherheit" in one.get("url", "") and one.get("valueCoding", {}).get("code") == "A"
        for one in coding.get("extension", ())
    )


_HIDDEN = ("script", "style", "title")
_BLOCKS = re.compile(r"p|div|br|li|tr|h[1-6]|pre|table|section|blockquote|d[dt]|hr")


class _Words(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._within: str | None = None

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._within = tag if tag in (*_HIDDEN, "pre") else self._within
        self._part(tag)

    def handle_endtag(self, tag: str) -> None:
        self._within = None if tag == self._within else self._within
        self._part(tag)

    def handle_data(self, data: str) -> None:
        if self._within not in _HIDDEN:
            self.parts.append(data if self._within else re.sub(r"\s+", " ", data))

    def _part(self, tag: str) -> None:
        self.parts.append("\n" if _BLOCKS.fullmatch(tag) else " " * (tag in ("td", "th")))


def text_of_html(html: str) -> str:
    words = _Words()
    words.feed(html)
    words.close()
    lines = (" ".join(line.split()) for line in "".join(words.parts).split("\n"))
    return "\n".join(filter(None, lines))
