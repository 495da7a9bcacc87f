"""A node's log of the coordinator's receipts."""

import pytest

from protocol.errors import RefusedError
from protocol.signing.certificates import new_key
from protocol.signing.ledger import ReceiptLog
from protocol.signing.signatures import Signer


def test_a_later_receipt_never_replaces_an_earlier_one(finished, tmp_path, caplog):
    chain = finished.history.chain(finished.history.find("south"))
    first, second = (signed.receipt for signed in chain)
    for receipt in (second, second, first):
        ReceiptLog(tmp_path / "kept").append(receipt, first.signature.key)
    assert ReceiptLog(tmp_path / "kept").read() == [second, first]
    assert "ledger_went_back" in caplog.text
    with pytest.raises(RefusedError, match="did not sign"):
        ReceiptLog(tmp_path / "kept").append(second, Signer(new_key()).public)
