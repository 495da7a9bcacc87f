"""The ledger's hash chain, and the database's refusal to change it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coordinator.registry import ledger
from coordinator.registry.database import Database
from coordinator.registry.ledger import LedgerWriter, RegistryState
from protocol.errors import RunError
from protocol.records import sha256
from protocol.signing.certificates import new_key
from protocol.signing.signatures import Signer


def enrol_all(database, clinics):
    with database.transaction(write=True) as connection:
        writer = LedgerWriter(connection, RegistryState(), Signer(new_key()))
        for clinic in clinics:
            writer.record_enrolment(clinic, "node", None)
        return ledger.read_rows(connection)


@pytest.fixture(scope="module")
def all_rows(tmp_path_factory):
    return enrol_all(Database(tmp_path_factory.mktemp("ledger") / "registry.db"), "añcaañcñ")


@given(length=st.integers(2, 8), data=st.data())
def test_any_change_to_the_past_is_found(all_rows, length, data):
    rows = all_rows[:length]
    assert ledger.first_broken(rows) is None
    place = data.draw(st.integers(0, len(rows) - 2))
    before, row, after = rows[:place], rows[place], rows[place + 1 :]
    at = data.draw(st.integers(0, len(row.entry) - 1))
    flipped = row.entry[:at] + chr(ord(row.entry[at]) ^ 1) + row.entry[at + 1 :]
    forged = row.entry.replace('"enrol"', '"revoke"')
    rehashed = row._replace(entry=forged, hash=sha256(forged.encode()))
    assert ledger.first_broken([*before, row._replace(entry=flipped), *after]) == place + 1
    assert ledger.first_broken([*before, *after]) == place + 1
    assert ledger.first_broken([*before, after[0], row, *after[1:]]) == place + 1
    assert ledger.first_broken([*before, rehashed, *after]) == place + 2


@pytest.mark.parametrize("statement", ["DELETE FROM ledger", "UPDATE ledger SET hash = ''"])
def test_the_database_only_appends(tmp_path, database, statement):
    database = Database(database or tmp_path / "registry.db")
    rows = enrol_all(database, ["a"])
    with pytest.raises(RunError, match="append-only"), database.transaction(True) as connection:
        connection.exec_driver_sql(statement)
    assert enrol_all(database, []) == rows
