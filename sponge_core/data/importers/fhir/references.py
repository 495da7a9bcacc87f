"""Resolving FHIR references: literal, conditional, by identifier, or to a contained resource."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple
from urllib.parse import unquote

from sponge_core.data.importers.fhir.resources import (
    DELETION,
    Element,
    Resource,
    Version,
    local_name,
)
from sponge_core.errors import InputError

_BY_IDENTIFIER = "?"
"""Starts the name that a resource has by an identifier: `?system|value`, or `?|value` for any."""
_PATIENT = ("Patient",)

Link = tuple[str, ...]
"""The names by which one reference gives its target, the surest first."""


class Patient(NamedTuple):
    """The patient that a resource is about."""

    id: str
    is_literal: bool
    """Whether `id` is a Patient's own, so that another such id must be another person."""


def link_of(reference: Element, within: Resource) -> Link:
    """Return the names in a Reference that stands in the resource `within`."""
    literal = _literal_name(str(reference.get("reference") or "").strip(), within)
    return tuple(filter(None, (literal, _identifier_name(reference.get("identifier") or {}))))


def _identifier_name(identifier: Element) -> str:
    value = identifier.get("value")
    return f"{_BY_IDENTIFIER}{identifier.get('system') or ''}|{value}" if value else ""


def _literal_name(url: str, within: Resource) -> str:
    if url.startswith("#"):
        return within.top.key + url.removesuffix("#")
    path, _, query = url.partition("?")
    search = {key: unquote(value) for key, _, value in (p.partition("=") for p in query.split("&"))}
    if token := search.get("identifier"):
        return _BY_IDENTIFIER + (token if "|" in token else f"|{token}")
    if search.get("_id"):
        return f"{path.rpartition('/')[2]}/{search['_id']}"
    return local_name(url)


class Index:
    """The names and latest versions of an export's resources, by which links are resolved."""

    def __init__(self) -> None:
        self._versions: dict[str, Version] = {}
        self._keys = defaultdict[str, list[str]](list)
        """The keys that a fullUrl, an identifier or a contained resource's `#id` stands for."""
        self._urls: dict[str, str] = {}
        self._deleted: set[str] = set()
        self._stand_ins: dict[str, Link] = {}
        """The identifiers of each contained patient or visit, which many resources may repeat."""
        self._patient_links: list[tuple[Link, Link]] = []
        self._merged_into: dict[str, str] = {}

    def add(self, resource: Resource) -> None:
        """Record a resource under each name by which others may refer to it."""
        key = resource.key
        if resource.kind == DELETION:
            self._deleted.add(key)
            return
        self._require_one_server(resource)
        self._versions[key] = max(resource.version, self._versions.get(key, resource.version))
        names = [resource.id if resource.container else local_name(resource.url)]
        identifiers = resource.at("masterIdentifier") + resource.at("identifier")
        exact = tuple(filter(None, map(_identifier_name, identifiers)))
        if resource.container and resource.kind in (*_PATIENT, "Encounter", "EpisodeOfCare"):
            self._stand_ins[key] = exact
        else:
            names += [*exact, *(_identifier_name({"value": i.get("value")}) for i in identifiers)]
        for name in names:
            if name not in ("", key) and key not in self._keys[name][-1:]:
                self._keys[name].append(key)
        if resource.kind == "Patient":
            self._add_patient_links(resource)

    def fault_of(self, key: str, version: Version) -> str | None:
        """Return why this version of a resource is out of date, if it is."""
        if key in self._deleted:
            return "Resources that the export deletes"
        return "Earlier versions of a resource" if version < self._versions[key] else None

    def resolve(self, link: Link, kinds: Collection[str]) -> list[str]:
        """Return the keys of the resources of these kinds that a link leads to.

        If the export lacks the target, the link's own names stand in for its key. So a note and a
        Condition still meet at an Encounter that was not exported.
        """
        for name in link:
            keys = [name] if name in self._versions else self._keys.get(name, ())
            if fitting := [key for key in dict.fromkeys(keys) if kind_of(key) in kinds]:
                return [*fitting, *self.resolve(self._stand_ins.get(fitting[0], ()), kinds)]
        return [name for name in link if kind_of(name) in ("", *kinds)]

    def has(self, key: str) -> bool:
        """Return whether the export holds the resource of this key."""
        return key in self._versions

    def patient(self, link: Link) -> Patient | None:
        """Return the patient that a subject's link leads to, the same for all their records."""
        if not link:
            return None
        key = self._final_record(self._patient_key(link))
        is_literal = kind_of(key) in _PATIENT and key not in self._stand_ins
        return Patient(key.removeprefix("Patient/").removeprefix(_BY_IDENTIFIER), is_literal)

    def merge_patients(self) -> None:
        """Follow each `Patient.link`, once all resources have been added."""
        for link, into in self._patient_links:
            old, new = (self._final_record(self._patient_key(end)) for end in (link, into))
            if old != new:
                self._merged_into[old] = new

    def _patient_key(self, link: Link) -> str:
        keys = self.resolve(link, _PATIENT) or list(link)
        if self._stand_ins.get(keys[0]):
            del keys[0]
        # Patients who share an identifier go by the least id, whatever the order of the export.
        return min(keys) if self.has(keys[0]) else keys[0]

    def _final_record(self, key: str) -> str:
        while key in self._merged_into:
            key = self._merged_into[key]
        return key

    def _add_patient_links(self, patient: Resource) -> None:
        for item in patient.at("link"):
            own, other = (patient.key,), link_of(item.get("other") or {}, patient)
            if other and kind_of(other[0]) != "RelatedPerson":
                # Two records that only see each other go by the lesser id, in any order of reading.
                stays = item.get("type") == "replaces" or (
                    item.get("type") == "seealso" and own < other
                )
                self._patient_links.append((other, own) if stays else (own, other))

    def _require_one_server(self, resource: Resource) -> None:
        if resource.url.startswith("http"):
            url = resource.url.partition("://")[2].partition("/_history/")[0].lower()
            if self._urls.setdefault(resource.key, url) != url:
                raise InputError(
                    f"{resource.where}: an earlier {resource.kind} from another server has the "
                    "same id. Import each server's export on its own."
                )


def kind_of(name: str) -> str:
    """Return the type of resource that a key names, or "" for a URN or an identifier."""
    kind, slash, _ = name.partition("/")
    return kind if slash and kind.isalpha() else ""
