"""JSON reads the same whether `json` parses it by line or ijson streams it."""

import json

import pytest

from sponge_core.errors import InputError
from tests.support.tables import summary


def test_json_as_pandas_writes_it(read):
    columns = {"id": {"0": "a", "1": "b"}, "text": {"0": "x", "1": "y"}, "codes": {"0": "I10"}}
    assert summary(read(json.dumps(columns))) == [("a", "x", ["I10"]), ("b", "y", [])]


RECORD = '{"id": 7.50, "text": "NaN, \\"a\\": NaN", "patient_id": NaN, "codes": [250.00, NaN]}'
GOOD = '{"text": "SECRET", "codes": "I10"}'


@pytest.mark.parametrize("shape", ["%s", "[%s]", '{"notes": [\n%s]}'])
def test_numbers_stay_as_written_and_nan_is_blank(read, shape):
    (note,) = read(shape % RECORD)
    assert summary([note]) == [("7.50", 'NaN, "a": NaN', ["250.00"])]
    assert note.given_patient_id is None


@pytest.mark.parametrize("shape", ["%s", "[%s]"])
def test_half_a_surrogate_pair_spoils_no_other_character(read, shape):
    record = json.dumps({"text": "\ud83dé \ude00 😀 \\ud83d", "codes": "I10"})
    assert read(shape % record)[0].text == "?é ? 😀 \\ud83d"


def test_the_records_of_a_wrapper_that_is_too_long_are_streamed(read, monkeypatch):
    monkeypatch.setattr("sponge_core.tables.json_records.LONGEST_ROW", 200)
    records = [{"id": str(number), "text": "a", "codes": ["I10"]} for number in range(50)]
    notes = read(json.dumps({"tags": ["x"], "notes": records, "total": 50}))
    assert [note.id for note in notes] == [record["id"] for record in records]
    with pytest.raises(InputError, match="record 51: not a JSON object"):
        read(json.dumps({"notes": [*records, "a"]}))
    with pytest.raises(InputError, match="record 2: a record has over"):
        read(json.dumps([records[0], {"text": "a" * 201}]))


@pytest.mark.parametrize(
    ("record", "words"),
    [
        ('{"text": SECRET}', "not a whole JSON object"),
        ('"SECRET"', "not a JSON object"),
        ('{"text": "a", "text": "SECRET"}', "two columns"),
        ('{"x": ' + "[" * 100 + "]" * 100 + "}", "100 deep"),
    ],
    ids=["broken", "no object", "repeated key", "deep"],
)
@pytest.mark.parametrize(("shape", "unit"), [("%s\n%s", "line"), ("[%s, %s]", "record")])
def test_a_bad_record_is_named_and_not_quoted(read, record, words, shape, unit):
    with pytest.raises(InputError, match=f"{unit} 2: .*{words}") as refusal:
        read(shape % (GOOD, record))
    assert "SECRET" not in str(refusal.value)


@pytest.mark.parametrize(
    "shape", ['{"notes": [%s], "notes": [%s]}', '{"SECRET": %s, "SECRET": %s}']
)
def test_records_under_a_repeated_key_are_refused_and_not_lost(read, shape):
    with pytest.raises(InputError, match="the same key twice") as refusal:
        read(shape % (GOOD, GOOD))
    assert "SECRET" not in str(refusal.value)
