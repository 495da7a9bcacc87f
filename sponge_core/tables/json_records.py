"""Reading JSON one record at a time: JSON Lines with `json`, and any other document with ijson."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import ijson

from sponge_core.errors import InputError
from sponge_core.tables.files import InputFile, split_lines
from sponge_core.tables.rows import LONGEST_ROW, ExpectedHeader, Number, Row, TableInfo

DEEPEST_JSON = 100

_BROKEN = (
    "not a whole JSON object. Check its quotation marks, commas and brackets, and that the file is "
    "not cut off."
)
_NOT_AN_OBJECT = "not a JSON object. Give one for each row, on lines of their own or in one list."
_TOO_DEEP = f"the JSON is nested over {DEEPEST_JSON} deep, which is the limit. Flatten it."
_TOO_LONG = f"a record has over {LONGEST_ROW:,} characters, which is the limit. Split it up."

_BLANK = " \t\r\n\ufeff\x1e"
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_UP_TO_LAST_COMMA = re.compile(rf'(?:(?:{_STRING}|[^",]++)*+,)*+')
_STRING_OR_NAN = re.compile(rf"({_STRING})|NaN|-?Infinity")


class JsonObject(dict[str, Any]):
    """A JSON object that remembers which of its keys occurred twice."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.repeated: list[str] = []
        if len(self) < len(pairs):
            counts = Counter(key for key, _ in pairs)
            self.repeated = [key for key in self if counts[key] > 1]


# Numbers stay as they were written, because ids and codes are text. NaN becomes None.
_DECODER = json.JSONDecoder(
    object_pairs_hook=JsonObject,
    parse_int=Number,
    parse_float=Number,
    parse_constant=lambda _: None,
)


def json_rows(
    file: InputFile, chunks: Iterator[str], header: ExpectedHeader, info: TableInfo
) -> Iterator[Row]:
    """Yield the rows of JSON Lines, of a list of records, or of one object that holds a table."""
    info.format = "JSON"
    for place, (number, top) in enumerate(json_objects(file, chunks, info)):
        records = _unwrap(top, header) if place == 0 else [top]
        if len(records) > 1:
            info.unit, number = "record", 1
        for offset, record in enumerate(records):
            names = (*record, *getattr(record, "repeated", ()))
            yield Row(number + offset, names, [record[name] for name in names])


def json_objects(
    file: InputFile, chunks: Iterator[str], info: TableInfo
) -> Iterator[tuple[int, JsonObject]]:
    """Yield each object at the top of a file, or in a list there, with its line or its place."""
    first = next(chunks, "")
    chunks = chain([first], chunks)
    if _is_json_lines(first):
        for number, line in enumerate(split_lines(file, chunks), start=1):
            yield from ((number, record) for record in _parse_line(line, f"{file}, line {number}"))
    else:
        yield from _Document(file, chunks, info).records()


def _unwrap(top: JsonObject, header: ExpectedHeader) -> list[dict[str, Any]]:
    """Return the records of the table that `top` holds, or `top` alone if it is itself a record."""
    values = list(top.values())

    def are_records(items: object) -> bool:
        objects = items if isinstance(items, list) else []
        return all(isinstance(o, dict) for o in objects or [None]) and header.matches([*objects[0]])

    if not header.matches([key for key in top if isinstance(top[key], str)]):
        # The records may be in a list under one key, or each under its id.
        if records := next(filter(are_records, values), None):
            return list(records)
        if are_records(values):
            return [{"id": key, **record} for key, record in top.items()]
    # Or each key may be a column, whose cells pandas writes by index or as a list.
    if values and all(isinstance(column, dict) for column in values):
        return [{name: top[name].get(index) for name in top} for index in values[0]]
    if all(isinstance(column, list) for column in values) and len(set(map(len, values))) == 1:
        return [dict(zip(top, cells, strict=True)) for cells in zip(*values, strict=True)]
    return [top]


def _is_json_lines(chunk: str) -> bool:
    """Return whether the first line of the text holds a whole object."""
    line = chunk.lstrip(_BLANK).partition("\n")[0]
    try:
        return line.startswith("{") and len(line) <= LONGEST_ROW and bool(_DECODER.raw_decode(line))
    except (ValueError, RecursionError):
        return False


def _parse_line(line: str, where: str) -> Iterator[JsonObject]:
    """Yield a line's object. It has two where files without a last line break were joined."""
    while line := line.lstrip(_BLANK):
        try:
            record, end = _DECODER.raw_decode(line)
        except (ValueError, RecursionError) as error:
            fault = _BROKEN if isinstance(error, ValueError) else _TOO_DEEP
            raise InputError(f"{where}: {fault}") from None
        if not isinstance(record, JsonObject):
            raise InputError(f"{where}: {_NOT_AN_OBJECT}")
        if line.count("[") + line.count("{") > DEEPEST_JSON and _depth(record) > DEEPEST_JSON:
            raise InputError(f"{where}: {_TOO_DEEP}")
        yield record
        line = line[end:]


def _depth(value: object) -> int:
    depth, level = 0, [value]
    while containers := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [item for c in containers for item in (c.values() if isinstance(c, dict) else c)]
    return depth


class _Document:
    """A JSON document of any size, whose records are built from ijson's events within limits."""

    def __init__(self, file: InputFile, chunks: Iterable[str], info: TableInfo) -> None:
        self._file, self._info = file, info
        source = ijson.from_iter(self._without_nan(chunks))
        self._events = ijson.basic_parse(source, multiple_values=True)
        self._number = 1
        self._characters = 0

    def records(self) -> Iterator[tuple[int, JsonObject]]:
        """Yield each object at the top of the document, or in a list there, with its place."""
        try:
            for event, _ in self._events:
                if event not in ("start_array", "start_map"):
                    raise self._error(_NOT_AN_OBJECT)
                for record in self._top_object() if event == "start_map" else self._top_list():
                    if not isinstance(record, JsonObject):
                        raise self._error(_NOT_AN_OBJECT)
                    yield self._number, record
                    self._number += 1
                    self._info.unit = "record"
        except (ijson.JSONError, UnicodeError, ArithmeticError, SystemError):
            # ijson's own message quotes the document. The last two come from absurd numbers.
            raise self._error(_BROKEN) from None

    def _top_list(self) -> Iterator[object]:
        self._info.unit = "record"
        return (self._build(event, 1, self._characters) for event in self._until("end_array"))

    def _top_object(self) -> Iterator[JsonObject]:
        """Yield the object that has just started, or the objects in its lists if it is too long.

        An object that is too long to be a record is a wrapper, such as a FHIR Bundle.
        """
        start, is_wrapper = self._characters, False
        pairs: list[tuple[str, Any]] = []
        for _, key in self._until("end_map"):
            if (event := next(self._events))[0] != "start_array":
                value = self._build(event, 2, self._characters if is_wrapper else start)
                pairs.append((key, value))
                continue
            items: list[object] = []
            pairs.append((key, items))
            for event in self._until("end_array"):
                may_be_record = is_wrapper or event[0] == "start_map"
                items.append(self._build(event, 3, self._characters if may_be_record else start))
                if self._characters - start > LONGEST_ROW:
                    is_wrapper, self._info.unit = True, "record"
                    for members in (value for _, value in pairs if isinstance(value, list)):
                        yield from (member for member in members if isinstance(member, JsonObject))
                        members.clear()
        if not is_wrapper:
            yield JsonObject(pairs)

    def _build(self, event: tuple[str, Any], depth: int, start: int) -> object:
        """Return the value that starts with `event`, in a record that began at `start`."""
        kind, value = event
        self._characters += 1 + (len(value) if isinstance(value, str) else 0)
        if self._characters - start > LONGEST_ROW:
            raise self._error(_TOO_LONG)
        if kind not in ("start_map", "start_array"):
            return Number(value) if kind == "number" else value
        if depth > DEEPEST_JSON:
            raise self._error(_TOO_DEEP)
        if kind == "start_array":
            return [self._build(item, depth + 1, start) for item in self._until("end_array")]
        pairs = []
        for _, key in self._until("end_map"):
            self._characters += len(key)
            pairs.append((key, self._build(next(self._events), depth + 1, start)))
        return JsonObject(pairs)

    def _until(self, end: str) -> Iterator[tuple[str, Any]]:
        return iter(self._events.__next__, (end, None))

    def _without_nan(self, chunks: Iterable[str]) -> Iterator[bytes]:
        """Yield the text as UTF-8 with null for NaN, which Python writes and ijson refuses."""
        rest = ""
        for chunk in chain(chunks, [""]):
            # The text is cut after a comma, so that no piece starts inside a string.
            text = rest + chunk
            end = _UP_TO_LAST_COMMA.match(text).end() if chunk else len(text)  # type: ignore[union-attr]
            text, rest = text[:end], text[end:]
            if "NaN" in text or "Infinity" in text:
                text = _STRING_OR_NAN.sub(lambda match: match[1] or "null", text)
            yield from (text[at : at + 2**16].encode() for at in range(0, len(text), 2**16))
            if len(rest) > LONGEST_ROW:
                raise self._error(_TOO_LONG)

    def _error(self, fault: str) -> InputError:
        return InputError(f"{self._file}, {self._info.unit} {self._number}: {fault}")
