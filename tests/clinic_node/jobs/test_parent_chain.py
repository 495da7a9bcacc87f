import pytest

from clinic_node.jobs.node import Node
from protocol.checkpoints.manifest import FileRef
from protocol.errors import RefusedError
from protocol.jobs.offer import JobOffer
from protocol.signing.certificates import new_key
from protocol.signing.ledger import Receipt, ReceiptLog
from protocol.signing.signatures import Signer


def test_a_node_trains_on_no_parent_whose_chain_is_broken(finished, tmp_path):
    history, stranger = finished.history, Signer(new_key())
    offer = JobOffer(job=history.latest.job, parent=history.find("south"))
    genesis, south = history.chain(offer.parent)
    other = south.manifest.model_copy(update={"inputs": FileRef.of(b"other")})

    def attempt(chain, **settings):
        own = finished.nodes["north"].settings.model_copy(update={"folder": tmp_path, **settings})
        Node(own).run_job(offer, [], chain)

    def changed(**fields):
        return [genesis, south.model_copy(update=fields)]

    for chain, settings, cause in [
        ([], {}, "does not lead"),
        ([genesis], {}, "does not lead"),
        ([south], {}, "no genesis"),
        ([genesis, south, south], {}, "a step too many"),
        (changed(signature=None), {}, "not signed"),
        (changed(signature=stranger.sign("manifest", south.manifest.id)), {}, "not valid"),
        (changed(receipt=Receipt.of(south.entry, stranger)), {}, "by this coordinator"),
        (changed(manifest=other), {}, "of another checkpoint"),
        ([genesis, south], {"authority": stranger.public}, "by this coordinator"),
        ([genesis, south], {"peers": {"south": (stranger.fingerprint,)}}, "not one given"),
    ]:
        with pytest.raises(RefusedError, match=f"does not verify: .*{cause}"):
            attempt(chain, **settings)
    assert not list(tmp_path.iterdir())
    with pytest.raises(RefusedError, match=r"checkpoint file .* is missing"):
        attempt([genesis, south], peers={"south": (south.signature.signer,)})


def test_a_later_receipt_never_replaces_an_earlier_one(finished, tmp_path, caplog):
    first, second = (s.receipt for s in finished.history.chain(finished.history.find("south")))
    for receipt in (second, second, first):
        ReceiptLog(tmp_path / "kept").keep(receipt, first.signature.key)
    assert ReceiptLog(tmp_path / "kept").read() == [second, first]
    assert "ledger_went_back" in caplog.text
    with pytest.raises(RefusedError, match="did not sign"):
        ReceiptLog(tmp_path / "kept").keep(second, Signer(new_key()).public)
