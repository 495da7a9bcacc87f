"""JSON Lines and JSON, read one object at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any

from sponge_core.errors import InputError
from sponge_core.tables.files import InputFile
from sponge_core.tables.limits import DEEPEST_JSON, LONGEST_ROW
from sponge_core.tables.rows import (
    Dialect,
    ExpectedHeader,
    Number,
    Row,
    TableInfo,
    normalize_headers,
)
from sponge_core.tables.text import chunks_of

_BLANK = re.compile(r"[\s\ufeff\x1e]*")


class Object(dict[str, Any]):
    repeated: tuple[str, ...] = ()
    """Keys that it had twice."""

    @classmethod
    def of(cls, pairs: list[tuple[str, Any]]) -> "Object":
        found = cls(pairs)
        if len(found) < len(pairs):
            keys = [key for key, _ in pairs]
            found.repeated = tuple(key for key in found if keys.count(key) > 1)
        return found


# Numbers stay as they were written, because ids and codes are text.
_DECODER = json.JSONDecoder(
    object_pairs_hook=Object.of, parse_int=Number, parse_float=Number, parse_constant=lambda _: None
)


def json_rows(
    file: InputFile, header: ExpectedHeader, dialect: Dialect, facts: TableInfo
) -> Iterator[Row]:
    """Objects on lines, in a list, or in a list under one key; or columns, as pandas writes."""
    facts.format = "JSON"
    for place, (number, found) in enumerate(json_objects(file, dialect.encoding, facts)):
        records = [found] if place else _unwrapped(found, header)
        facts.unit = "record" if len(records) > 1 else facts.unit
        for count, record in enumerate(records, start=1):
            names = (*record, *getattr(record, "repeated", ()))
            yield Row(
                count if len(records) > 1 else number, names, [record[name] for name in names]
            )


def json_objects(
    file: InputFile, encoding: str | None, facts: TableInfo
) -> Iterator[tuple[int, Object]]:
    """Each at the top with its line, or in a list at the top with its place in that.

    An object that is too long to be a record is taken for a wrapper, and those in its lists are
    given in its place.
    """
    cursor = _Cursor(file, chunks_of(file, encoding, facts))
    while first := cursor.peek():
        if first == "[":
            facts.unit = "record"
            yield from cursor.items()
            continue
        try:
            yield cursor.line, cursor.record()
        except _TooLongError:
            facts.unit = "record"
            yield from cursor.items_within()


def _unwrapped(top: Object, header: ExpectedHeader) -> list[dict[str, Any]]:
    values = list(top.values())
    lists = [one for one in values if isinstance(one, list) and one and isinstance(one[0], dict)]
    for records in (*lists, values):
        are_objects = records and all(isinstance(one, dict) for one in records)
        if (
            are_objects
            and header.fits(normalize_headers([*records[0]]))
            and not _is_record(top, header)
        ):
            # Records that are filed under their ids.
            return records if records is not values else [{"id": k, **top[k]} for k in top]
    if values and all(isinstance(one, dict) for one in values):
        return [{name: top[name].get(key) for name in top} for key in values[0]]
    if all(isinstance(one, list) for one in values) and len(set(map(len, values))) == 1:
        return [dict(zip(top, cells, strict=True)) for cells in zip(*values, strict=True)]
    return [top]


def _is_record(top: Object, header: ExpectedHeader) -> bool:
    return header.fits(
        normalize_headers([key for key, value in top.items() if isinstance(value, str)])
    )


class _TooLongError(InputError):
    pass


class _Cursor:
    def __init__(self, file: InputFile, chunks: Iterator[str]) -> None:
        self.file, self.chunks = file, chunks
        self.text, self.at, self.line = "", 0, 1
        self.items_read = 0

    def peek(self) -> str:
        """The next character that is not blank, or nothing at the end."""
        while True:
            blank = _BLANK.match(self.text, self.at)
            self._advance(blank.end() if blank else self.at)
            if self.at < len(self.text) or not self._more():
                return self.text[self.at : self.at + 1]

    def items(self) -> Iterator[tuple[int, Object]]:
        self._expect("[")
        while self.peek() != "]":
            self.items_read += 1
            yield self.items_read, self.record()
            if self.peek() != "]":
                self._expect(",")
        self._expect("]")

    def items_within(self) -> Iterator[tuple[int, Object]]:
        self._expect("{")
        while self.peek() != "}":
            self._value()
            self._expect(":")
            if self.peek() == "[" and re.match(r"\[\s*\{", self._ahead()):
                yield from self.items()
            else:
                self._value()
            if self.peek() != "}":
                self._expect(",")
        self._expect("}")

    def record(self) -> Object:
        line, found = self.line, self._value()
        if not isinstance(found, Object):
            raise InputError(
                f"{self.file}, line {line}: not a JSON object. Give one object for each note, on "
                "lines of their own or in one list."
            )
        return found

    def _value(self) -> object:
        self.peek()
        while True:
            try:
                found, end = _DECODER.raw_decode(self.text, self.at)
                if end < len(self.text) or not self._more():
                    break
            except RecursionError:
                raise self._too_deep() from None
            except json.JSONDecodeError as error:
                cut_off = error.msg.startswith("Unterminated") or error.pos > len(self.text) - 13
                if cut_off and len(self.text) - self.at > LONGEST_ROW:
                    raise _TooLongError(
                        f"{self.file}, line {self.line}: a record has over {LONGEST_ROW:,} "
                        "characters, which is the limit. Write one object for each note."
                    ) from None
                if not (cut_off and self._more()):
                    raise self._invalid() from None
        brackets = self.text.count("[", self.at, end) + self.text.count("{", self.at, end)
        if brackets > DEEPEST_JSON and _depth(found) > DEEPEST_JSON:
            raise self._too_deep()
        self._advance(end)
        return found

    def _ahead(self) -> str:
        if len(self.text) - self.at < 1000:
            self._more()
        return self.text[self.at : self.at + 1000]

    def _expect(self, character: str) -> None:
        if self.peek() != character:
            raise self._invalid()
        self.at += 1

    def _advance(self, to: int) -> None:
        self.line += self.text.count("\n", self.at, to)
        self.at = to

    def _more(self) -> bool:
        if chunk := next(filter(None, self.chunks), ""):
            self.text, self.at = self.text[self.at :] + chunk, 0
        return bool(chunk)

    def _invalid(self) -> InputError:
        return InputError(
            f"{self.file}, line {self.line}: not a whole JSON object. Check its quotation marks, "
            "commas and brackets, and that the file is not cut off."
        )

    def _too_deep(self) -> InputError:
        return InputError(
            f"{self.file}, line {self.line}: the JSON is nested over {DEEPEST_JSON} deep, which is "
            "the limit. Flatten it."
        )


def _depth(value: object) -> int:
    depth, level = 0, [value]
    while level := [one for one in level if isinstance(one, dict | list)]:
        depth += 1
        level = [x for one in level for x in (one.values() if isinstance(one, dict) else one)]
    return depth
