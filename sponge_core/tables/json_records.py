"""Reading JSON one record at a time: JSON Lines with `json`, and any other document with ijson."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import ijson

from sponge_core.errors import InputError
from sponge_core.tables.files import InputFile, split_lines
from sponge_core.tables.rows import LONGEST_ROW, MOST_VALUES, ExpectedHeader, Number, Row, TableInfo

DEEPEST_JSON = 100
_REPEATS_KEPT = 1_000

_BROKEN = (
    "not a whole JSON object. Check its quotation marks, commas and brackets, and that the file is "
    "not cut off."
)
_NOT_AN_OBJECT = "not a JSON object. Give one for each row, on lines of their own or in one list."
_TOO_DEEP = f"the JSON is nested over {DEEPEST_JSON} deep, which is the limit. Flatten it."
_TOO_LONG = f"a record has over {LONGEST_ROW:,} characters, which is the limit. Split it up."
_TOO_MANY = f"a record has over {MOST_VALUES:,} values, which is the limit. Split it up."

_BLANK = " \t\r\n\ufeff\x1e"
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_UP_TO_LAST_COMMA = re.compile(rf'(?:(?:{_STRING}|[^",]++)*+,)*+')
_STRING_OR_NAN = re.compile(rf"({_STRING})|NaN|-?Infinity")
_LONE_SURROGATE = re.compile(r"(?i)(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f][\da-f]{2}")


class JsonObject(dict[str, Any]):
    """A JSON object that remembers which of its keys occurred twice."""

    __slots__ = ("repeated",)

    def __init__(self, pairs: Iterable[tuple[str, Any]] = ()) -> None:
        self.repeated: tuple[str, ...] = ()
        for key, value in pairs:
            self[key] = value

    def __setitem__(self, key: str, value: Any) -> None:
        if key in self and len(self.repeated) < _REPEATS_KEPT:
            self.repeated += (key,)
        super().__setitem__(key, value)


# Numbers stay as they were written, because ids and codes are text. NaN becomes None.
_DECODER = json.JSONDecoder(
    object_pairs_hook=JsonObject,
    parse_int=Number,
    parse_float=Number,
    parse_constant=lambda _: None,
)


class _RecordError(Exception):
    """A fault of the record that is being read. `json_objects` adds the record's place."""


def json_rows(
    file: InputFile, chunks: Iterator[str], header: ExpectedHeader, info: TableInfo
) -> Iterator[Row]:
    """Yield the rows of JSON Lines, of a list of records, or of one object that holds a table."""
    info.format = "JSON"
    for place, (number, top) in enumerate(json_objects(file, chunks, info)):
        records = _unwrap(top, header) if place == 0 else [top]
        if top.repeated and records != [top]:
            raise InputError(f"{file}: its outer object has the same key twice. Give each once.")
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
    chunks, number = chain([first], chunks), 1
    try:
        if _is_json_lines(first):
            for number, line in enumerate(split_lines(file, chunks), start=1):
                yield from ((number, _require_object(record)) for record in _parse_line(line))
        else:
            for record in _parse_document(chunks, info):
                yield number, _require_object(record)
                number, info.unit = number + 1, "record"
    except InputError:
        raise
    except RecursionError:
        raise InputError(f"{file}, line {number}: {_TOO_DEEP}") from None
    except (_RecordError, ValueError, ijson.JSONError, ArithmeticError, SystemError) as error:
        # A parser's own message may quote a note. The last two come from absurd numbers.
        fault = error if isinstance(error, _RecordError) else _BROKEN
        raise InputError(f"{file}, {info.unit} {number}: {fault}") from None


def _require_object(record: object) -> JsonObject:
    if not isinstance(record, JsonObject):
        raise _RecordError(_NOT_AN_OBJECT)
    return record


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
    fits = len(line) <= LONGEST_ROW and not _has_too_many_values(line)
    try:
        return line.startswith("{") and fits and bool(_DECODER.raw_decode(line))
    except (ValueError, RecursionError):
        return False


def _has_too_many_values(line: str) -> bool:
    def count(text: str) -> int:
        return text.count(",") + text.count("[") + text.count("{")

    is_long = len(line) > MOST_VALUES and count(line) > MOST_VALUES
    return is_long and count(re.sub(_STRING + "?", "", line)) > MOST_VALUES


def _parse_line(line: str) -> Iterator[object]:
    """Yield a line's value. It has two where files without a last line break were joined."""
    if _has_too_many_values(line):
        raise _RecordError(_TOO_MANY)
    while line := line.lstrip(_BLANK):
        record, end = _DECODER.raw_decode(line)
        if line.count("[") + line.count("{") > DEEPEST_JSON and _depth(record) > DEEPEST_JSON:
            raise _RecordError(_TOO_DEEP)
        yield record
        line = line[end:]


def _depth(value: object) -> int:
    items = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(_depth, items), default=0) if isinstance(items, list) else 0


def _parse_document(chunks: Iterable[str], info: TableInfo) -> Iterator[object]:
    """Yield each value at the top of a document, or each item of a list there, once it is whole.

    An object that is too long to be a record is a wrapper, such as a FHIR Bundle, and the items of
    its lists of objects are yielded in its place.
    """
    builder, length, record_start = ijson.ObjectBuilder(JsonObject), 0, 0
    values = values_before = 0
    record_lists: dict[int, list[object]] = {}
    for kind, value in ijson.basic_parse(ijson.from_iter(_for_ijson(chunks)), multiple_values=True):
        builder.event(kind, Number(value) if kind == "number" else value)
        length += 1 + (len(value) if isinstance(value, str) else 0)
        values += kind not in ("map_key", "end_map", "end_array")
        depth, top_is_list = len(builder.containers), isinstance(builder.value, list)
        if depth > DEEPEST_JSON + top_is_list:
            raise _RecordError(_TOO_DEEP)
        if length - record_start > LONGEST_ROW:
            raise _RecordError(_TOO_LONG)
        if values - values_before > MOST_VALUES:
            raise _RecordError(_TOO_MANY)
        if depth > (1 if top_is_list else 2):
            continue  # The parser is inside a record.
        parent = builder.containers[-1] if depth else None
        if isinstance(parent, list) and (top_is_list or kind == "end_map"):
            record_lists[id(parent)], record_start, values_before = parent, length, values
        if is_wrapper := top_is_list or length > LONGEST_ROW or values > MOST_VALUES:
            info.unit = "record"
            for items in record_lists.values():
                yield from items
                items.clear()
        if depth == 0:
            if not is_wrapper:
                yield builder.value
            record_lists, length, record_start, values, values_before = {}, 0, 0, 0, 0


def _for_ijson(chunks: Iterable[str]) -> Iterator[bytes]:
    """Yield the text as UTF-8, without two things that Python writes and ijson cannot read.

    NaN becomes null, and half a surrogate pair becomes a question mark.
    """
    rest = ""
    for chunk in chain(chunks, [""]):
        # The text is cut after a comma, so that no piece starts inside a string.
        text = rest + chunk
        end = _UP_TO_LAST_COMMA.match(text).end() if chunk else len(text)  # type: ignore[union-attr]
        text, rest = _LONE_SURROGATE.sub(lambda match: match[1] or "?", text[:end]), text[end:]
        if "NaN" in text or "Infinity" in text:
            text = _STRING_OR_NAN.sub(lambda match: match[1] or "null", text)
        yield from (text[at : at + 2**16].encode() for at in range(0, len(text), 2**16))
        if len(rest) > LONGEST_ROW:
            raise _RecordError(_TOO_LONG)
