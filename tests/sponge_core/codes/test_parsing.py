"""Codes are understood in the many ways that people type them."""

import pytest

from tests.support.tables import categories


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("I84.9", ""),
        ("hypertension", ""),
        ("I10.90 G", "CIR007"),
        ("I10.90 A; I50.9 V", "CIR019"),
        ("I10.90A", ""),
        ("E11.9† I50.9*", "CIR019 END002"),
        ("Е11.9", "END002"),
        ("DI109", "CIR007"),
        ("I50,9", "CIR019"),
        ("['I10', 'I50.9']", "CIR007 CIR019"),
        ("E11.9 Diabetes type 2", "END002"),
        ("E859", "END016"),
        ("0389", "INF002"),
        ("389", "EAR004"),
        ("401.9 428.0", "CIR007 CIR019"),
    ],
)
def test_codes_as_they_are_typed(read, cell, expected):
    assert categories(read, cell) == [expected]
