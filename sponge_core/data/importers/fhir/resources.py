"""Reading the resources of a FHIR export, whether on their own, in a Bundle or contained."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

from sponge_core.data.importers.base import ImportRequest
from sponge_core.errors import InputError
from sponge_core.tables.files import InputFile, read_chunks
from sponge_core.tables.json_records import json_objects
from sponge_core.tables.rows import TableInfo

Element = dict[str, Any]
Version = tuple[int, float]

DELETION = "Deletion"
"""The kind of a Bundle's entry that deletes the resource of its `key`."""

_SERVER_OR_VERSION = re.compile(r"^[^?]*/(?=[A-Z]\w+/[^/?]+(/_history/.*)?$)|/_history/[^/]*$")


class Resource(NamedTuple):
    """One resource of an export."""

    kind: str
    key: str
    """`Type/id`. A resource that is contained or has no id gets one made up from its place."""
    content: Element
    where: str
    """The resource's place in its file, for messages."""
    url: str = ""
    """The resource's `fullUrl` in a Bundle."""
    container: "Resource | None" = None

    @property
    def id(self) -> str:
        """The key without its type."""
        return self.key.partition("/")[2]

    @property
    def top(self) -> "Resource":
        """The resource that contains this one, or else this one."""
        return self.container or self

    @property
    def version(self) -> Version:
        """A value that is greater for a later version of the same resource."""
        meta = self.top.content.get("meta") or {}
        number, updated = str(meta.get("versionId")), meta.get("lastUpdated")
        try:
            time = datetime.fromisoformat(updated).timestamp() if updated else 0.0
        except ValueError:
            time = 0.0
        return int(number) if number.isdecimal() else 0, time

    def at(self, path: str) -> list[Any]:
        """Return the values at a dotted path such as `context.encounter`, going through lists."""
        values = [self.content]
        for name in path.split("."):
            children = (value.get(name) for value in values)
            values = [v for c in children for v in (c if isinstance(c, list) else [c]) if v]
        return values


def json_files(request: ImportRequest) -> list[InputFile]:
    """Return the files that hold resources. A file that is named alone may have any name."""
    suffixes = (".json", ".ndjson", ".jsonl")
    return [f for f in request.files if f.suffix in suffixes or len(request.files) == 1]


def read_resources(request: ImportRequest) -> Iterator[Resource]:
    """Yield every resource of an export, each followed by those that it contains."""
    for file in json_files(request):
        info = TableInfo()
        chunks = read_chunks(file, None, info)
        for number, record in json_objects(file, chunks, info):
            with expecting_r4(where := f"{file}, {info.unit} {number}"):
                resources = list(_unbundle(record, where))
            yield from resources
        request.tally.record_format(info)


def local_name(url: str) -> str:
    """Return `Type/id` for a URL that is relative, absolute or versioned, and a URN as it is."""
    return _SERVER_OR_VERSION.sub("", url.strip())


@contextmanager
def expecting_r4(where: str) -> Iterator[None]:
    """Turn any error that a malformed resource causes into a message that does not quote it."""
    try:
        yield
    except InputError:
        raise
    except (AttributeError, TypeError, KeyError, ValueError):
        raise InputError(
            f"{where}: the resource does not have the shape that FHIR R4 gives it. Export it "
            "again as R4."
        ) from None


def _unbundle(record: Element, where: str) -> Iterator[Resource]:
    """Yield the resources in a resource or a Bundle's entry. A bulk export's manifest has none."""
    is_entry = "resourceType" not in record
    content = record.get("resource") if is_entry else record
    action = record.get("request") if is_entry else None
    if isinstance(action, dict) and action.get("method") == "DELETE":
        yield Resource(DELETION, local_name(action.get("url", "")), {}, where)
    elif not isinstance(content, dict) or not isinstance(kind := content.get("resourceType"), str):
        return
    elif kind == "Bundle":
        for number, entry in enumerate(content.get("entry") or (), start=1):
            yield from _unbundle(entry, f"{where}, entry {number}")
    else:
        url = str(record.get("fullUrl") or "") if is_entry else ""
        name = content.get("id") or local_name(url).removeprefix(f"{kind}/") or where
        yield (top := Resource(kind, f"{kind}/{name}", content, where, url))
        for inner in content.get("contained") or ():
            key = f"{inner['resourceType']}/{top.key}#{inner.get('id', '')}"
            yield Resource(inner["resourceType"], key, inner, where, container=top)
